//! Adds up the kernels of one context.

use std::time::Duration;

use crate::activity::{self, Kind, Record, Trace};
use crate::{Context, ContextId, Error, Result};

/// A running measurement. The type is public only as criterion's `Intermediate`, and cannot be
/// named.
#[derive(Debug)]
pub struct Stopwatch {
    trace: Trace,
    context: Context,
    context_id: ContextId,
}

impl Stopwatch {
    /// Waits for what is running, so that none of it counts or gets in the way.
    pub(super) fn start(context: &Context) -> Result<Self> {
        if activity::hides_graph_nodes()? {
            return Err(Error::NodesHidden);
        }
        context.synchronize()?;
        Ok(Self {
            trace: Trace::builder().kinds([Kind::Kernel]).start()?,
            context: context.clone(),
            context_id: context.id()?,
        })
    }

    /// Waits for the kernels that were launched since the last lap, and gives their durations.
    pub(super) fn lap(&mut self) -> Result<Vec<Duration>> {
        self.context.synchronize()?;
        let log = self.trace.drain()?;
        let durations = log.records().filter_map(|record| match record {
            Record::Kernel(kernel) if kernel.context_id() == self.context_id => {
                Some(kernel.duration())
            }
            _ => None,
        });
        match durations.collect::<Option<Vec<_>>>() {
            Some(durations) if log.loss().damaged_buffers() == 0 => Ok(durations),
            _ => Err(Error::TimesLost { loss: log.loss() }),
        }
    }

    /// Fails if a lap may have missed a kernel.
    pub(super) fn finish(self) -> Result<()> {
        let loss = self.trace.finish()?.loss();
        if loss.dropped() == Some(0) && loss.unreturned_buffers() == 0 {
            Ok(())
        } else {
            Err(Error::TimesLost { loss })
        }
    }
}

pub(super) fn total(kernels: &[Duration]) -> Result<Duration> {
    match kernels {
        [] => Err(Error::NoKernels),
        kernels => Ok(kernels.iter().sum()),
    }
}
