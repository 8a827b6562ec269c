//! Checkpoints: saving a context's memory, to run a kernel again from the same start.
//!
//! ```no_run
//! use cupti_safe::checkpoint::Checkpoint;
//!
//! # fn replay(context: &cupti_safe::Context, launch: impl Fn()) -> cupti_safe::Result<()> {
//! let checkpoint = Checkpoint::save(context)?;
//! launch();
//! // SAFETY: nothing has been freed since, and nothing else uses the memory meanwhile.
//! unsafe { checkpoint.restore() }?;
//! launch();
//! # Ok(())
//! # }
//! ```

use cupti_sys::{CUcontext, CUpti_Checkpoint};

use crate::attached::{Attached, Close};
use crate::in_use::InUse;
use crate::{Context, Error, Result, ffi};

/// A copy of what a context's allocations hold, on the GPU and in pinned host memory.
/// Dropping it frees the copy.
#[derive(Debug)]
#[doc(alias = "CUpti_Checkpoint", alias = "cuptiCheckpointFree")]
pub struct Checkpoint(Attached<Saved>);

impl Checkpoint {
    /// Waits for the context's work, and copies its memory. The copy goes to the GPU
    /// while there is room, then to the host's memory, and then to a file.
    ///
    /// Saving can fail if another thread frees memory meanwhile.
    #[doc(alias = "cuptiCheckpointSave")]
    pub fn save(context: impl Into<Context>) -> Result<Self> {
        Self::save_leaving(context, 0)
    }

    /// Does what [`save`](Self::save) does, but leaves `free_bytes` of the GPU's memory for the
    /// program.
    pub fn save_leaving(context: impl Into<Context>, free_bytes: usize) -> Result<Self> {
        let save = |handle| Saved::new(handle, free_bytes.div_ceil(1 << 20));
        Attached::new(context.into(), save).map(Self)
    }

    /// Waits for the context's work, and puts back what each allocation held when it was saved. A
    /// checkpoint can be restored many times.
    ///
    /// # Safety
    ///
    /// Restoring writes to every allocation that was saved, behind the back of its owner. So:
    ///
    /// - none of them has been freed, nor has a pool shrunk. That ends the context, or
    ///   spoils what has taken its place;
    /// - nothing relies on what a later allocation holds. A memory pool is restored whole, so
    ///   one from a pool is overwritten;
    /// - no other thread uses them or the context meanwhile;
    /// - no reference to the context's pinned or managed memory is in use, and the old
    ///   contents of that memory are valid for whatever it now holds.
    #[doc(alias = "cuptiCheckpointRestore")]
    pub unsafe fn restore(&self) -> Result<()> {
        self.0.with(|saved| {
            let handle = saved.handle.as_deref_mut().ok_or(Error::NoContext)?;
            // SAFETY: the handle holds a checkpoint of a live context. The caller answers for the
            // rest.
            unsafe { cupti!(cuptiCheckpointRestore(&mut handle.0)) }
        })
    }
}

#[derive(Debug)]
struct Saved {
    /// The handle is boxed, in case CUPTI keeps its address. This is `None` once the checkpoint has
    /// been freed.
    handle: Option<Box<Handle>>,
    _cupti: InUse,
}

#[derive(Debug)]
struct Handle(CUpti_Checkpoint);

// SAFETY: a checkpoint names its context, and is not tied to a thread.
unsafe impl Send for Handle {}

impl Saved {
    fn new(context: CUcontext, free_mebibytes: usize) -> Result<Self> {
        let _cupti = InUse::by("a checkpoint");
        let mut handle = Box::new(Handle(params!(CUpti_Checkpoint through pPriv {
            ctx: context,
            reserveDeviceMB: free_mebibytes,
        })));
        // SAFETY: the context is live until the checkpoint is closed. Saving only reads its memory.
        unsafe { cupti!(cuptiCheckpointSave(&mut handle.0)) }?;
        let handle = Some(handle);
        Ok(Self { handle, _cupti })
    }
}

impl Close for Saved {
    fn close(&mut self) -> Result<()> {
        let Some(mut handle) = self.handle.take() else {
            return Ok(());
        };
        // SAFETY: the handle holds a checkpoint of a live context, and is not used again.
        let freed = unsafe { cupti!(cuptiCheckpointFree(&mut handle.0)) };
        if freed.is_err() {
            ffi::leak_for_cupti(handle);
        }
        freed
    }
}
