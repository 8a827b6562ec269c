//! Samples, and the stretches of time that have none.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::metrics::{Plan, Readings, SavedValues};

/// What a [`PmSampler`](super::PmSampler) has to show since it was last read. Each
/// sample or gap begins where the one before it ends, in this batch or in the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "SavedBatch", try_from = "SavedBatch")]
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

/// A batch in a capture, which has the plan once for all samples. An empty batch has no plan.
#[derive(Serialize, Deserialize)]
struct SavedBatch {
    plan: Option<Plan>,
    gaps: Vec<Range<Timestamp>>,
    samples: Vec<SavedSample>,
}

#[derive(Serialize, Deserialize)]
struct SavedSample {
    time: Range<Timestamp>,
    values: SavedValues,
}

impl From<Batch> for SavedBatch {
    fn from(Batch { samples, gaps }: Batch) -> Self {
        let plan = samples.first().map(|first| first.readings.plan().clone());
        let samples = samples.into_iter().map(|sample| SavedSample {
            time: sample.time,
            values: sample.readings.saved_values(),
        });
        Self {
            plan,
            gaps,
            samples: samples.collect(),
        }
    }
}

impl TryFrom<SavedBatch> for Batch {
    type Error = String;

    fn try_from(saved: SavedBatch) -> Result<Self, String> {
        let mut samples = Vec::new();
        for SavedSample { time, values } in saved.samples {
            let plan = saved.plan.as_ref().ok_or("there are samples and no plan")?;
            let readings = Readings::from_saved(plan, values)?;
            samples.push(Sample { time, readings });
        }
        let gaps = saved.gaps;
        Ok(Self { samples, gaps })
    }
}
