//! CUDA contexts, from whichever crate made them.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Weak};

use cupti_sys::{CUcontext, CUstream};

use crate::callback::{Dependant, Watch, unobserved};
use crate::{ContextId, Device, DeviceId, Result, StreamId};

/// A CUDA context, to read counters in, or to tell which records are about it.
///
/// With the `cudarc` feature, `Context::from(&cudarc_context)` makes one that keeps
/// the context alive. In a callback, a [launch](crate::callback::LaunchArguments::context)
/// gives one. Any other context comes through [`Context::from_raw`].
#[derive(Clone, Debug)]
pub struct Context {
    handle: CUcontext,
    life: Life,
}

/// How we know that the handle is good.
#[derive(Clone, Debug)]
enum Life {
    /// It is kept alive, by this owner or by the caller of `from_raw`.
    Kept {
        _owner: Option<Arc<dyn Any + Send + Sync>>,
    },
    /// It is someone else's, and we are told before it is destroyed.
    Watched(Arc<Watch>),
}

// SAFETY: a context's handle is not tied to a thread, and the driver and CUPTI
// lock what it points to.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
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
            life: Life::Kept { _owner: None },
        }
    }

    /// # Safety
    ///
    /// `handle` is a live context, and stays so during this call.
    pub(crate) unsafe fn watched(handle: CUcontext) -> Result<Self> {
        let life = Life::Watched(Watch::on(handle)?);
        Ok(Self { handle, life })
    }

    /// Runs `work` with a handle that is live until it returns.
    fn while_live<T>(&self, work: impl FnOnce(CUcontext) -> Result<T>) -> Result<T> {
        match &self.life {
            Life::Kept { .. } => work(self.handle),
            Life::Watched(watch) => watch.while_live(|_| work(self.handle)),
        }
    }

    /// Runs `make` with a live handle. What it makes is either closed before the
    /// context goes, or can rely on it for as long as `self` lives.
    pub(crate) fn attach<D: Dependant + 'static>(
        &self,
        make: impl FnOnce(CUcontext) -> Result<Arc<D>>,
    ) -> Result<Arc<D>> {
        match &self.life {
            Life::Kept { .. } => make(self.handle),
            Life::Watched(watch) => watch.while_live(|dependants| {
                let dependant = make(self.handle)?;
                dependants.retain(|other| other.strong_count() > 0);
                dependants.push(Arc::downgrade(&dependant) as Weak<dyn Dependant>);
                Ok(dependant)
            }),
        }
    }

    /// The `CUcontext`.
    pub fn as_raw(&self) -> CUcontext {
        self.handle
    }

    /// How records refer to this context.
    #[doc(alias = "cuptiGetContextId")]
    pub fn id(&self) -> Result<ContextId> {
        // SAFETY: the context is live.
        self.while_live(|context| unsafe { context_id(context) })
    }

    /// How records refer to this context's GPU.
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

    /// Waits for all the work of the calling thread's current context. A tool that has no
    /// handle of the program's calls this before it finishes a trace.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn synchronize_current() -> Result<()> {
        // SAFETY: it takes no pointers, and the driver checks that there is a context.
        unsafe { driver!(cuCtxSynchronize()) }
    }

    /// Waits for all of the context's work.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the context is live.
        unobserved(|| self.while_live(|context| unsafe { synchronize(context) }))
    }

    /// How records refer to a `CUstream`. Null is the context's default stream.
    ///
    /// # Safety
    ///
    /// `stream` is null or a live stream.
    #[doc(alias = "cuptiGetStreamId", alias = "cuptiGetStreamIdEx")]
    pub unsafe fn raw_stream_id(&self, stream: impl StreamHandle) -> Result<StreamId> {
        // SAFETY: the context and the stream are live.
        self.while_live(|context| unsafe { stream_id(context, stream.address().cast(), false) })
    }

    /// How records refer to a stream of this context.
    #[cfg(feature = "cudarc")]
    #[doc(alias = "cuptiGetStreamId", alias = "cuptiGetStreamIdEx")]
    pub fn stream_id(&self, stream: &cudarc::driver::CudaStream) -> Result<StreamId> {
        // SAFETY: cudarc keeps the stream alive while it is borrowed.
        unsafe { self.raw_stream_id(stream.cu_stream()) }
    }
}

impl StreamId {
    /// How records refer to a `CUstream` or a `cudaStream_t` of any context. For a context's
    /// default stream, see [`Context::raw_stream_id`].
    ///
    /// # Safety
    ///
    /// `stream` is a live stream. Null gives an error.
    #[doc(alias = "cuptiGetStreamIdEx")]
    pub unsafe fn of_raw(stream: *mut std::ffi::c_void) -> Result<Self> {
        // SAFETY: the caller's promise. With no context, CUPTI does not check whose stream it is.
        unsafe { stream_id(std::ptr::null_mut(), stream.cast(), false) }
    }
}

/// # Safety
///
/// `context` is null or live.
pub(crate) unsafe fn context_id(context: CUcontext) -> Result<ContextId> {
    let mut id = 0;
    // SAFETY: the caller's promise, and `id` is a place for the answer.
    unsafe { cupti!(cuptiGetContextId(context, &mut id)) }?;
    Ok(ContextId(id))
}

/// `per_thread` makes a null stream mean the thread's default, not the context's.
///
/// # Safety
///
/// `context` and `stream` are each null or live.
pub(crate) unsafe fn stream_id(
    context: CUcontext,
    stream: CUstream,
    per_thread: bool,
) -> Result<StreamId> {
    let mut id = 0;
    // SAFETY: the caller's promise, and `id` is a place for the answer.
    unsafe {
        cupti!(cuptiGetStreamIdEx(
            context,
            stream,
            per_thread.into(),
            &mut id
        ))
    }?;
    Ok(StreamId(id))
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
    // SAFETY: the caller's promise. `work` runs even if this fails, as it may be
    // cleaning up.
    let pushed = unsafe { driver!(cuCtxPushCurrent_v2(context)) };
    let result = work();
    if pushed.is_ok() {
        // SAFETY: it pops what was pushed, into a place of its own.
        unsafe { driver!(cuCtxPopCurrent_v2(&mut ptr::null_mut())) }?;
    }
    result
}

/// # Safety
///
/// `context` is live.
pub(crate) unsafe fn synchronize(context: CUcontext) -> Result<()> {
    // SAFETY: the caller's promise.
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
            life: Life::Kept {
                _owner: Some(context.clone()),
            },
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
