//! Samples, and the stretches of time that have none.

use std::ops::Range;
use std::time::Duration;

use crate::Timestamp;
use crate::metrics::Readings;

/// What a [`PmSampler`](super::PmSampler) has to show since it was last read. Each
/// sample or gap begins where the one before it ends, in this batch or in the last.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(super) samples: Vec<Sample>,
    pub(super) gaps: Vec<Range<Timestamp>>,
}

impl Batch {
    /// Returns the samples, oldest first.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Returns the times whose samples were lost, because they overflowed the sampler's memory
    /// before they were read. Read more often, sample less often, or raise the
    /// [limit](super::PmSamplerBuilder::memory_limit).
    #[doc(alias = "overflow")]
    pub fn gaps(&self) -> &[Range<Timestamp>] {
        &self.gaps
    }

    /// Returns how long the gaps are in all.
    pub fn lost_time(&self) -> Duration {
        let length = |gap: &Range<Timestamp>| gap.end.duration_since(gap.start);
        self.gaps.iter().filter_map(length).sum()
    }

    pub(super) fn add_gap(&mut self, gap: Range<Timestamp>) {
        match self.gaps.last_mut() {
            _ if gap.is_empty() => {}
            Some(last) if last.end == gap.start => last.end = gap.end,
            _ => self.gaps.push(gap),
        }
    }
}

/// What the GPU counted during one interval.
#[derive(Clone, Debug)]
#[doc(alias = "cuptiPmSamplingCounterDataGetSampleInfo")]
pub struct Sample {
    pub(super) time: Range<Timestamp>,
    pub(super) readings: Readings,
}

impl Sample {
    /// Returns when the interval began, on the clock that a trace's records use too.
    pub fn start(&self) -> Timestamp {
        self.time.start
    }

    /// Returns when the interval ended.
    pub fn end(&self) -> Timestamp {
        self.time.end
    }

    /// Returns the sample's values.
    pub fn readings(&self) -> &Readings {
        &self.readings
    }
}
