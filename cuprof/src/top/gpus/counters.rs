//! Takes, reads and gives back the GPUs' counters.
//!
//! A PM sampler belongs to a GPU, and sees the work of every process. It needs no CUDA context, and
//! so takes none of a context's memory from the jobs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cupti_safe::metrics::Catalogue;
use cupti_safe::pm_sampling::{PmSampler, Sample};
use cupti_safe::{Device, Error};

use super::metrics::{self, Usage};
use super::snapshot::{CounterState, Counters};
use crate::counter_sharing::{self, ReservationWatch, Uuid};

/// Working a sample's values out is most of what `top` costs, so samples are few.
const MAX_SAMPLE_LENGTH: Duration = Duration::from_millis(100);
/// An interval has at least this many samples, so that they cover it closely.
const MIN_SAMPLES: u32 = 5;
/// The sampler's memory for each second of an interval.
const BYTES_PER_SECOND: usize = 16 << 20;
/// An attempt to take the counters reads the chip's catalogue, which is too costly for each interval.
const INTERVALS_BETWEEN_ATTEMPTS: u32 = 10;

/// The counters of all GPUs. One lock serves them all, since CUPTI's counters are not meant for
/// several threads at once.
#[derive(Clone, Debug, Default)]
pub struct SharedCounters(Arc<Mutex<Vec<GpuCounters>>>);

impl SharedCounters {
    /// Adds the GPU that has this UUID in NVML.
    pub(super) fn add_gpu(&self, uuid: Option<Uuid>, is_wanted: bool) {
        let mut gpus = self.lock();
        let (shared, index) = (self.clone(), gpus.len());
        let release = move || shared.lock()[index].release(CounterState::Yielded);
        gpus.push(if is_wanted {
            GpuCounters::find(uuid, release)
        } else {
            GpuCounters::without(Counters::of(CounterState::Off))
        });
    }

    /// Starts a sampler on each GPU that has none, and may have one.
    pub(super) fn take_where_free(&self, interval: Duration) {
        let count = self.lock().len();
        // A start takes a while, so other threads get the lock between two GPUs.
        for index in 0..count {
            self.lock()[index].take_if_free(interval);
        }
    }

    /// Returns, for each GPU, the state of its counters and its usage in the last interval.
    pub(super) fn read(&self, interval: Duration) -> Vec<(Counters, Usage)> {
        let read = |gpu: &mut GpuCounters| {
            let usage = gpu.read(interval);
            (gpu.counters.clone(), usage)
        };
        self.lock().iter_mut().map(read).collect()
    }

    /// Gives all counters back. None is taken again for as long as the result is kept.
    pub fn release_all(&self) -> impl Sized {
        let mut gpus = self.lock();
        for gpu in gpus.iter_mut() {
            gpu.release(CounterState::Released);
        }
        gpus
    }

    fn lock(&self) -> MutexGuard<'_, Vec<GpuCounters>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
struct GpuCounters {
    counters: Counters,
    sampler: Option<PmSampler>,
    /// This is `None` if there is no point in trying to take the counters.
    target: Option<Target>,
    intervals_until_attempt: u32,
}

#[derive(Debug)]
struct Target {
    device: Device,
    reservations: ReservationWatch,
    /// The metrics are chosen at the first attempt.
    metrics: Vec<&'static str>,
}

impl GpuCounters {
    fn without(counters: Counters) -> Self {
        Self {
            counters,
            sampler: None,
            target: None,
            intervals_until_attempt: 0,
        }
    }

    /// Finds the GPU among CUDA's, whose numbers need not be NVML's.
    fn find(uuid: Option<Uuid>, release: impl Fn() + Send + 'static) -> Self {
        let devices = match Device::all() {
            Ok(devices) => devices,
            Err(error) => return Self::without(Counters::of_error(&error)),
        };
        let found = uuid.and_then(|uuid| {
            let is_it = |device: &Device| device.uuid().is_ok_and(|other| other == uuid);
            Some((devices.into_iter().find(is_it)?, uuid))
        });
        let Some((device, uuid)) = found else {
            let why = "CUDA does not see this GPU, as under CUDA_VISIBLE_DEVICES or MIG";
            return Self::without(Counters::unavailable(why));
        };
        if let Err(error) = counter_sharing::on_reservation(uuid, release) {
            let why = format!("cannot listen for the cuprof runs that need them: {error}");
            return Self::without(Counters::unavailable(why));
        }
        Self {
            target: Some(Target {
                device,
                reservations: ReservationWatch::new(uuid),
                metrics: Vec::new(),
            }),
            ..Self::without(Counters::of(CounterState::Released))
        }
    }

