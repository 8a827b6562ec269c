//! What a finished trace holds, and what it lacks.

use std::fmt;

use super::Record;
use super::buffer::{Filled, Indexed};
use crate::Result;

/// The records of a finished [`Trace`](super::Trace).
pub struct TraceLog {
    buffers: Vec<Indexed>,
    dropped: Option<u64>,
}

impl TraceLog {
    pub(super) fn new(buffers: Vec<Filled>, dropped: Option<u64>) -> Result<Self> {
        let buffers = buffers.into_iter().map(Filled::index);
        Ok(Self {
            buffers: buffers.collect::<Result<_>>()?,
            dropped,
        })
    }

    /// The records, in the order that CUPTI stored them. That is not the order of
    /// their times: sort by [`Record::start`] for a timeline.
    #[doc(alias = "cuptiActivityGetNextRecord")]
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.buffers.iter().flat_map(Indexed::records)
    }

    /// How many records there are.
    pub fn len(&self) -> usize {
        self.buffers.iter().map(Indexed::len).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What is missing from the records. Check it before trusting a total.
    pub fn loss(&self) -> Loss {
        Loss {
            dropped: self.dropped,
            untimed: self.records().filter(Record::is_untimed).count() as u64,
            damaged_buffers: self.buffers.iter().filter(|b| !b.is_whole).count() as u64,
        }
    }
}

impl fmt::Debug for TraceLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("TraceLog"))
            .field("len", &self.len())
            .field("loss", &self.loss())
            .finish_non_exhaustive()
    }
}

/// What a trace failed to record. `Display` says it in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    dropped: Option<u64>,
    untimed: u64,
    damaged_buffers: u64,
}

impl Loss {
    /// Whether it is known that nothing was lost.
    pub fn is_nothing(&self) -> bool {
        (self.dropped, self.untimed, self.damaged_buffers) == (Some(0), 0, 0)
    }

    /// Records that CUPTI had no room for. `None` if it would not say.
    #[doc(alias = "cuptiActivityGetNumDroppedRecords")]
    pub fn dropped(&self) -> Option<u64> {
        self.dropped
    }

    /// Records that are there, but have no duration. Usually the work had not
    /// finished when the trace did.
    pub fn untimed(&self) -> u64 {
        self.untimed
    }

    /// Buffers that could not be read to their end. The records up to the damage
    /// are there.
    pub fn damaged_buffers(&self) -> u64 {
        self.damaged_buffers
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_nothing() {
            return f.pad("nothing");
        }
        let counts = [
            ("dropped records", self.dropped),
            ("untimed records", Some(self.untimed)),
            ("damaged buffers", Some(self.damaged_buffers)),
        ];
        let parts = counts.iter().filter_map(|(what, count)| match count {
            Some(0) => None,
            Some(count) => Some(format!("{what}: {count}")),
            None => Some(format!("{what}: unknown")),
        });
        f.pad(&parts.collect::<Vec<_>>().join(", "))
    }
}
