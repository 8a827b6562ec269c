//! Starts, pauses and finishes a PC sampler.

use std::mem;

use cupti_sys::*;

use super::object::Object;
use super::{Samples, stale};
use crate::attached::{Attached, Close};
use crate::counter_access::{self, Claim};
use crate::counter_support::blame_gpu;
use crate::launch_monitor::LaunchMonitor;
use crate::{Context, Error, Result};

/// Whether kernels may run side by side while they are sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Kernels run as they would with no profiler.
    #[default]
    Continuous,
    /// Kernels run one at a time, so none is slowed by another. Launching a graph is then an error,
    /// and kernels that wait for each other never end.
    Serialized,
}

/// The settings of a [`PcSampler`].
#[derive(Clone, Debug)]
#[must_use = "nothing is sampled until `start` is called"]
pub struct PcSamplerBuilder {
    context: Context,
    mode: Mode,
    period: Option<u32>,
}

impl PcSamplerBuilder {
    /// Sets the mode, which is continuous by default.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Sets the cycles between an SM's samples: a power of two, and at least 32. By default, CUPTI
    /// chooses one to suit the GPU.
    pub fn period_cycles(mut self, cycles: u32) -> Self {
        self.period = Some(cycles);
        self
    }

    /// Starts sampling the context's kernels, whichever thread launches them.
    #[doc(
        alias = "cuptiPCSamplingEnable",
        alias = "cuptiPCSamplingSetConfigurationAttribute"
    )]
    pub fn start(self) -> Result<PcSampler> {
        self.open(PcSampler::resume)
    }

    /// Enables the sampler, and does not reserve the GPU's counters yet.
    pub(crate) fn start_paused(self) -> Result<PcSampler> {
        self.open(|_| Ok(()))
    }

    fn open(self, then: fn(&mut PcSampler) -> Result<()>) -> Result<PcSampler> {
        if let Some(cycles) = self
            .period
            .filter(|cycles| *cycles < 32 || !cycles.is_power_of_two())
        {
            return Err(Error::OutOfBounds {
                setting: "the period of PC sampling",
                allowed: format!("a power of two from 32 on, not {cycles}"),
            });
        }
        let device = self.context.device()?;
        let start = || {
            counter_access::initialize()?;
            stale::watch()?;
            let claim = Claim::new(device.id())?;
            let (mode, monitor) = match self.mode {
                Mode::Continuous => (
                    CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS,
                    LaunchMonitor::default(),
                ),
                Mode::Serialized => (
                    CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED,
                    LaunchMonitor::on(self.context.id()?)?,
                ),
            };
            // SAFETY: an attached object is closed before its context goes.
            let open =
                |handle| unsafe { Object::new(handle, claim, mode, self.period.map(u32::ilog2)) };
            let mut sampler = PcSampler {
                object: Attached::new(self.context, open)?,
                monitor,
                is_paused: true,
                has_sampled: false,
            };
            then(&mut sampler).map(|()| sampler)
        };
        start().map_err(|error| blame_gpu(error, &device, CUPTI_PROFILER_PC_SAMPLING))
    }
}

/// Samples the kernels of one context.
#[derive(Debug)]
#[must_use = "dropping it stops the sampling"]
pub struct PcSampler {
    object: Attached<Object>,
    monitor: LaunchMonitor,
    is_paused: bool,
    /// Whether a sample has been returned, or an error has explained why there was none.
    has_sampled: bool,
}

impl PcSampler {
    /// Begins to choose how to sample in `context`.
    pub fn builder(context: impl Into<Context>) -> PcSamplerBuilder {
        PcSamplerBuilder {
            context: context.into(),
            mode: Mode::default(),
            period: None,
        }
    }

    /// Waits for the GPU, stops sampling, and returns the samples since the start or
    /// the last [`resume`](Self::resume). If no instruction has any, the error says
    /// why, and the sampler is paused all the same.
    #[doc(alias = "cuptiPCSamplingStop", alias = "cuptiPCSamplingGetData")]
    pub fn pause(&mut self) -> Result<Samples> {
        self.collect()?.unless_empty()
    }

    /// Returns the samples that CUPTI has read from the GPU so far, and goes on sampling. This method
    /// does not wait for the GPU, so the latest samples come with a later call.
    pub fn read(&mut self) -> Result<Samples> {
        let take = |object: &mut Object| object.drain().map(|()| mem::take(&mut object.samples));
        let samples = self.object.with(take)?;
        self.has_sampled |= !samples.instructions.is_empty();
        Ok(samples)
    }

    /// Samples again. Unless the sampler is paused, this method does nothing.
    #[doc(alias = "cuptiPCSamplingStart")]
    pub fn resume(&mut self) -> Result<()> {
        if self.is_paused {
            self.monitor.take(); // Launches during the pause do no harm.
            self.object.with(Object::start)?;
            self.is_paused = false;
        }
        Ok(())
    }

    /// Gives the counters back, and returns the samples that `pause` has not. If the sampler never
    /// sampled an instruction, the error says why.
    #[doc(alias = "cuptiPCSamplingDisable")]
    pub fn finish(mut self) -> Result<Samples> {
        let samples = self.collect()?;
        self.object.with(Object::close)?;
        if self.has_sampled {
            Ok(samples)
        } else {
            samples.unless_empty()
        }
    }

    fn collect(&mut self) -> Result<Samples> {
        if mem::replace(&mut self.is_paused, true) {
            self.object.check()?;
            return Ok(Samples::default());
        }
        let samples = self
            .object
            .with(|object| object.stop().map(|()| mem::take(&mut object.samples)))?;
        let counts = self.monitor.take().without_graphs();
        self.has_sampled |= !samples.instructions.is_empty() || counts.is_err();
        counts?;
        Ok(samples)
    }
}
