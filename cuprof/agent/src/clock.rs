//! A recording's time: nanoseconds since its command started.

use cupti_safe::os::time::monotonic;
use serde::{Deserialize, Serialize};

/// Every process of a machine shares `CLOCK_MONOTONIC`, and the agent puts CUPTI on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    zero: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self { zero: monotonic() }
    }

    #[inline]
    pub fn now(self) -> u64 {
        monotonic().saturating_sub(self.zero)
    }

    /// Converts one of CUPTI's timestamps. Returns `None` for a moment before the start.
    pub fn time_of(self, timestamp: cupti_safe::Timestamp) -> Option<u64> {
        timestamp.as_nanos().checked_sub(self.zero)
    }
}
