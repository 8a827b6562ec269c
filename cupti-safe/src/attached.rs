//! A profiler's CUPTI object, tied to its context.

use std::sync::{Arc, Mutex};

use cupti_sys::CUcontext;

use crate::callback::{Dependant, unobserved};
use crate::{Context, Error, Result, ffi};

pub(crate) trait Close: Send + 'static {
    /// Collects what can be collected, and makes no further use of the context. The call may be
    /// repeated.
    fn close(&mut self) -> Result<()>;
}

/// An object that is closed before its context goes, even if the program destroys
/// the context from another thread.
#[derive(Debug)]
pub(crate) struct Attached<T: Close> {
    shared: Arc<Mutex<Shared<T>>>,
    _context: Context,
}

#[derive(Debug)]
struct Shared<T> {
    object: T,
    /// The first thing that went wrong. After a failure, CUPTI may hold results that would be taken
    /// for the next run's.
    failure: Option<Error>,
}

impl<T: Close> Attached<T> {
    /// Opens an object in `context`. The handle that `open` is given stays live until the object is
    /// closed.
    pub fn new(context: Context, open: impl FnOnce(CUcontext) -> Result<T>) -> Result<Self> {
        let share = |handle| {
            let (object, failure) = (open(handle)?, None);
            Ok(Arc::new(Mutex::new(Shared { object, failure })))
        };
        Ok(Self {
            shared: unobserved(|| context.attach(share))?,
            _context: context,
        })
    }

    /// Runs `work` on the object. Fails if `work` does, which closes the object, or if an earlier
    /// call has failed.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        unobserved(|| {
            let mut shared = ffi::lock(&self.shared);
            shared.failure.clone().map_or(Ok(()), Err)?;
            work(&mut shared.object).inspect_err(|error| {
                shared.failure = Some(error.clone());
                let _ = shared.object.close();
            })
        })
    }

    /// Fails if an earlier call on the object has failed.
    pub fn check(&self) -> Result<()> {
        self.with(|_| Ok(()))
    }
}

impl<T: Close> Dependant for Mutex<Shared<T>> {
    fn close(&self) {
        let mut shared = ffi::lock(self);
        let closed = shared.object.close();
        shared.failure = shared.failure.take().or(closed.err());
    }
}

/// Dropping closes the object while a thread that destroys the context can still find the object,
/// and so waits.
impl<T: Close> Drop for Attached<T> {
    fn drop(&mut self) {
        unobserved(|| self.shared.close());
    }
}
