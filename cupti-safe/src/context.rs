//! CUDA contexts, from whichever crate made them.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Weak};

use cupti_sys::CUcontext;

use crate::callback::{Dependant, TrackedContext, unobserved};
use crate::handles::{context_id, stream_id};
use crate::{ContextId, Device, DeviceId, Result, StreamId};

/// A CUDA context, to read counters in, or to tell which records are about it.
///
/// With the `cudarc` feature, `Context::from(&cudarc_context)` makes one that keeps
/// the context alive. In a callback, a [launch](crate::callback::LaunchArguments::context)
/// gives one. Any other context comes through [`Context::from_raw`].
#[derive(Clone, Debug)]
pub struct Context {
    handle: CUcontext,
    /// This is `None` if `_owner` or the caller of `from_raw` keeps the context alive.
    tracked: Option<Arc<TrackedContext>>,
    /// This owns the context, or the subscription through which the context is tracked.
    _owner: Option<Arc<dyn Any + Send + Sync>>,
}

// SAFETY: a context's handle is not tied to a thread, and the driver and CUPTI
// lock what it points to.
unsafe impl Send for Context {}
// SAFETY: the reasons for `Send` hold here too.
unsafe impl Sync for Context {}

impl Context {
    /// Wraps a `CUcontext`, without owning it.
    ///
    /// # Safety
    ///
    /// `handle` is a live context, and stays so for as long as the result, a
    /// clone of it or anything started with it is in use.
    pub unsafe fn from_raw(handle: impl ContextHandle) -> Self {
        Self {
            handle: handle.address().cast(),
            tracked: None,
            _owner: None,
        }
    }

    /// Wraps a context that the program may destroy at any time.
    ///
    /// # Safety
    ///
    /// `handle` is a live context. While `subscription` lives, `tracked` is told before that
    /// context is destroyed.
    pub(crate) unsafe fn tracked(
        handle: CUcontext,
        tracked: Arc<TrackedContext>,
        subscription: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self {
            handle,
            tracked: Some(tracked),
            _owner: Some(subscription),
        }
    }

    /// Runs `work` with a handle that is live until it returns.
    fn while_live<T>(&self, work: impl FnOnce(CUcontext) -> Result<T>) -> Result<T> {
        match &self.tracked {
            None => work(self.handle),
            Some(tracked) => tracked.while_live(|_| work(self.handle)),
        }
    }

    /// Runs `make` with a live handle. What `make` returns is either closed before the context
    /// goes, or can rely on the handle for as long as `self` lives.
    pub(crate) fn attach<D: Dependant + 'static>(
        &self,
        make: impl FnOnce(CUcontext) -> Result<Arc<D>>,
    ) -> Result<Arc<D>> {
        match &self.tracked {
            None => make(self.handle),
            Some(tracked) => tracked.while_live(|dependants| {
                let dependant = make(self.handle)?;
                dependants.retain(|other| other.strong_count() > 0);
                dependants.push(Arc::downgrade(&dependant) as Weak<dyn Dependant>);
                Ok(dependant)
            }),
        }
    }

    /// Returns the `CUcontext`.
    pub fn as_raw(&self) -> CUcontext {
        self.handle
    }

    /// Returns the id by which records refer to this context.
    #[doc(alias = "cuptiGetContextId")]
    pub fn id(&self) -> Result<ContextId> {
        // SAFETY: the context is live.
        self.while_live(|context| unsafe { context_id(context) })
    }

    /// Returns the id by which records refer to this context's GPU.
    #[doc(alias = "cuptiGetDeviceId")]
    pub fn device_id(&self) -> Result<DeviceId> {
        let mut id = 0;
        // SAFETY: the context is live, and `id` is a place for the answer.
        self.while_live(|context| unsafe { cupti!(cuptiGetDeviceId(context, &mut id)) })?;
        Ok(DeviceId(id))
    }

    pub(crate) fn device(&self) -> Result<Device> {
        Device::get(self.device_id()?.get() as usize)
    }

    /// Waits for all the work of the calling thread's current context. A tool that has no handle to
    /// the program's context calls this function before it finishes a trace.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn synchronize_current() -> Result<()> {
        // SAFETY: the call takes no pointers, and the driver checks that there is a context.
        unsafe { driver!(cuCtxSynchronize()) }
    }

    /// Waits for all of the context's work.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the context is live.
        unobserved(|| self.while_live(|context| unsafe { synchronize(context) }))
    }

    /// Returns the id by which records refer to a `CUstream`. Null is the context's default stream.
    ///
    /// # Safety
    ///
    /// `stream` is null or a live stream.
    #[doc(alias = "cuptiGetStreamId", alias = "cuptiGetStreamIdEx")]
    pub unsafe fn raw_stream_id(&self, stream: impl StreamHandle) -> Result<StreamId> {
        // SAFETY: the context and the stream are live.
        self.while_live(|context| unsafe { stream_id(context, stream.address().cast(), false) })
    }

    /// Returns the id by which records refer to a stream of this context.
    #[cfg(feature = "cudarc")]
    #[doc(alias = "cuptiGetStreamId", alias = "cuptiGetStreamIdEx")]
    pub fn stream_id(&self, stream: &cudarc::driver::CudaStream) -> Result<StreamId> {
        // SAFETY: cudarc keeps the stream alive while it is borrowed.
        unsafe { self.raw_stream_id(stream.cu_stream()) }
    }
}

