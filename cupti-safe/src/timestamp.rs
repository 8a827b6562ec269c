//! CUPTI's clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Result;

/// A moment on CUPTI's clock. CUPTI converts GPU times to it, so that those of
/// API calls and of GPU work can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub(crate) u64);

impl Timestamp {
    /// Reads the clock.
    #[doc(alias = "cuptiGetTimestamp")]
    pub fn now() -> Result<Self> {
        let mut nanoseconds = 0;
        // SAFETY: the argument is a place for the answer.
        unsafe { cupti!(cuptiGetTimestamp(&mut nanoseconds)) }?;
        Ok(Self(nanoseconds))
    }

    /// Returns `None` for 0, which CUPTI writes for a time that it does not know.
    #[inline]
    pub(crate) fn if_known(nanoseconds: u64) -> Option<Self> {
        (nanoseconds != 0).then_some(Self(nanoseconds))
    }

    /// Returns the nanoseconds since the clock's zero.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// Returns the time from `earlier` until `self`, or `None` if `earlier` is later.
    #[inline]
    pub fn duration_since(self, earlier: Self) -> Option<Duration> {
        self.0.checked_sub(earlier.0).map(Duration::from_nanos)
    }
}
