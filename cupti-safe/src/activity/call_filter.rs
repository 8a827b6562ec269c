//! Leaves out the calls that a trace did not choose, where CUPTI can record only a whole API.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{Batch, Record};
use crate::Api;

/// Knows which calls CUPTI records although the trace did not ask for them. The default keeps all.
#[derive(Debug, Default)]
pub(super) struct CallFilter {
    /// The APIs of which only the `chosen` functions are wanted.
    pub apis: Vec<Api>,
    pub chosen: BTreeSet<(Api, u32)>,
}

impl CallFilter {
    /// Removes the unwanted calls, and the external correlations that `batch` has for them.
    pub fn apply(&self, batch: &mut Batch) {
        if self.apis.is_empty() {
            return;
        }
        let is_unwanted = |record: &Record| {
            matches!(record, Record::ApiCall(call)
                if self.apis.contains(&call.api())
                    && !self.chosen.contains(&(call.api(), call.callback_id())))
        };
        let unwanted_calls = batch.records().filter(is_unwanted);
        let unwanted_ids: FxHashSet<_> = unwanted_calls
            .filter_map(|call| call.correlation_id())
            .collect();
        batch.retain(|record| match record {
            Record::ExternalCorrelation(link) => !unwanted_ids.contains(&link.correlation_id()),
            _ => !is_unwanted(&record),
        });
    }
}
