//! The exports that are drawn: which span goes on which track.

mod canvas;
mod chrome;
mod html;
mod lanes;
mod layout;
mod numbering;
mod painter;
mod perfetto;
mod properties;
mod tracks;

pub use chrome::Chrome;
pub use html::Html;
pub use layout::Layout;
pub use perfetto::Perfetto;
