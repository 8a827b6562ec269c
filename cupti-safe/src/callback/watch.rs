//! Contexts that belong to someone else, and can be destroyed under us.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use cupti_sys::CUcontext;

use super::{Callbacks, unobserved};
use crate::{Error, Result, ffi};

/// Something that CUPTI has to be rid of before its context goes.
pub(crate) trait Dependant: Send + Sync {
    fn close(&self);
}

type Dependants = Vec<Weak<dyn Dependant>>;

/// Each watch, by its context's address. CUDA reuses those.
static WATCHES: Mutex<Vec<(usize, Weak<Watch>)>> = Mutex::new(Vec::new());

/// Knows whether one context still exists.
pub(crate) struct Watch {
    /// `None` once the context is being destroyed.
    dependants: Mutex<Option<Dependants>>,
    /// It keeps CUPTI telling `dispatch` of resources.
    _subscription: Callbacks,
}

impl Watch {
    /// Starts watching a context that is live.
    pub fn on(context: CUcontext) -> Result<Arc<Self>> {
        let watch = Arc::new(Self {
            dependants: Mutex::new(Some(Vec::new())),
            _subscription: Callbacks::builder().on_resource(|_| {}).start()?,
        });
        let mut watches = ffi::lock(&WATCHES);
        watches.retain(|(_, watch)| watch.strong_count() > 0);
        watches.push((context.addr(), Arc::downgrade(&watch)));
        Ok(watch)
    }

    /// Runs `work` if the context exists, and holds up its destruction meanwhile.
    pub fn while_live<T>(&self, work: impl FnOnce(&mut Dependants) -> Result<T>) -> Result<T> {
        work(
            ffi::lock(&self.dependants)
                .as_mut()
                .ok_or(Error::NoContext)?,
        )
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

/// The context is destroyed when this returns.
pub(super) fn on_destroy(context: CUcontext) {
    let watches: Vec<_> = ffi::lock(&WATCHES)
        .extract_if(.., |(address, _)| *address == context.addr())
        .collect();
    for watch in watches.iter().filter_map(|(_, watch)| watch.upgrade()) {
        let dependants = ffi::lock(&watch.dependants).take().unwrap_or_default();
        for dependant in dependants.iter().filter_map(Weak::upgrade) {
            unobserved(|| dependant.close());
        }
    }
}
