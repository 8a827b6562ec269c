//! What a trace of chosen fields is to record.

use std::collections::{BTreeMap, BTreeSet};

use super::{Field, FieldTrace, RecordKind};
use crate::faults::Fault;
use crate::{Error, Library, Result, Version, driver_version};

/// Several subscribers need a driver for this release of CUDA. Such drivers are numbered from 610.
const SHARING_SINCE: Version = Version::new(13, 3);
const DEFAULT_MEMORY_LIMIT: usize = 256 << 20;

/// Chooses the fields of a [`FieldTrace`].
#[derive(Clone, Debug)]
#[must_use = "nothing is traced until `start`"]
pub struct FieldTraceBuilder {
    pub(super) fields: BTreeMap<RecordKind, BTreeSet<u32>>,
    pub(super) memory_limit: usize,
    pub(super) is_shared: bool,
}

impl FieldTraceBuilder {
    pub(super) fn new() -> Self {
        Self {
            fields: BTreeMap::new(),
            memory_limit: DEFAULT_MEMORY_LIMIT,
            is_shared: false,
        }
    }

    /// Records `field`, and so its kind of record. Choosing a field twice changes nothing.
    #[doc(alias = "CUpti_ActivityFieldSelection")]
    pub fn field<T>(mut self, field: Field<T>) -> Self {
        self.fields.entry(field.kind).or_default().insert(field.id);
        self
    }

    /// Keeps about this many bytes of records, at 8 for each field. Later records are counted as
    /// [dropped](crate::activity::Loss::dropped). The default is 256 MiB.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// Lets the trace run beside other tools, and beside up to three other traces, if they all
    /// allow that too. This needs driver 610, and is not verified on hardware.
    ///
    /// CUPTI flushes every subscriber's buffers together. So wait for the GPU before you finish a
    /// trace, or the other subscribers may get untimed records.
    #[doc(alias = "allowMultipleSubscribers")]
    pub fn allow_multiple_subscribers(mut self) -> Self {
        self.is_shared = true;
        self
    }

    /// Starts the trace.
    ///
    /// Fails with [`Error::TooOld`] before CUPTI 13.3, and with [`Error::ActivityApisMixed`] in a
    /// process that has started an [`activity`](crate::activity) trace.
    #[doc(
        alias = "cuptiActivityEnable_v2",
        alias = "cuptiActivityRegisterCallbacks_v2"
    )]
    #[doc(alias = "cuptiActivitySetAttribute_v2")]
    #[doc(alias = "CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS")]
    pub fn start(self) -> Result<FieldTrace> {
        if self.fields.is_empty() {
            return Err(Error::NothingToObserve);
        }
        if let Some(fixed) = Fault::FieldListFreed.fixed_in() {
            Library::load()?.require(fixed, || "choosing a record's fields".into())?;
        }
        if self.is_shared {
            let (needed, found) = (SHARING_SINCE, driver_version().ok_or(Error::NoDriver)?);
            if found < needed {
                return Err(Error::DriverTooOld {
                    feature: "tracing beside another subscriber",
                    needed,
                    found,
                });
            }
        }
        FieldTrace::start(&self).map_err(Error::blame_missing_driver)
    }
}
