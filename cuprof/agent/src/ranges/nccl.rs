//! Reads a collective's size from the payload of NCCL's range.

use std::sync::atomic::{AtomicUsize, Ordering};

use cuprof_format::CollectiveCall;
use cupti_safe::injection::nvtx::{self, Annotation, DEFAULT_DOMAIN, Handle};
use cupti_safe::nvtx::Value;

const DOMAIN_NAME: &str = "NCCL";
const SIZE_FIELD: &str = "Message size [bytes]";
/// Only later releases of NCCL have this field. All ranks of a communicator have the same id.
const GROUP_FIELD: &str = "NCCL communicator ID";

/// The handle of NCCL's domain, or that of the default domain until NCCL has made its own.
static DOMAIN: AtomicUsize = AtomicUsize::new(DEFAULT_DOMAIN);

pub fn on_domain_creation(name: &str) {
    if name == DOMAIN_NAME {
        DOMAIN.store(nvtx::register(name.into()), Ordering::Relaxed);
    }
}

#[inline]
pub fn is_nccls(domain: Handle) -> bool {
    domain != DEFAULT_DOMAIN && domain == DOMAIN.load(Ordering::Relaxed)
}

/// Returns the text for one of NCCL's ranges, if that is a collective's.
#[cold]
pub fn text_of_collective(annotation: &Annotation) -> Option<String> {
    let payload = annotation.structured_payload()?;
    let number = |field| match payload.get(field)? {
        &Value::Unsigned(number) => Some(number),
        _ => None,
    };
    let bytes = number(SIZE_FIELD)?;
    let group = number(GROUP_FIELD).map(|id| format!("{id:x}"));
    let operation = annotation.message().to_text();
    Some(CollectiveCall::new(&operation, Some(bytes), group.as_deref()).to_string())
}
