//! What a trace can be asked for.

use cupti_sys::*;

/// A kind of activity to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "CUpti_ActivityKind")]
#[non_exhaustive]
pub enum Kind {
    /// Kernels, as [`Kernel`](super::Kernel) records. They still run side by side:
    /// this is CUPTI's `CONCURRENT_KERNEL`, since its `KERNEL` runs them one by one.
    Kernel,
    /// Copies, as [`Memcpy`](super::Memcpy) records.
    Memcpy,
    /// Memsets, as [`Memset`](super::Memset) records.
    Memset,
    /// Calls to the driver API (`cu...`), as [`ApiCall`](super::ApiCall) records.
    DriverApi,
    /// Calls to the runtime API (`cuda...`), as [`ApiCall`](super::ApiCall) records.
    RuntimeApi,
}

impl Kind {
    pub(super) fn raw(self) -> CUpti_ActivityKind {
        match self {
            Self::Kernel => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            Self::Memcpy => CUPTI_ACTIVITY_KIND_MEMCPY,
            Self::Memset => CUPTI_ACTIVITY_KIND_MEMSET,
            Self::DriverApi => CUPTI_ACTIVITY_KIND_DRIVER,
            Self::RuntimeApi => CUPTI_ACTIVITY_KIND_RUNTIME,
        }
    }
}