/// Runs `work` with `context` as the calling thread's current one.
///
/// # Safety
///
/// `context` is live.
pub(crate) unsafe fn in_context(
    context: CUcontext,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller keeps the contract above. `work` runs even if the push fails, as `work`
    // may be cleaning up.
    let pushed = unsafe { driver!(cuCtxPushCurrent_v2(context)) };
    let result = work();
    if pushed.is_ok() {
        // SAFETY: the call pops what was pushed, into a place of its own.
        unsafe { driver!(cuCtxPopCurrent_v2(&mut ptr::null_mut())) }?;
    }
    result
}

/// # Safety
///
/// `context` is live.
pub(crate) unsafe fn synchronize(context: CUcontext) -> Result<()> {
    // SAFETY: the caller keeps the contract above.
    unsafe { in_context(context, Context::synchronize_current) }
}

impl From<&Context> for Context {
    fn from(context: &Context) -> Self {
        context.clone()
    }
}

#[cfg(feature = "cudarc")]
impl From<&Arc<cudarc::driver::CudaContext>> for Context {
    fn from(context: &Arc<cudarc::driver::CudaContext>) -> Self {
        Self {
            handle: context.cu_ctx().cast(),
            tracked: None,
            _owner: Some(context.clone()),
        }
    }
}

/// A `CUcontext`. Every binding to CUDA has its own type for it: those of
/// `cupti-sys` and of the enabled features are taken, and so is `*mut c_void`.
pub trait ContextHandle: sealed::Handle {}

/// A `CUstream`, from the same crates as a [`ContextHandle`].
pub trait StreamHandle: sealed::Handle {}

mod sealed {
    pub trait Handle {
        fn address(self) -> *mut std::ffi::c_void;
    }

    impl<T> Handle for *mut T {
        fn address(self) -> *mut std::ffi::c_void {
            self.cast()
        }
    }
}

impl ContextHandle for *mut c_void {}
impl StreamHandle for *mut c_void {}

impl ContextHandle for cupti_sys::CUcontext {}
impl StreamHandle for cupti_sys::CUstream {}

#[cfg(feature = "cudarc")]
impl ContextHandle for cudarc::driver::sys::CUcontext {}
#[cfg(feature = "cudarc")]
impl StreamHandle for cudarc::driver::sys::CUstream {}

#[cfg(feature = "cuda-driver-sys")]
impl ContextHandle for cuda_driver_sys::CUcontext {}
#[cfg(feature = "cuda-driver-sys")]
impl StreamHandle for cuda_driver_sys::CUstream {}
