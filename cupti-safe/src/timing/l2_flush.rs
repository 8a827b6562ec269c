//! Pushes a program's data out of the L2 cache.

use cupti_sys::{CUcontext, CUdeviceptr};

use crate::attached::{Attached, Close};
use crate::context::in_context;
use crate::{Context, Error, Result};

/// Empties the GPU's L2 cache of a program's data, by filling memory of twice its size.
/// That is a memset and no kernel, so it adds nothing to a measured time.
#[derive(Debug)]
pub struct L2Flush(Attached<Scratch>);

impl L2Flush {
    /// Allocates the memory to fill in `context`. Dropping the result frees that memory.
    pub fn new(context: impl Into<Context>) -> Result<Self> {
        let context = context.into();
        let bytes = 2 * context.device()?.l2_cache_bytes()? as usize;
        Attached::new(context, |handle| Scratch::new(handle, bytes)).map(Self)
    }

    /// Waits for the context's work, fills the memory, and waits for that.
    pub fn run(&self) -> Result<()> {
        self.0.with(|scratch| {
            let address = scratch.address.ok_or(Error::NoContext)?;
            // SAFETY: the context is live, and the memory is ours and has this size.
            unsafe {
                in_context(scratch.context, || {
                    driver!(cuCtxSynchronize())?;
                    driver!(cuMemsetD8_v2(address, 0, scratch.bytes))?;
                    driver!(cuCtxSynchronize())
                })
            }
        })
    }
}

#[derive(Debug)]
struct Scratch {
    context: CUcontext,
    /// This is `None` once the memory has been freed.
    address: Option<CUdeviceptr>,
    bytes: usize,
}

// SAFETY: a context's handle is not tied to a thread.
unsafe impl Send for Scratch {}

impl Scratch {
    fn new(context: CUcontext, bytes: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the context is live until this is closed, and `address` is a place for the answer.
        unsafe { in_context(context, || driver!(cuMemAlloc_v2(&mut address, bytes))) }?;
        let address = Some(address);
        Ok(Self {
            context,
            address,
            bytes,
        })
    }
}

impl Close for Scratch {
    fn close(&mut self) -> Result<()> {
        match self.address.take() {
            // SAFETY: the context is live, and the memory is ours and is not used again.
            Some(address) => unsafe { in_context(self.context, || driver!(cuMemFree_v2(address))) },
            None => Ok(()),
        }
    }
}
