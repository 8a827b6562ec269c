//! Takes CUPTI out of a running program.

use crate::faults::Fault;
use crate::{Error, Library, Result, activity, callback, counter_access, in_use, settings};

impl Library {
    /// Takes CUPTI's hooks out of the driver, and frees its memory on the host and the GPU. The
    /// next session attaches it again. Detaching needs CUPTI 12.8.
    ///
    /// Ids that records used mean nothing afterwards, and the clock and the kind of
    /// thread id are the defaults again. [NVTX](crate::nvtx) ranges and domains carry on.
    ///
    /// Detaching fails with [`Error::InUse`] while a session or a
    /// [`TraceLog`](crate::activity::TraceLog) lives. To keep records, make
    /// [`OwnedRecord`](crate::activity::OwnedRecord)s of them. It fails for good once the process
    /// has traced whole graphs, sampled PCs, or had NVIDIA's OpenACC runtime traced.
    ///
    /// # Safety
    ///
    /// CUPTI frees its state without asking who is using it, and we can see only our
    /// own sessions. So, during this call:
    ///
    /// - no other code in the process uses CUPTI, such as PyTorch's profiler;
    /// - no other thread calls CUPTI or NVTX, through this crate or otherwise;
    /// - no graph is running or being launched, or it faults on the GPU;
    /// - under CUPTI 12, no other thread is in a CUDA call.
    ///
    /// Under CUPTI 12, that last rule also holds while the next session starts.
    ///
    /// NVIDIA asks for more: that the GPU is idle, and no thread launches. Under CUPTI 13.0 and
    /// 13.5 detaching is tested with kernels running and being launched, but wait and pause if you
    /// can.
    #[doc(alias = "cuptiFinalize", alias = "cuptiProfilerDeInitialize")]
    pub unsafe fn detach(&self) -> Result<()> {
        activity::release_guards()?;
        let is_subscribed = callback::is_subscribed();
        in_use::with_users(|mut users| {
            users.extend(callback::is_in_handler().then_some("the running handler"));
            if users.is_empty() && is_subscribed {
                users.push("another thread's callback");
            }
            if !users.is_empty() {
                return Err(Error::InUse { by: users });
            }
            if let Some(fixed) = Fault::ReattachCrash.fixed_in() {
                self.require(fixed, || "detaching".into())?;
            }
            counter_access::deinitialize()?;
            // NVIDIA suggests calling `cuptiFinalize` from a callback. Done that way, it often
            // crashed threads that were launching, under 12.6 and 13.0.
            // SAFETY: nothing of ours relies on CUPTI's state, and the caller answers for the rest.
            unsafe { cupti!(cuptiFinalize()) }?;
            settings::unfreeze();
            Ok(())
        })
    }
}
