//! Reading a recording. The file may be anything, so no length in it is believed beyond a limit.

mod events;
mod gzip;
mod names;
mod process;
mod recording;
mod scan;
mod stacks;

pub use events::{Damage, Events};
pub use gzip::is_recording;
pub use names::{MAX_NAME_BYTES, cut_name};
pub use process::Process;
pub use recording::{MAX_RANGE_HANDOVERS, MAX_STREAM_NAME_BYTES, Recording};
pub use stacks::{MAX_STACK_BYTES, Stacks};
