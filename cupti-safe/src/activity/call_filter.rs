//! Leaves out the calls that a trace did not choose, where CUPTI can record only a whole API.

use std::collections::BTreeSet;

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
    /// Removes the unwanted calls. Their external correlations stay, since a wanted call inside or
    /// around such a call has the same id.
    pub fn apply(&self, batch: &mut Batch) {
        if !self.apis.is_empty() {
            batch.retain(|record| self.keeps(record));
        }
    }

    pub fn keeps(&self, record: Record) -> bool {
        match record {
            Record::ApiCall(call) if self.apis.contains(&call.api()) => {
                self.chosen.contains(&(call.api(), call.callback_id()))
            }
            _ => true,
        }
    }
}
