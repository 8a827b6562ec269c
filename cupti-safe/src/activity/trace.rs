//! Starting and finishing a trace.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use cupti_sys::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;

use super::{Kind, TraceLog, lending};
use crate::{Error, Result, driver_version};

/// CUPTI has one set of enabled kinds for the whole process.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Chooses what a [`Trace`] records.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is recorded until `start` is called"]
pub struct TraceBuilder {
    kinds: BTreeSet<Kind>,
}

impl TraceBuilder {
    /// Adds kinds of activity to record.
    pub fn kinds(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.kinds.extend(kinds);
        self
    }

    /// Starts recording, in every thread and every context of the process.
    #[doc(
        alias = "cuptiActivityEnable",
        alias = "cuptiActivityRegisterCallbacks"
    )]
    pub fn start(self) -> Result<Trace> {
        if self.kinds.is_empty() {
            return Err(Error::NoKinds);
        }
        if IS_RUNNING.swap(true, Ordering::Acquire) {
            return Err(Error::TraceRunning);
        }
        // From here on, an early return drops `trace`, which undoes what was done.
        let mut trace = Trace {
            enabled: Vec::new(),
        };
        match trace.enable(self.kinds) {
            Ok(()) => Ok(trace),
            // CUPTI's own word for this is "unknown error".
            Err(Error::Cupti(_)) if driver_version().is_none() => Err(Error::NoDriver),
            Err(error) => Err(error),
        }
    }
}

/// A running trace. A process can have one at a time.
///
/// It keeps its records in memory until [`finish`](Trace::finish). Dropping it
/// stops the trace and discards them.
#[derive(Debug)]
#[must_use = "dropping a trace stops it"]
pub struct Trace {
    enabled: Vec<Kind>,
}

impl Trace {
    /// Begins to describe a trace.
    pub fn builder() -> TraceBuilder {
        TraceBuilder::default()
    }

    /// Stops recording and returns the records.
    ///
    /// Synchronize first. CUPTI 12.6 waits for running kernels, but 13.0 does not:
    /// they then have no end time, and are counted in [`TraceLog::loss`].
    #[doc(alias = "cuptiActivityDisable", alias = "cuptiActivityFlushAll")]
    pub fn finish(mut self) -> Result<TraceLog> {
        self.disable()?;
        TraceLog::new(lending::stop_keeping(), take_dropped_count())
    }

    fn enable(&mut self, kinds: BTreeSet<Kind>) -> Result<()> {
        lending::register()?;
        // What CUPTI still holds from an earlier trace is not this one's.
        flush()?;
        take_dropped_count();

        lending::start_keeping();
        for kind in kinds {
            // SAFETY: the buffer callbacks are registered.
            unsafe { cupti!(cuptiActivityEnable(kind.raw())) }?;
            self.enabled.push(kind);
        }
        Ok(())
    }

    /// Takes every step even if one fails, and returns the first error.
    fn disable(&mut self) -> Result<()> {
        let enabled = mem::take(&mut self.enabled);
        if enabled.is_empty() {
            return Ok(());
        }
        let mut result = Ok(());
        for kind in enabled {
            // SAFETY: it takes no pointers.
            result = result.and(unsafe { cupti!(cuptiActivityDisable(kind.raw())) });
        }
        result.and(flush())
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let _ = self.disable();
        lending::stop_keeping();
        IS_RUNNING.store(false, Ordering::Release);
    }
}

/// Has CUPTI return its buffers. Unless forced, it would keep every buffer that
/// holds even one unfinished record.
fn flush() -> Result<()> {
    // SAFETY: the buffer callbacks are registered, and we hold no lock that they take.
    unsafe { cupti!(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0)) }
}

/// How many records CUPTI has dropped since it was last asked.
fn take_dropped_count() -> Option<u64> {
    let (whole_process, mut count) = (ptr::null_mut(), 0);
    // SAFETY: `count` is a place for the answer.
    let asked = unsafe {
        cupti!(cuptiActivityGetNumDroppedRecords(
            whole_process,
            0,
            &mut count
        ))
    };
    asked.ok().map(|()| count as u64)
}
