//! What a trace lacks.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a trace failed to record. `Display` says it in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    #[serde(rename = "dropped_records")]
    dropped: Option<u64>,
    #[serde(rename = "untimed_records")]
    untimed: u64,
    damaged_buffers: u64,
    unreturned_buffers: u64,
}

impl Loss {
    pub(super) const NOTHING: Self = Self::new(Some(0), 0);
    pub(super) const UNKNOWN: Self = Self::new(None, 0);

    pub(crate) const fn new(dropped: Option<u64>, unreturned_buffers: usize) -> Self {
        Self {
            dropped,
            untimed: 0,
            damaged_buffers: 0,
            unreturned_buffers: unreturned_buffers as u64,
        }
    }

    /// Returns the loss within one buffer.
    pub(super) fn of_buffer(untimed: u64, is_damaged: bool) -> Self {
        Self {
            untimed,
            damaged_buffers: is_damaged.into(),
            ..Self::NOTHING
        }
    }

    pub(crate) fn with(self, untimed: u64, damaged_buffers: u64) -> Self {
        Self {
            untimed,
            damaged_buffers,
            ..self
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            dropped: self.dropped.zip(other.dropped).map(|(a, b)| a + b),
            untimed: self.untimed + other.untimed,
            damaged_buffers: self.damaged_buffers + other.damaged_buffers,
            unreturned_buffers: self.unreturned_buffers + other.unreturned_buffers,
        }
    }

    /// Returns whether every count is known, and is zero.
    pub fn is_nothing(&self) -> bool {
        *self == Self::NOTHING
    }

    /// Returns how many records there was no room for, or `None` if CUPTI would not say, or if
    /// another profiler in the process has taken the records over.
    #[doc(alias = "cuptiActivityGetNumDroppedRecords")]
    pub fn dropped(&self) -> Option<u64> {
        self.dropped
    }

    /// Returns how many records are there, but have no duration. Usually the work had not finished
    /// when the trace did.
    pub fn untimed(&self) -> u64 {
        self.untimed
    }

    /// Returns how many buffers could not be read to their end. The records up to the damage are
    /// there.
    pub fn damaged_buffers(&self) -> u64 {
        self.damaged_buffers
    }

    /// Returns how many buffers CUPTI did not give back. Either another profiler in the process
    /// took them, or a thread was in a CUDA call as the trace finished.
    pub fn unreturned_buffers(&self) -> u64 {
        self.unreturned_buffers
    }

    /// Returns each count with its name, such as `dropped_records`, for a log or for JSON.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, Option<u64>)> + use<> {
        [
            ("dropped_records", self.dropped),
            ("untimed_records", Some(self.untimed)),
            ("damaged_buffers", Some(self.damaged_buffers)),
            ("unreturned_buffers", Some(self.unreturned_buffers)),
        ]
        .into_iter()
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
            ("unreturned buffers", Some(self.unreturned_buffers)),
        ];
        let parts = counts.iter().filter_map(|(what, count)| match count {
            Some(0) => None,
            Some(count) => Some(format!("{what}: {count}")),
            None => Some(format!("{what}: unknown")),
        });
        f.pad(&parts.collect::<Vec<_>>().join(", "))
    }
}
