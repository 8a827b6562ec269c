//! What a trace is asked to record, and what follows from that for CUPTI's kinds and functions.

use std::collections::BTreeSet;

use super::{Kind, Setting, guards};
use crate::faults::Fault;
use crate::{Api, Functions, Version};

/// What a trace is to record.
#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    pub kinds: BTreeSet<Kind>,
    pub functions: Functions,
    pub is_one_by_one: bool,
    pub is_until_exit: bool,
    pub settings: Vec<Setting>,
}

impl Request {
    pub fn has_kernels(&self) -> bool {
        self.kinds.iter().any(|&kind| is_of_kernels(kind))
    }

    pub fn has_copies(&self) -> bool {
        self.kinds.iter().any(|&kind| is_of_copies(kind))
    }

    pub fn has_later_records(&self, chosen: &BTreeSet<Function>) -> bool {
        !(chosen.is_empty() && self.kinds.iter().all(|kind| kind.lists_what_exists()))
    }

    /// Returns the APIs of which `cupti` has to record every call, although the trace wants only the
    /// `chosen` functions.
    pub fn filtered_apis(&self, chosen: &BTreeSet<Function>, cupti: Version) -> Vec<Api> {
        let is_for_memory = Fault::FirstAllocationsLost.affects(cupti)
            && self.kinds.iter().any(|&kind| is_of_memory(kind));
        let is_filtered = |&(api, kind): &(Api, Kind)| {
            let is_for_chosen = Fault::NoFunctionSwitch.affects(cupti)
                && chosen.iter().any(|&(owner, _)| owner == api);
            !self.kinds.contains(&kind) && (is_for_memory || is_for_chosen)
        };
        let apis = API_KINDS.into_iter().filter(is_filtered);
        apis.map(|(api, _)| api).collect()
    }

    /// Returns the functions whose calls are recorded, or `None` if the trace follows no call at
    /// all.
    pub fn traced_calls(&self, chosen: &BTreeSet<Function>) -> Option<BTreeSet<Function>> {
        if !self.has_later_records(chosen) {
            return None;
        }
        let mut calls = chosen.clone();
        for (api, kind) in API_KINDS {
            if self.kinds.contains(&kind) {
                calls.extend(api.functions().map(|(id, _)| (api, id)));
            }
        }
        // A launch inside a function that has a callback is no longer recorded as an internal one.
        if !self.kinds.contains(&Kind::InternalLaunch) {
            calls.extend(guards::followed_for_work().resolve().ok()?);
        }
        Some(calls)
    }
}

/// The kind that records every call of each API.
pub(super) const API_KINDS: [(Api, Kind); 2] = [
    (Api::Driver, Kind::DriverApi),
    (Api::Runtime, Kind::RuntimeApi),
];

/// An API, and a function's callback id in it.
pub(super) type Function = (Api, u32);

fn is_of_memory(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::MemoryOperation | Kind::MemoryLifetime | Kind::MemoryPool
    )
}

pub(super) fn is_of_copies(kind: Kind) -> bool {
    matches!(kind, Kind::Memcpy | Kind::PeerCopy | Kind::Memset)
}

pub(super) fn is_of_kernels(kind: Kind) -> bool {
    matches!(kind, Kind::Kernel | Kind::SerialKernel)
}