    fn take_if_free(&mut self, interval: Duration) {
        let (None, Some(target)) = (&self.sampler, &mut self.target) else {
            return;
        };
        if target.reservations.is_reserved() {
            self.counters = Counters::of(CounterState::Yielded);
            self.intervals_until_attempt = 0;
        } else if self.intervals_until_attempt > 1 {
            self.intervals_until_attempt -= 1;
        } else {
            match target.start_sampler(interval) {
                Ok(sampler) => {
                    self.sampler = Some(sampler);
                    self.counters = Counters::of(CounterState::Held);
                    self.intervals_until_attempt = 0;
                }
                Err(error) => self.fail(&error),
            }
        }
    }

    fn read(&mut self, interval: Duration) -> Usage {
        match self.sampler.as_mut().map(PmSampler::read) {
            Some(Ok(batch)) => {
                let samples = latest(batch.samples(), interval);
                return Usage::of(|metric| mean(samples, metric));
            }
            Some(Err(error)) => self.fail(&error),
            None => {}
        }
        Usage::default()
    }

    fn release(&mut self, state: CounterState) {
        if self.sampler.take().is_some() {
            self.counters = Counters::of(state);
        }
    }

    fn fail(&mut self, error: &Error) {
        self.sampler = None;
        self.counters = Counters::of_error(error);
        self.intervals_until_attempt = INTERVALS_BETWEEN_ATTEMPTS;
        let may_pass = matches!(error, Error::CountersBusy(_) | Error::Cupti(_));
        if !may_pass {
            self.target = None;
        }
    }
}

impl Target {
    fn start_sampler(&mut self, interval: Duration) -> cupti_safe::Result<PmSampler> {
        if self.metrics.is_empty() {
            self.metrics = metrics::to_sample(&Catalogue::for_sampling(&self.device.chip()?)?);
        }
        let seconds = interval.as_secs_f64().ceil() as usize;
        let builder = PmSampler::builder(&self.device)
            .metrics(&self.metrics)
            .skip_refused(true)
            .interval(MAX_SAMPLE_LENGTH.min(interval / MIN_SAMPLES))
            .memory_limit(seconds * BYTES_PER_SECOND);
        let is_of_nvlink = |metric: &&str| metric.starts_with("nvl");
        match builder.start() {
            // A GPU that is asked for hardware that it lacks delivers no sample at all.
            Err(Error::NoPmSamples) if self.metrics.iter().any(is_of_nvlink) => {
                self.metrics.retain(|metric| !is_of_nvlink(metric));
                self.start_sampler(interval)
            }
            started => started,
        }
    }
}

/// Returns the samples of the last interval. There are older ones if `top` has been held up.
fn latest(samples: &[Sample], interval: Duration) -> &[Sample] {
    let is_old = |sample: &Sample| {
        let age = samples[samples.len() - 1]
            .end()
            .duration_since(sample.end());
        age.is_some_and(|age| age > interval)
    };
    &samples[samples.partition_point(is_old)..]
}

/// Returns a metric's mean over time. On Turing and the A100, samples differ in length.
fn mean(samples: &[Sample], metric: &str) -> Option<f64> {
    let (mut sum, mut seconds) = (0.0, 0.0);
    for sample in samples {
        let value = sample.readings().get(metric)?.value();
        if let (Some(value), Some(length)) = (value, sample.end().duration_since(sample.start())) {
            sum += value * length.as_secs_f64();
            seconds += length.as_secs_f64();
        }
    }
    Some(sum / seconds).filter(|mean| mean.is_finite())
}

impl Counters {
    pub(super) fn of(state: CounterState) -> Self {
        let detail = match state {
            CounterState::Held => "cuprof top holds the counters, so no other tool can use them",
            CounterState::Off => "the counters are left to other tools; --counters takes them",
            CounterState::Released => "the counters were released while cuprof top was not in view",
            CounterState::Yielded => "the counters are yielded to your cuprof until its run ends",
            CounterState::Busy => {
                "another tool holds the counters, such as DCGM, Nsight or another cuprof\n\
                 They are taken once they are free. For DCGM, run `dcgmi profile --pause`."
            }
            CounterState::Forbidden => {
                "no permission to read GPU counters\n\
                 Run as root, give the container CAP_SYS_ADMIN, or load the driver with \
                 NVreg_RestrictProfilingToAdminUsers=0."
            }
            CounterState::Unavailable => "the counters cannot be read",
        };
        let detail = detail.into();
        Self { state, detail }
    }

    fn of_error(error: &Error) -> Self {
        match error {
            Error::CountersBusy(_) => Self::of(CounterState::Busy),
            Error::CountersForbidden(_) => Self::of(CounterState::Forbidden),
            other => Self::unavailable(other),
        }
    }

    fn unavailable(why: impl std::fmt::Display) -> Self {
        let mut counters = Self::of(CounterState::Unavailable);
        counters.detail += &format!(": {why}");
        counters
    }
}
