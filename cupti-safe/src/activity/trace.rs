//! A trace that keeps its records.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::flush::{self, Flush};
use super::session::{Session, injected_markers};
use super::{Batch, Loss, OwnedRecord, Record, buffer_callbacks};
use crate::in_use::InUse;
use crate::{Result, injection};

/// A running trace that keeps its records in memory until [`finish`](Trace::finish).
/// Dropping it stops the trace and discards them.
#[derive(Debug)]
#[must_use = "dropping a trace stops it"]
pub struct Trace(pub(super) Session);

impl Trace {
    /// Stops recording and returns the records.
    ///
    /// Synchronize first. CUPTI 12.6 waits for running kernels. Under 13.0, this method waits for
    /// them only if the program has launched graphs. A kernel that is still running has no end
    /// time, and is counted in [`TraceLog::loss`].
    ///
    /// If this method fails, the trace has stopped all the same, and its records are gone.
    #[doc(alias = "cuptiActivityDisable", alias = "cuptiActivityFlushAll")]
    pub fn finish(mut self) -> Result<TraceLog> {
        if injection::is_exiting() {
            self.0.prepare_for_exit()?;
        }
        self.0.stop()?;
        let (pool, loss) = self.0.take_pool();
        let (markers, marker_loss) = injected_markers(&self.0.kinds);
        let batches = [markers].into_iter().chain(pool.unread).collect();
        Ok(TraceLog::new(batches, loss.and(marker_loss)))
    }

    /// Returns the records so far, while the trace goes on. What was dropped is known only at the
    /// end.
    pub(crate) fn drain(&mut self) -> Result<TraceLog> {
        flush::now(Flush::Everything)?;
        Ok(TraceLog::new(
            buffer_callbacks::take_unread(),
            Loss::NOTHING,
        ))
    }
}

/// The records of a finished [`Trace`]. For a test, `collect` makes a log of records that were
/// [made up](super::RecordBuilder).
pub struct TraceLog {
    batches: Vec<Batch>,
    loss: Loss,
    /// An `Unknown` record may point into CUPTI's memory, unless the log was loaded or made up.
    _cupti: Option<InUse>,
}

impl TraceLog {
    fn new(batches: Vec<Batch>, loss: Loss) -> Self {
        let loss = batches.iter().map(Batch::loss).fold(loss, Loss::and);
        let _cupti = Some(InUse::by("the records of a trace"));
        Self {
            batches,
            loss,
            _cupti,
        }
    }

    /// Returns the records, in the order that CUPTI stored them. That is not the order of their
    /// times: sort by [`Record::start`] for a timeline.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.batches.iter().flat_map(Batch::records)
    }

    /// Returns how many records the log has.
    pub fn len(&self) -> usize {
        self.batches.iter().map(Batch::len).sum()
    }

    /// Returns how many bytes the records take, without the strings that they point to.
    pub fn bytes(&self) -> u64 {
        self.batches.iter().map(Batch::bytes).sum::<usize>() as u64
    }

    /// Returns whether the log has no record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns what is missing from the records. Check the loss before trusting a total.
    pub fn loss(&self) -> Loss {
        self.loss
    }
}

impl<R: Into<OwnedRecord>> FromIterator<R> for TraceLog {
    fn from_iter<I: IntoIterator<Item = R>>(records: I) -> Self {
        let records: Batch = records.into_iter().collect();
        let loss = records.loss();
        SavedLog { loss, records }.into_log()
    }
}

/// A log in a capture, which does not tell the log's buffers apart.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "the records of a trace")]
struct SavedLog<R> {
    loss: Loss,
    records: R,
}

impl SavedLog<Batch> {
    fn into_log(self) -> TraceLog {
        TraceLog {
            batches: vec![self.records],
            loss: self.loss,
            _cupti: None,
        }
    }
}

impl Serialize for TraceLog {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (loss, records) = (self.loss, self.records().collect::<Vec<_>>());
        SavedLog { loss, records }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TraceLog {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SavedLog::deserialize(deserializer).map(SavedLog::into_log)
    }
}

impl fmt::Debug for TraceLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("TraceLog"))
            .field("len", &self.len())
            .field("loss", &self.loss)
            .finish_non_exhaustive()
    }
}
