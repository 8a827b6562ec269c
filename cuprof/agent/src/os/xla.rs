//! Finds XLA's NVTX domain, and gives XLA's annotations back to `jax.profiler`.
//!
//! XLA creates its NVTX domain once, and keeps the handle in a static variable. A null handle means
//! that no NVTX tool is attached. Only then does XLA tell its own profiler which operation each
//! kernel is for. So cuprof clears that variable when it steps aside for the program's profiler.

use std::sync::atomic::{AtomicBool, Ordering};

use cupti_safe::injection::nvtx::{self, Handle};
use cupti_safe::os::own_memory::OwnMemory;
use cupti_safe::os::redirect::for_each_module;

const DOMAIN: &str = "TSL";

static HAS_DOMAIN: AtomicBool = AtomicBool::new(false);
static IS_DISABLED: AtomicBool = AtomicBool::new(false);

/// Makes XLA behave from now on as it does with no NVTX tool.
pub fn disable_nvtx() {
    IS_DISABLED.store(true, Ordering::SeqCst);
    if let Some(handle) = nvtx::find_handle(DOMAIN) {
        clear_in_statics(handle);
    }
}

/// Returns XLA's domain, if the program has created that.
#[inline]
pub fn domain() -> Option<Handle> {
    let has_domain = HAS_DOMAIN.load(Ordering::Relaxed);
    has_domain.then(|| nvtx::find_handle(DOMAIN))?
}

/// Takes the name of each new domain, and returns whether that is to get the null handle.
pub fn on_domain_creation(domain: &str) -> bool {
    HAS_DOMAIN.fetch_or(domain == DOMAIN, Ordering::Relaxed);
    domain == DOMAIN && IS_DISABLED.load(Ordering::SeqCst)
}

/// Sets to zero each static variable that holds `value`, among those that began as zero.
fn clear_in_statics(value: usize) {
    const WORD_BYTES: usize = size_of::<usize>();
    const CHUNK_BYTES: usize = 64 << 10;
    let Ok(memory) = OwnMemory::open() else {
        return;
    };
    let mut buffer = vec![0; CHUNK_BYTES];
    for_each_module(&mut |module| {
        for segment in module.library().load_headers() {
            // The loader fills the part of a segment that is not in the file with zeroes.
            let base = module.library().addr() + segment.virtual_addr();
            let start = (base + segment.file_size()).next_multiple_of(WORD_BYTES);
            let end = base + segment.memory_size();
            for address in (start..end).step_by(CHUNK_BYTES) {
                let chunk = &mut buffer[..CHUNK_BYTES.min(end - address)];
                if memory.read(address, chunk).is_err() {
                    continue;
                }
                for (index, word) in chunk.chunks_exact(WORD_BYTES).enumerate() {
                    if word == value.to_ne_bytes() {
                        // SAFETY: a handle looks like no other value, and null is a valid handle.
                        let _ = unsafe { memory.write(address + index * WORD_BYTES, 0) };
                    }
                }
            }
        }
    });
}
