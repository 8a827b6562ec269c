//! Records that a test makes up.

use std::ops::Range;

use serde_json::Value;

use super::saved::{self, Fields};
use super::{MarkerEdge, OwnedRecord};
use crate::activity::kind::Kind;
use crate::{Error, Result};

/// Makes up a record, so that a handler can be tested with no GPU, driver or CUPTI.
///
/// ```
/// use cupti_safe::activity::{Batch, Kind, Record, RecordBuilder};
///
/// let records = [
///     RecordBuilder::call("cuLaunchKernel").times(100..900).correlation_id(1).build()?,
///     RecordBuilder::kernel("saxpy").times(1000..3500).correlation_id(1).build()?,
///     RecordBuilder::new(Kind::Memcpy).times(4000..5000).field("bytes", 4096).build()?,
/// ];
/// let batch: Batch = records.into_iter().collect();
///
/// let Some(Record::Kernel(kernel)) = batch.records().nth(1) else { unreachable!() };
/// assert_eq!(kernel.name().short(), "saxpy");
/// assert_eq!(kernel.duration().unwrap().as_nanos(), 2500);
/// # Ok::<(), cupti_safe::Error>(())
/// ```
///
/// A field that is not set is zero, which for a time means that it is unknown.
#[derive(Clone, Debug)]
#[must_use = "there is no record until `build` is called"]
pub struct RecordBuilder(Fields);

impl RecordBuilder {
    /// Begins a record of any kind.
    pub fn new(kind: Kind) -> Self {
        let (name, _) = saved::layout_of(kind.raw().0).expect("each kind has a view");
        Self(Fields::new()).set("kind", name)
    }

    /// Begins a kernel's record, with one block of one thread. The name may be mangled.
    pub fn kernel(name: &str) -> Self {
        let sizes = ["gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"];
        let kernel = Self::new(Kind::Kernel).text("name", name);
        (sizes.into_iter()).fold(kernel, |kernel, size| kernel.field(size, 1))
    }

    /// Begins the record of a call. A name that starts with `cuda` belongs to the runtime API.
    pub fn call(function: &str) -> Self {
        let kind = if function.starts_with("cuda") {
            Kind::RuntimeApi
        } else {
            Kind::DriverApi
        };
        Self::new(kind).set("function", function)
    }

    /// Begins the marker that opens an NVTX range at a time in nanoseconds.
    pub fn range_start(id: u32, name: &str, time: u64) -> Self {
        Self::marker(MarkerEdge::START, id, time).text("name", name)
    }

    /// Begins the marker that closes the NVTX range with this id.
    pub fn range_end(id: u32, time: u64) -> Self {
        Self::marker(MarkerEdge::END, id, time)
    }

    fn marker(edge: MarkerEdge, id: u32, time: u64) -> Self {
        (Self::new(Kind::Marker).set("flags", edge.get()))
            .set("objectKind", cupti_sys::CUPTI_ACTIVITY_OBJECT_THREAD.0)
            .set("id", id)
            .set("timestamp", time)
    }

    /// Sets the start and the end, in nanoseconds. The clock starts at 1, since CUPTI writes 0
    /// for a time that it does not know.
    pub fn times(self, nanoseconds: Range<u64>) -> Self {
        self.set("start", nanoseconds.start)
            .set("end", nanoseconds.end)
    }

    /// Sets the id that a call shares with the GPU work that it started.
    pub fn correlation_id(self, id: u32) -> Self {
        self.set("correlationId", id)
    }

    /// Sets the stream that the work ran on.
    pub fn stream_id(self, id: u32) -> Self {
        self.set("streamId", id)
    }

    /// Sets the thread that made a call or a marker.
    pub fn thread_id(self, id: u32) -> Self {
        if self.0.contains_key("objectKind") {
            self.set("objectId", [0, id, 0])
        } else {
            self.set("threadId", id)
        }
    }

    /// Sets a number, by the field's name in CUPTI's C struct, such as `gridX` or `bytes`. A
    /// capture shows these names, and so does the error for a wrong one.
    pub fn field(self, name: &str, value: i64) -> Self {
        self.set(name, value)
    }

    /// Sets a string, by the field's name in CUPTI's C struct, such as `name` or `domain`.
    pub fn text(self, name: &str, value: &str) -> Self {
        self.set(name, value)
    }

    fn set(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    /// Returns the record. It is an error if the kind lacks a field that was set, if a value does
    /// not fit its field, or if a time was set to 0.
    pub fn build(self) -> Result<OwnedRecord> {
        let is_zero = |name: &&str| self.0.get(*name).is_some_and(|time| *time == 0);
        let record = match ["start", "end", "timestamp"].into_iter().find(is_zero) {
            Some(name) => Err(format!("a {name:?} of 0 is an unknown time; start at 1")),
            None => saved::assemble(self.0),
        };
        record.map_err(|reason| Error::BadRecord { reason })
    }
}
