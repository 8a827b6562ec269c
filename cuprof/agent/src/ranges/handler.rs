//! Takes the program's NVTX calls from `cupti-safe`.

use cupti_safe::StreamId;
use cupti_safe::injection::nvtx::{Annotation, Handle, Handler, Message};

use super::{calls, nccl, setup};
use crate::os::xla;
use crate::protocol::Config;

#[derive(Debug)]
pub struct NvtxHandler;

impl Handler for NvtxHandler {
    /// Prepares for the program's NVTX calls, which may come long before CUDA starts.
    fn attach() -> bool {
        let Some(config) = Config::inherited() else {
            return false;
        };
        setup::set_up(config.clock);
        true
    }

    fn mark(domain: Handle, annotation: Annotation) {
        calls::mark(domain, annotation.message().into());
    }

    #[inline]
    fn push(domain: Handle, annotation: Annotation) -> i32 {
        if nccl::is_nccls(domain)
            && let Some(text) = nccl::text_of_collective(&annotation)
        {
            return calls::push(domain, Message::Narrow(text.as_bytes()).into());
        }
        calls::push(domain, annotation.message().into())
    }

    #[inline]
    fn pop(domain: Handle) -> i32 {
        calls::pop(domain)
    }

    fn start(domain: Handle, annotation: Annotation) -> u64 {
        calls::start(domain, annotation.message().into()).into()
    }

    fn end(id: u64) {
        calls::end(id as u32);
    }

    fn name_thread(thread: u32, name: Message) {
        calls::name_thread(thread, name.into());
    }

    fn name_stream(stream: StreamId, name: Message) {
        calls::name_stream(stream.get(), name.into());
    }

    fn hides_from_domain(name: &str) -> bool {
        nccl::on_domain_creation(name);
        xla::on_domain_creation(name)
    }
}
