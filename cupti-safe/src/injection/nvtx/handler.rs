//! What a tool implements to get NVTX's calls itself.

use super::annotation::Annotation;
use super::message::Message;
use super::strings::Handle;
use crate::StreamId;

/// Gets each NVTX call of the program, on the thread that makes it. Name the type in
/// [`inject!`](crate::inject).
///
/// These calls can come before [`Tool::start`](crate::injection::Tool::start), in a forked child,
/// and from a signal handler. A panic is caught, and the program goes on.
pub trait Handler: 'static {
    /// Runs as each copy of NVTX in the process is first used. If the result is `false`, that copy
    /// does nothing.
    fn attach() -> bool;

    /// Runs as CUDA starts, just before the tool does.
    fn on_cuda_start() -> crate::Result<()> {
        Ok(())
    }

    /// Marks this moment.
    fn mark(domain: Handle, annotation: Annotation);

    /// Begins a range within the thread's current one, and returns its depth, counted from 0.
    fn push(domain: Handle, annotation: Annotation) -> i32;

    /// Ends the thread's innermost range of `domain`. Returns the depth that the range had, or a
    /// negative number if there was none.
    fn pop(domain: Handle) -> i32;

    /// Begins a range that any thread may end, and returns an id for it.
    fn start(domain: Handle, annotation: Annotation) -> u64;

    /// Ends the range that has this id.
    fn end(id: u64);

    /// Names the thread that has this id of the system's.
    fn name_thread(thread: u32, name: Message);

    /// Names a stream. Names that come before the tool has started are not passed on.
    fn name_stream(stream: StreamId, name: Message);

    /// Returns whether the program is to get a null handle for a new domain of this name, as it
    /// does when no tool is attached.
    #[doc(hidden)]
    fn hides_from_domain(_name: &str) -> bool {
        false
    }
}
