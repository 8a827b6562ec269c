//! Chooses what is sampled, and how often.

use std::time::Duration;

use cupti_sys::*;

use super::PmSampler;
use super::object::{self, Settings};
use crate::callback::unobserved;
use crate::counter_access::Claim;
use crate::counter_support::blame_gpu;
use crate::metrics::{Catalogue, Request};
use crate::{ComputeCapability, Device, Error, Result};

const MOST_BYTES: usize = 2 << 30;

/// The settings of a [`PmSampler`].
#[derive(Clone, Debug)]
#[must_use = "nothing is sampled until `start` is called"]
pub struct PmSamplerBuilder {
    device: Device,
    request: Request,
    interval: Duration,
    memory_limit: usize,
}

impl PmSampler {
    /// Begins to choose what to sample on `device`. A sampler needs no context.
    pub fn builder(device: &Device) -> PmSamplerBuilder {
        PmSamplerBuilder {
            device: device.clone(),
            request: Request::default(),
            interval: Duration::from_millis(1),
            memory_limit: 64 << 20,
        }
    }
}

impl PmSamplerBuilder {
    /// Adds metrics, [named](crate::metrics#naming-what-to-measure) in any of several ways.
    pub fn metrics(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.request.add(names);
        self
    }

    /// Sets whether to go on without the metrics that cannot be sampled, which the
    /// [plan](crate::metrics::Plan::skipped) then lists. By default they are an error.
    pub fn skip_refused(mut self, skip: bool) -> Self {
        self.request.skips_refused = skip;
        self
    }

    /// Sets the time between samples: from 1 µs to 1 s, and 1 ms by default.
    ///
    /// Turing GPUs and the A100 count the interval in cycles of a clock that varies, so there it is
    /// a rough guide. Each sample has its true times.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// Sets how much memory holds the samples that have not been read: 64 MiB by default, and no
    /// more than 2 GiB is used. A sample takes some kilobytes of it for each metric.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes.min(MOST_BYTES);
        self
    }

    /// Starts sampling. The call takes at least one interval, and the samples cover everything from
    /// its return on.
    #[doc(alias = "cuptiPmSamplingEnable", alias = "cuptiPmSamplingSetConfig")]
    #[doc(alias = "cuptiPmSamplingStart")]
    #[doc(alias = "cuptiPmSamplingGetCounterAvailability")]
    #[doc(alias = "cuptiPmSamplingGetCounterDataSize")]
    #[doc(alias = "cuptiPmSamplingCounterDataImageInitialize")]
    pub fn start(self) -> Result<PmSampler> {
        let settings = self.settings()?;
        crate::settings::freeze(); // Samples are placed by the clock.
        let start = || {
            let catalogue = Catalogue::for_sampling(&self.device.chip()?)?;
            let claim = Claim::new(self.device.id())?;
            let catalogue = catalogue.limited_to(object::availability(settings.device)?);
            let plan = self.request.plan(&catalogue)?;
            PmSampler::start(claim, plan, settings, self.interval)
        };
        unobserved(start)
            .map_err(|error| blame_gpu(error, &self.device, CUPTI_PROFILER_PM_SAMPLING))
    }

    fn settings(&self) -> Result<Settings> {
        if !(Duration::from_micros(1)..=Duration::from_secs(1)).contains(&self.interval) {
            return Err(Error::OutOfBounds {
                setting: "the interval between samples",
                allowed: format!("from 1µs to 1s, not {:?}", self.interval),
            });
        }
        let nanoseconds = self.interval.as_nanos() as u64;
        let (trigger, interval) =
            if self.device.compute_capability() >= ComputeCapability::new(8, 6) {
                (
                    CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
                    nanoseconds,
                )
            } else {
                let cycles = nanoseconds * u64::from(self.device.clock_khz()?) / 1_000_000;
                (CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL, cycles)
            };
        Ok(Settings {
            device: self.device.ordinal(),
            trigger,
            interval,
            memory_limit: self.memory_limit,
        })
    }
}
