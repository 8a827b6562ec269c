//! The latest API calls, by their correlation ids.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::activity::{ApiCall, OwnedRecord, Record};
use crate::{Api, CorrelationId};

const MAX_CALLS: usize = 65_536;

/// A call stays after its work has come, since a graph's launch has many pieces of work.
#[derive(Default)]
pub(super) struct Calls {
    by_id: FxHashMap<CorrelationId, OwnedRecord>,
    oldest_first: VecDeque<CorrelationId>,
}

impl Calls {
    pub fn add(&mut self, call: ApiCall) {
        let id = call.correlation_id();
        let is_new = !self.by_id.contains_key(&id);
        if is_new {
            self.oldest_first.push_back(id);
        }
        // A call to the runtime shares its id with the driver's calls within it.
        if is_new || call.api() == Api::Runtime {
            self.by_id.insert(id, Record::ApiCall(call).into());
        }
    }

    pub fn get(&self, id: CorrelationId) -> Option<ApiCall<'_>> {
        match self.by_id.get(&id)?.record() {
            Record::ApiCall(call) => Some(call),
            _ => None,
        }
    }

    pub fn forget_oldest(&mut self) {
        let excess = self.oldest_first.len().saturating_sub(MAX_CALLS);
        for id in self.oldest_first.drain(..excess) {
            self.by_id.remove(&id);
        }
    }
}
