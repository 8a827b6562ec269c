//! What is set once for the whole process: the clocks, the kind of thread id, and where the GPU
//! notes its times.

use std::sync::atomic::{AtomicBool, Ordering};

use cupti_sys::{
    CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT,
    CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM,
};

use crate::os::time;
use crate::{Device, Error, Library, Result, ThreadId};

/// Whether a trace or a sampler has run. CUPTI then keeps what it has learnt of the old clock and
/// the old ids.
static IS_FROZEN: AtomicBool = AtomicBool::new(false);

pub(crate) fn freeze() {
    IS_FROZEN.store(true, Ordering::Relaxed);
}

pub(crate) fn unfreeze() {
    IS_FROZEN.store(false, Ordering::Relaxed);
}

fn check_not_frozen(setting: &'static str) -> Result<()> {
    if IS_FROZEN.load(Ordering::Relaxed) {
        Err(Error::AfterFirstTrace { setting })
    } else {
        Ok(())
    }
}

impl Library {
    /// Puts each [`Timestamp`](crate::Timestamp) on `CLOCK_MONOTONIC`, which `Instant`
    /// uses too. The default is the time of day, which jumps when it is set.
    ///
    /// Call this method before the first trace or PM sampler. The setting holds for every user of
    /// CUPTI in the process.
    #[doc(alias = "cuptiActivityRegisterTimestampCallback")]
    pub fn use_monotonic_clock(&self) -> Result<()> {
        check_not_frozen("the clock")?;
        // SAFETY: the function can run on any thread at any time.
        unsafe {
            cupti!(cuptiActivityRegisterTimestampCallback(Some(
                time::monotonic
            )))
        }
    }

    /// Has the hardware time kernels, where CUPTI would add code to them. This needs Blackwell and
    /// CUPTI 12.8, and is not verified on hardware.
    ///
    /// Call this method before the first context is made. The call initializes CUDA, cannot be
    /// undone, and rules out [`Setting::QueueTimes`](crate::activity::Setting::QueueTimes).
    #[doc(alias = "cuptiActivityEnableHWTrace")]
    pub fn use_hardware_times(&self) -> Result<()> {
        check_not_frozen("the way of timing kernels")?;
        Device::get(0)?;
        // SAFETY: the call takes no pointers.
        unsafe { cupti!(cuptiActivityEnableHWTrace(1)) }
    }

    /// Has the GPU note the times of its work in pinned memory of the host. After 12.0, CUPTI's default
    /// is the GPU's own memory, which CUPTI cannot read once the GPU has faulted.
    ///
    /// With this setting, the work that finished before an illegal address or a failed assertion keeps
    /// its times, so each stream's first record with no times shows where the fault may be. And a flush
    /// no longer waits for a thread that is in `cudaFree`. In return, a kernel outside a graph takes
    /// slightly longer.
    ///
    /// Call this method before the first trace or PM sampler. The setting holds for every user of
    /// CUPTI in the process. CUPTI refuses it under confidential computing.
    pub fn use_pinned_gpu_buffers(&self) -> Result<()> {
        check_not_frozen("the place of the GPU's buffers")?;
        let (mut is_pinned, mut size) = (1u8, size_of::<u8>());
        // SAFETY: the attribute's value is one byte.
        unsafe {
            cupti!(cuptiActivitySetAttribute(
                CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED,
                &mut size,
                (&raw mut is_pinned).cast()
            ))
        }
    }

    /// Makes each [`ThreadId`] the system's number for the thread, which `top` shows. The
    /// default comes from its `pthread_t`, which a new thread often takes over from an old one.
    ///
    /// Call this method before the first trace or PM sampler. The setting holds for every user of
    /// CUPTI in the process.
    #[doc(alias = "cuptiSetThreadIdType")]
    pub fn use_system_thread_ids(&self) -> Result<()> {
        check_not_frozen("the kind of thread id")?;
        // SAFETY: the call takes no pointers.
        unsafe { cupti!(cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)) }
    }
}

impl ThreadId {
    /// Returns the id by which records refer to the calling thread. This function asks CUPTI, and
    /// so loads it if need be.
    #[doc(alias = "cuptiGetThreadIdType")]
    pub fn current() -> Self {
        let mut kind = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
        // SAFETY: `kind` is a place for the answer, and the others have no preconditions.
        Self(unsafe {
            // Another tool may have set the kind of id, so CUPTI is asked. With no CUPTI, `kind`
            // stays the default.
            let _ = cupti!(cuptiGetThreadIdType(&mut kind));
            match kind {
                CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM => libc::syscall(libc::SYS_gettid) as u32,
                _ => libc::pthread_self() as u32,
            }
        })
    }
}
