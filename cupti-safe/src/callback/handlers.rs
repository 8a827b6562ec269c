//! One session's handlers, and the events that CUPTI has to send for them.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

use cupti_sys::{CUPTI_CB_DOMAIN_NVTX, CUPTI_CB_DOMAIN_STATE, CUPTI_CB_DOMAIN_SYNCHRONIZE};

use super::{Call, Notice, NvtxEvent, ResourceEvent, Synchronized};
use crate::{Api, Error, Functions};

/// Something that CUPTI can be asked to call us for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Switch {
    Domain(u32),
    Function(Api, u32),
    /// One event of the resource domain.
    Resource(u32),
}

/// What an entry handler returned, on its way to the exit handler.
pub(super) type Carried = Box<dyn Any>;

type OnEntry = dyn Fn(&Call) -> Carried + Send + Sync;
type OnExit = dyn Fn(&Call, Carried) + Send + Sync;
type OnResource = dyn Fn(&ResourceEvent) + Send + Sync;
type OnSynchronized = dyn Fn(&Synchronized) + Send + Sync;
type OnNotice = dyn Fn(&Notice) + Send + Sync;
type OnNvtx = dyn Fn(&NvtxEvent) + Send + Sync;

pub(super) struct CallHandler {
    pub wanted: Functions,
    /// The ids of the `wanted` functions, which are filled in as the session starts.
    pub functions: BTreeSet<(Api, u32)>,
    pub on_entry: Box<OnEntry>,
    pub on_exit: Option<Box<OnExit>>,
}

/// One session's handlers. The session has the only lasting strong reference, so
/// any other is a handler in flight.
#[derive(Default)]
pub(super) struct Handlers {
    pub calls: Vec<CallHandler>,
    pub resources: Vec<Box<OnResource>>,
    /// What CUPTI has to send for the handlers in `resources`.
    pub resource_switches: BTreeSet<Switch>,
    pub synchronizations: Vec<Box<OnSynchronized>>,
    pub nvtx: Vec<Box<OnNvtx>>,
    pub notices: Vec<Box<OnNotice>>,
    /// Whether these are the handlers of one of this crate's guards.
    pub is_guard: bool,
    /// The first panic sets this, and no handler runs afterwards.
    pub panic: OnceLock<Error>,
}

impl Handlers {
    pub fn switches(&self) -> BTreeSet<Switch> {
        let domains = [
            (CUPTI_CB_DOMAIN_SYNCHRONIZE, self.synchronizations.len()),
            (CUPTI_CB_DOMAIN_NVTX, self.nvtx.len()),
            (CUPTI_CB_DOMAIN_STATE, self.notices.len()),
        ];
        let domains = domains.into_iter().filter(|&(_, handlers)| handlers > 0);
        let functions = self.calls.iter().flat_map(|handler| &handler.functions);
        (domains.map(|(domain, _)| Switch::Domain(domain.0)))
            .chain(self.resource_switches.iter().copied())
            .chain(functions.map(|&(api, id)| Switch::Function(api, id)))
            .collect()
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Handlers").field("panic", &self.panic.get())).finish_non_exhaustive()
    }
}
