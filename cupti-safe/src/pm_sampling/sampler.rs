//! An unbroken stream of samples and gaps.

use std::time::{Duration, Instant};
use std::{mem, thread};

use super::Batch;
use super::object::{Object, Settings};
use crate::callback::unobserved;
use crate::counter_access::Claim;
use crate::metrics::Plan;
use crate::{Error, Result, Timestamp};

/// How long a sample may be late, beyond its interval, before we give up on it.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Between two decodings, CUPTI may set its clock by a little. That is no gap.
const CLOCK_JITTER: Duration = Duration::from_micros(20);

/// What the next sample will be.
#[derive(Debug)]
enum Next {
    /// The sample is an object's first, which has no true start, and so wrong rates. That sample is
    /// dropped.
    First,
    AfterLoss,
    Adjacent,
}

/// Samples one GPU's counters. A sampler runs for as long as you like, provided that you
/// [`read`](Self::read) it now and then.
#[derive(Debug)]
#[must_use = "dropping it stops the sampling"]
pub struct PmSampler {
    /// This is `None` after an overflow, until a new one has started.
    object: Option<Object>,
    plan: Plan,
    settings: Settings,
    interval: Duration,
    next: Next,
    /// Where the last sample or gap ends.
    covered_until: Timestamp,
    unread: Batch,
    /// The claim is dropped after the object.
    _claim: Claim,
}

impl PmSampler {
    pub(super) fn start(
        claim: Claim,
        plan: Plan,
        settings: Settings,
        interval: Duration,
    ) -> Result<Self> {
        let mut sampler = Self {
            object: Some(Object::start(plan.clone(), settings)?),
            plan,
            settings,
            interval,
            next: Next::First,
            covered_until: Timestamp::now()?,
            unread: Batch::default(),
            _claim: claim,
        };
        sampler.collect_past(sampler.covered_until)?;
        // Nothing was promised for the time until now.
        sampler.unread.gaps.clear();
        Ok(sampler)
    }

    /// Returns what the sampler measures.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Returns what has been sampled since the last read. This method does not wait for more, but
    /// after an overflow it takes a moment to set the GPU sampling again.
    #[doc(alias = "cuptiPmSamplingDecodeData")]
    #[doc(alias = "cuptiPmSamplingGetCounterDataInfo")]
    pub fn read(&mut self) -> Result<Batch> {
        self.collect()?;
        if self.object.is_none() {
            self.object = Some(unobserved(|| {
                Object::start(self.plan.clone(), self.settings)
            })?);
            self.next = Next::First;
        }
        Ok(mem::take(&mut self.unread))
    }

    /// Waits for the sample that is under way, gives the counters back, and returns
    /// what has not been read.
    #[doc(alias = "cuptiPmSamplingStop", alias = "cuptiPmSamplingDisable")]
    pub fn finish(mut self) -> Result<Batch> {
        self.collect_past(Timestamp::now()?)?;
        Ok(self.unread)
    }

    fn collect_past(&mut self, moment: Timestamp) -> Result<()> {
        let deadline = Instant::now() + 4 * self.interval + SAMPLE_TIMEOUT;
        loop {
            // The deadline is checked beforehand, so that a slow decoding is not taken for silence.
            let is_last_try = Instant::now() > deadline;
            self.collect()?;
            if self.covered_until > moment {
                return Ok(());
            }
            if is_last_try {
                return Err(Error::NoPmSamples);
            }
            thread::sleep(self.interval / 4);
        }
    }

    fn collect(&mut self) -> Result<()> {
        let decoded = self.object.as_mut().map(Object::decode).transpose();
        if decoded.is_err() && matches!(self.next, Next::Adjacent) {
            self.next = Next::AfterLoss;
        }
        let Some(decoded) = decoded?.flatten() else {
            self.object = None;
            self.skip_to(Timestamp::now()?);
            return Ok(());
        };
        for mut sample in decoded.samples {
            let distance = sample
                .start()
                .duration_since(self.covered_until)
                .unwrap_or_default();
            match mem::replace(&mut self.next, Next::Adjacent) {
                Next::First => {
                    self.skip_to(sample.end());
                    continue;
                }
                Next::Adjacent if distance < CLOCK_JITTER => {}
                _ => self.skip_to(sample.start()),
            }
            sample.time = self.covered_until..sample.end().max(self.covered_until);
            self.covered_until = sample.end();
            self.unread.samples.push(sample);
        }
        if decoded.is_cut_short {
            self.next = Next::AfterLoss;
        }
        Ok(())
    }

    fn skip_to(&mut self, moment: Timestamp) {
        self.unread.add_gap(self.covered_until..moment);
        self.covered_until = self.covered_until.max(moment);
    }
}
