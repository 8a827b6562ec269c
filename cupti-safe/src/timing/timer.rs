//! Runs some work several times, and times each run.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::L2Flush;
use super::stopwatch::{self, Stopwatch};
use crate::{Context, Error};

/// Times the kernels that a closure launches in one context.
#[derive(Clone, Debug)]
#[must_use = "nothing is timed until `measure` is called"]
pub struct Timer {
    context: Context,
    warm_up: usize,
    runs: usize,
    flush_l2: bool,
}

impl Timer {
    /// Returns a timer that warms up with 3 runs, and then times 20.
    pub fn new(context: impl Into<Context>) -> Self {
        Self {
            context: context.into(),
            warm_up: 3,
            runs: 20,
            flush_l2: false,
        }
    }

    /// Sets how many runs come first and are not timed. They load the code and fill the caches.
    pub fn warm_up(mut self, runs: usize) -> Self {
        self.warm_up = runs;
        self
    }

    /// Sets how many runs are timed.
    pub fn runs(mut self, runs: usize) -> Self {
        self.runs = runs;
        self
    }

    /// Sets whether each run starts with none of its data in the L2 cache. By default, a run finds
    /// there what the last run left.
    pub fn flush_l2(mut self, flush: bool) -> Self {
        self.flush_l2 = flush;
        self
    }

    /// Calls `work` once for each run, and waits for the GPU after each. Every kernel in the
    /// context counts, whichever thread, stream, API or graph launches it.
    ///
    /// The timer stops at the first error, be it ours or that of `work`.
    pub fn measure<E: From<Error>>(
        &self,
        mut work: impl FnMut() -> Result<(), E>,
    ) -> Result<Times, E> {
        if self.runs == 0 {
            let (setting, allowed) = ("the number of runs", "1 or more".to_owned());
            return Err(Error::OutOfBounds { setting, allowed }.into());
        }
        let flush = self.flush_l2.then(|| L2Flush::new(&self.context));
        let flush = flush.transpose()?;

        let mut stopwatch = Stopwatch::start(&self.context)?;
        let mut run = || -> Result<Vec<Duration>, E> {
            flush.iter().try_for_each(L2Flush::run)?;
            work()?;
            Ok(stopwatch.lap()?)
        };
        for _ in 0..self.warm_up {
            run()?;
        }
        let laps: Vec<_> = (0..self.runs).map(|_| run()).collect::<Result<_, E>>()?;
        stopwatch.finish()?;

        let totals = laps.iter().map(|lap| stopwatch::total(lap));
        Ok(Times {
            runs: totals.collect::<Result<_, Error>>()?,
            kernel_count: laps.iter().map(Vec::len).sum(),
        })
    }
}

/// What a [`Timer`] measured. There is at least one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Times {
    #[serde(deserialize_with = "at_least_one")]
    runs: Vec<Duration>,
    kernel_count: usize,
}

fn at_least_one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Duration>, D::Error> {
    let runs = Vec::deserialize(deserializer)?;
    if runs.is_empty() {
        return Err(de::Error::invalid_length(0, &"at least one run"));
    }
    Ok(runs)
}

impl Times {
    /// Returns each run's time, in the order in which they ran.
    pub fn runs(&self) -> &[Duration] {
        &self.runs
    }

    /// Returns how many kernels those runs had between them.
    pub fn kernel_count(&self) -> usize {
        self.kernel_count
    }

    /// Returns the middle time, which a few disturbed runs do not move.
    pub fn median(&self) -> Duration {
        let mut sorted = self.runs.clone();
        sorted.sort();
        let (low, high) = (sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
        low + (high - low) / 2
    }

    /// Returns the shortest time.
    pub fn min(&self) -> Duration {
        self.runs.iter().copied().min().unwrap_or_default()
    }

    /// Returns the longest time.
    pub fn max(&self) -> Duration {
        self.runs.iter().copied().max().unwrap_or_default()
    }
}
