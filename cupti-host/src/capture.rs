//! The capture that is being replayed.

use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use cupti_safe::activity::{Batch, Kernel, Loss, Record, TraceLog};
use cupti_safe::capture::{self, Provenance, Stream};
use cupti_safe::range_profiler::Profile;
use cupti_safe::{Timestamp, Version};
use serde_json::Value;

/// This is empty under `cupti-host run`.
pub static CAPTURE: OnceLock<Capture> = OnceLock::new();

#[derive(Debug)]
pub struct Capture {
    pub provenance: Provenance,
    records: Batch,
    pub loss: Loss,
    /// The profile has a range for each kernel that [`launched_kernel`] accepts, in the order of their launches.
    pub profile: Option<Profile>,
}

impl Capture {
    pub fn load(path: &Path) -> Result<Self> {
        let unread = capture::load::<Value>(path)?;
        let provenance = unread.provenance().clone();
        let whole = |log: TraceLog| (log.records().collect(), log.loss());
        let ((records, loss), profile) = match unread.into_results() {
            results if results.get("records").is_some() => {
                (whole(capture::load(path)?.into_results()), None)
            }
            results if results.get("batches").is_some() && results.get("summary").is_some() => {
                let stream: Stream = capture::load(path)?.into_results();
                let records = stream.batches().iter().flat_map(Batch::records);
                ((records.collect(), stream.summary().loss()), None)
            }
            results
                if results[0].get("records").is_some() && results[1].get("ranges").is_some() =>
            {
                let (log, profile) = capture::load(path)?.into_results();
                (whole(log), Some(profile))
            }
            _ => bail!(
                "the capture {path:?} is of {}, and holds no `TraceLog`, `Stream` or `(TraceLog, Profile)`\n  \
                 The capture of a trace alone works, such as captures/nvtx_ranges.json.",
                provenance.program().escape_debug()
            ),
        };
        let capture = Self {
            provenance,
            records,
            loss,
            profile,
        };
        capture.check()?;
        Ok(capture)
    }

    fn check(&self) -> Result<()> {
        let version = self.version();
        let other = self
            .records
            .records()
            .find(|record| record.cupti_version() != version && can_replay(*record));
        if let Some(other) = other {
            bail!(
                "the capture mixes records of CUPTI {version} and of {}",
                other.cupti_version()
            );
        }
        let kernels = self.records.records().filter_map(launched_kernel).count();
        if let Some(ranges) = self.profile.as_ref().map(|profile| profile.ranges().len()) {
            ensure!(
                ranges == kernels,
                "the capture has {kernels} kernels, and counters for {ranges}"
            );
        }
        Ok(())
    }

    /// Returns the release of CUPTI whose layout the records have.
    pub fn version(&self) -> Version {
        let first = self.records.records().find(|record| can_replay(*record));
        first.map_or(Version::NEWEST, |record| record.cupti_version())
    }

    /// Returns the records in the order in which the program caused them. GPU work takes its call's
    /// place, just before the call's own record, as in CUPTI's buffers.
    pub fn in_order(&self) -> Vec<(Option<Timestamp>, Record<'_>)> {
        let is_call = |record: &Record| matches!(record, Record::ApiCall(_));
        let calls = self.records.records().filter(is_call);
        let calls: HashMap<_, _> = calls
            .map(|call| (call.correlation_id(), call.start()))
            .collect();
        let with_time = |record: Record<'_>| {
            let of_call = calls
                .get(&record.correlation_id())
                .filter(|_| !is_call(&record));
            of_call.copied().flatten().or(record.start())
        };
        let mut records: Vec<_> = self
            .records
            .records()
            .map(|record| (with_time(record), record))
            .collect();
        records.sort_by_key(|(time, record)| (*time, is_call(record)));
        records
    }
}

/// Returns the kernel of a record, unless the kernel ran as part of a graph.
pub fn launched_kernel(record: Record) -> Option<Kernel> {
    match record {
        Record::Kernel(kernel) if kernel.graph_id().is_none() => Some(kernel),
        _ => None,
    }
}

/// Returns whether a record can be given to a tool. A tool would free or follow the pointers of the others.
pub fn can_replay(record: Record) -> bool {
    match record {
        Record::NvLink(_) | Record::Unknown(_) => false,
        Record::MarkerData(data) => data.structured_payload().is_none(),
        _ => true,
    }
}
