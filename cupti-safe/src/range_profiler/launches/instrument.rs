//! What has a GPU's counters for a launch: a range profiler or a PC sampler.

use super::launch::Method;
use crate::activity::SerialKernels;
use crate::callback::Call;
use crate::faults::Fault;
use crate::metrics::{Plan, Readings};
use crate::os::signals;
use crate::pc_sampling::{PcSampler, Samples};
use crate::range_profiler::RangeProfiler;
use crate::{Context, ContextId, Error, Result};

pub(super) struct Instrument {
    context_id: ContextId,
    /// This is `None` for a sampler that only stands by.
    method: Option<Method>,
    session: Session,
    /// This is dropped after the session, since a sampler keeps `Kernel` from being traced again.
    serial: Option<SerialKernels>,
}

enum Session {
    Profiler(RangeProfiler),
    Sampler(PcSampler),
}

/// What measuring one launch gave.
pub(super) enum Outcome {
    Readings(Result<Readings>),
    Samples(Result<Samples>),
}

// CUPTI starts threads in each of the next three functions, which must not take the program's signals.
impl Instrument {
    /// Starts reading counters. `plan` is that of `metrics` on this GPU, if there is one already.
    pub fn profiler(context: &Context, metrics: &[String], plan: Option<Plan>) -> Result<Self> {
        let builder = RangeProfiler::builder(context).metrics(metrics);
        let profiler = signals::blocked_during(|| builder.reusing(plan).max_ranges(1).start())?;
        Self::new(context, Some(Method::Counters), Session::Profiler(profiler))
    }

    /// Starts sampling.
    pub fn sampler(context: &Context, period_cycles: u32, is_for_graph: bool) -> Result<Self> {
        let needs_serial_trace = !is_for_graph && Fault::TraceHidesSamples.is_present();
        let serial = needs_serial_trace.then(SerialKernels::hold).transpose()?;
        let builder = PcSampler::builder(context).period_cycles(period_cycles);
        let session = Session::Sampler(signals::blocked_during(|| builder.start())?);
        let method = Some(Method::PcSampling { period_cycles });
        let mut sampler = Self::new(context, method, session)?;
        sampler.serial = serial;
        Ok(sampler)
    }

    /// Enables a sampler that takes no samples. `Fault::LateSamplerMissesGraphs`: CUPTI notes where a
    /// function's code is only while a sampler is enabled, and later samplers need that.
    pub fn standby(context: &Context) -> Result<Self> {
        let sampler = signals::blocked_during(|| PcSampler::builder(context).start_paused())?;
        Self::new(context, None, Session::Sampler(sampler))
    }

    fn new(context: &Context, method: Option<Method>, session: Session) -> Result<Self> {
        Ok(Self {
            context_id: context.id()?,
            method,
            session,
            serial: None,
        })
    }

    pub fn serves(&self, context_id: ContextId, method: Method) -> bool {
        (self.context_id, self.method) == (context_id, Some(method))
    }

    /// Returns whether this is a sampler that can stay enabled while the program runs on.
    pub fn can_stand_by(&self) -> bool {
        self.plan().is_none() && self.serial.is_none()
    }

    pub fn plan(&self) -> Option<&Plan> {
        match &self.session {
            Session::Profiler(profiler) => Some(profiler.plan()),
            Session::Sampler(_) => None,
        }
    }

    pub fn resume(&mut self) -> Result<()> {
        match &mut self.session {
            Session::Profiler(profiler) => profiler.resume(),
            Session::Sampler(sampler) => sampler.resume(),
        }
    }

    /// Stops measuring as the launch `call` returns.
    pub fn pause(&mut self, call: &Call) -> Outcome {
        match &mut self.session {
            Session::Profiler(profiler) => Outcome::Readings(match profiler.pause() {
                Err(Error::NoRanges) if call.return_code() != Some(0) => Err(Error::LaunchFailed),
                Ok(profile) if profile.dropped_ranges() > 0 => Err(Error::MeasurementDisturbed),
                profile => profile.map(|profile| profile.ranges()[0].readings().clone()),
            }),
            Session::Sampler(sampler) => Outcome::Samples(sampler.pause()),
        }
    }
}

impl Outcome {
    pub fn failure(method: Method, error: Error) -> Self {
        match method {
            Method::Counters => Self::Readings(Err(error)),
            Method::PcSampling { .. } => Self::Samples(Err(error)),
        }
    }

    fn error(&self) -> Option<&Error> {
        match self {
            Self::Readings(readings) => readings.as_ref().err(),
            Self::Samples(samples) => samples.as_ref().err(),
        }
    }

    pub fn leaves_instrument_usable(&self) -> bool {
        matches!(
            self.error(),
            None | Some(Error::LaunchFailed | Error::NoPcSamples { .. })
        )
    }

    /// Returns whether a later launch on the same GPU would fail in the same way.
    pub fn rules_out_method(&self) -> bool {
        let has_overflowed = matches!(self.error(), Some(Error::PcSamplesOverflowed));
        !self.leaves_instrument_usable() && !has_overflowed
    }
}
