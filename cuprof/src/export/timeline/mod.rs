//! The exports that are drawn: which span goes on which track.

mod chrome;
mod html;
mod labels;
mod lanes;
mod layout;
mod perfetto;
mod trace_writer;
mod track_builder;
mod tracks;

pub use chrome::Chrome;
pub use html::{Html, page};
pub use layout::Layout;
pub use perfetto::Perfetto;
