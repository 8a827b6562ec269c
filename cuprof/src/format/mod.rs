//! The `.cuprof` file: a signature, then blocks of notes and of events.
//!
//! The book's page "The recording format" is its specification. Whatever was written with a
//! released cuprof has to open in every later one, and `samples/` holds such files.

mod block;
mod columns;
mod counters;
mod event;
#[cfg(test)]
mod frozen;
mod joined;
mod names;
mod note;
mod reader;
#[cfg(test)]
pub mod tests;
mod timeline;
mod writer;

pub use block::{Block, Compression, Contents};
pub use counters::{Counts, Metric, Metrics};
pub use event::{
    Allocation, Call, Detail, Direction, Event, Kernel, Label, MAX_LABEL_BYTES, Place, Pool, Role,
    Task, Work, text_within,
};
pub use names::MAX_NAME_BYTES;
pub use note::{
    ApiDetail, Device, Duty, End, GraphDetail, Identity, Note, RangeHandover, RangeThread, Run,
    Tally, UntracedWork, WindowEnd,
};
pub use reader::{MAX_RANGE_HANDOVERS, MAX_STREAM_NAME_BYTES, Process, Recording, is_recording};
pub use writer::Writer;

/// Its last bytes change if the file is treated as text.
const SIGNATURE: [u8; 8] = *b"CUPROF\r\n";
const VERSION: u32 = 1;
/// The signature and the version.
const PREAMBLE_BYTES: u64 = 12;

/// The number of the process in blocks about the whole run. The others count from 1.
pub const NO_PROCESS: u32 = 0;
