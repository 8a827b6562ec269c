//! A trace that keeps its records.

use std::fmt;

use super::flush::{self, Flush};
use super::session::Session;
use super::{Batch, Loss, Record, buffer_callbacks};
use crate::Result;
use crate::in_use::InUse;

/// A running trace that keeps its records in memory until [`finish`](Trace::finish).
/// Dropping it stops the trace and discards them.
#[derive(Debug)]
#[must_use = "dropping a trace stops it"]
pub struct Trace(pub(super) Session);

impl Trace {
    /// Stops recording and returns the records.
    ///
    /// Synchronize first. CUPTI 12.6 waits for running kernels, but 13.0 does not:
    /// they then have no end time, and are counted in [`TraceLog::loss`].
    ///
    /// If this method fails, the trace has stopped all the same, and its records are gone.
    #[doc(alias = "cuptiActivityDisable", alias = "cuptiActivityFlushAll")]
    pub fn finish(mut self) -> Result<TraceLog> {
        self.0.stop()?;
        let (pool, loss) = self.0.take_pool();
        Ok(TraceLog::new(pool.unread.into(), loss))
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

/// The records of a finished [`Trace`].
pub struct TraceLog {
    batches: Vec<Batch>,
    loss: Loss,
    /// An `Unknown` record may point into CUPTI's memory.
    _cupti: InUse,
}

impl TraceLog {
    fn new(batches: Vec<Batch>, loss: Loss) -> Self {
        let loss = batches.iter().map(Batch::loss).fold(loss, Loss::and);
        let _cupti = InUse::by("the records of a trace");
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

    /// Returns whether the log has no record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns what is missing from the records. Check the loss before trusting a total.
    pub fn loss(&self) -> Loss {
        self.loss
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
