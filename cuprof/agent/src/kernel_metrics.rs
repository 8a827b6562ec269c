//! Reads counters around the launches that the user chose, for `--metrics`.
//!
//! CUPTI runs such a kernel alone, and once for each pass, inside its launch call. Between those
//! launches the profiler is paused, and the program is traced as usual.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use cuprof_format::{Contents, Counts, Event, EventKind, Metadata};
use cupti_safe::callback::{Arguments, Call, LaunchArguments};
use cupti_safe::range_profiler::{ExclusiveAccess, LaunchBarrier, RangeProfiler};
use cupti_safe::{Context, ContextId, Error};

use crate::clock::Clock;
use crate::connection::Connection;
use crate::counters;
use crate::device::ordinal;
use crate::kernel_filter::KernelFilter;
use crate::lock::lock;
use crate::os::signals;
use crate::protocol::Measuring;
use crate::translator::Translator;

/// How long the edge of a window waits for the measurements that are under way.
const MEASUREMENT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct KernelMetrics {
    metrics: Vec<String>,
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    is_on: bool,
    /// This is `None` once measuring has stopped for good.
    barrier: Option<LaunchBarrier>,
    filter: KernelFilter,
    /// Each GPU's profiler, between its measurements.
    paused: HashMap<u8, RangeProfiler>,
    /// The GPUs on which a measurement has failed.
    failed: HashSet<u8>,
}

/// A launch that is being measured.
pub struct Measurement {
    device: u8,
    profiler: RangeProfiler,
    _exclusive: ExclusiveAccess,
}

impl State {
    fn is_capturing(&self) -> bool {
        (self.barrier.as_ref()).is_some_and(LaunchBarrier::is_capturing)
    }
}

impl KernelMetrics {
    /// Starts the launch barrier. Measuring is switched off at first, and needs the
    /// [API hook](crate::api_hook).
    pub fn new(
        options: &Measuring,
        clock: Clock,
        connection: Arc<Connection>,
        translator: Arc<Mutex<Translator>>,
    ) -> Result<Self> {
        Ok(Self {
            metrics: options.metrics.clone(),
            clock,
            connection,
            translator,
            state: Mutex::new(State {
                is_on: false,
                barrier: Some(LaunchBarrier::start()?),
                filter: KernelFilter::new(options)?,
                paused: HashMap::new(),
                failed: HashSet::new(),
            }),
        })
    }

    /// Runs `start_trace`, and then switches measuring on. A trace cannot start while a kernel is
    /// being measured, so this method first waits for that.
    pub fn switch_on_after<T>(&self, start_trace: impl FnOnce() -> Result<T>) -> Result<T> {
        self.await_measurements();
        let trace = start_trace()?;
        lock(&self.state).is_on = true;
        Ok(trace)
    }

    /// Switches measuring off. A launch that is under way may never return, so it is left to release
    /// its counters itself.
    pub fn switch_off(&self) {
        lock(&self.state).is_on = false;
        self.release_counters_if_off();
    }

    /// Stops the launch barrier, after which no kernel is measured.
    pub fn stop_barrier(&self) {
        let barrier = lock(&self.state).barrier.take();
        drop(barrier);
    }

    /// Gives the measurements that are under way some time to end, and returns whether they have.
    pub fn await_measurements(&self) -> bool {
        let barrier = lock(&self.state).barrier.clone();
        barrier.is_none_or(|barrier| barrier.wait_until_idle(MEASUREMENT_TIMEOUT))
    }

    /// Ends the paused profilers, unless measuring is on or a stream is being captured.
    pub fn release_counters_if_off(&self) {
        let mut state = lock(&self.state);
        let released =
            (!state.is_on && !state.is_capturing()).then(|| mem::take(&mut state.paused));
        // Ending a profiler takes CUPTI's locks, which a launch may hold while it waits for the state.
        drop(state);
        drop(released);
    }

    // ANCHOR: measure
    pub fn on_launch_entry(&self, call: &Call) -> Option<Measurement> {
        let id = call.context_id()?;
        let Arguments::Launch(launch) = call.arguments()? else {
            return None;
        };
        let (context, device) = self.choose(id, &launch)?;
        let exclusive = self.try_exclusive(&context)?;
        if !self.claim_launch(id, &launch) {
            return None;
        }
        let profiler = self.ok_or_report(device, self.resume(context, device))?;
        (lock(&self.translator).replays).expect(call.correlation_id().get());
        Some(Measurement {
            device,
            profiler,
            _exclusive: exclusive,
        })
    }

    pub fn on_launch_exit(&self, call: &Call, mut measurement: Measurement) {
        let counts = self.ok_or_report(measurement.device, measurement.pause(call));
        if counts.is_some() {
            (lock(&self.state).paused).insert(measurement.device, measurement.profiler);
            self.release_counters_if_off();
        }
        self.send(call.correlation_id().get(), counts.flatten());
    }
    // ANCHOR_END: measure

    fn try_exclusive(&self, context: &Context) -> Option<ExclusiveAccess> {
        let barrier = lock(&self.state).barrier.clone()?;
        barrier.try_exclusive(context).ok()?
    }

    /// Returns the context and the GPU of a launch that is to be measured.
    fn choose(&self, id: ContextId, launch: &LaunchArguments) -> Option<(Context, u8)> {
        let mut state = lock(&self.state);
        let may_measure = state.is_on && !state.is_capturing();
        if !(may_measure && state.filter.wants(id, launch)) {
            return None;
        }
        drop(state);
        let context = launch.context().ok()?;
        let device = ordinal(context.device_id().ok()?);
        (!lock(&self.state).failed.contains(&device)).then_some((context, device))
    }

    /// Returns whether the launch is still to be measured. During the wait for exclusive access, the
    /// window may have closed, or another thread may have reached the kernel's limit.
    fn claim_launch(&self, id: ContextId, launch: &LaunchArguments) -> bool {
        let mut state = lock(&self.state);
        state.is_on && state.filter.claim(id, launch)
    }

    /// Resumes the GPU's profiler, or starts a new one. A GPU's counters serve one context at a time.
    fn resume(&self, context: Context, device: u8) -> Result<RangeProfiler> {
        let (id, paused) = (context.id()?, lock(&self.state).paused.remove(&device));
        if let Some(mut profiler) = paused.filter(|profiler| profiler.context_id() == id) {
            profiler.resume()?;
            return Ok(profiler);
        }
        let builder = RangeProfiler::builder(context).metrics(&self.metrics);
        let profiler = signals::blocked_during(|| builder.max_ranges(1).start())?;
        let metrics = counters::metrics_of(device, profiler.plan());
        self.connection.send_metadata(Metadata::Metrics(metrics));
        Ok(profiler)
    }

    /// Sends the measurement. The kernel seems to have run once, at the end of its launch call.
    fn send(&self, id: u32, counts: Option<Counts>) {
        // `cuprof record` always asks for the kernel's duration as the first metric.
        let time = counts.as_ref().map(|counts| counts.values[0]);
        let duration = time.filter(|time| time.is_finite()).map(|time| time as u64);
        let start = self.clock.now().saturating_sub(duration.unwrap_or(0));
        let kernel = lock(&self.translator).replays.measured(id, start, duration);
        let measurement =
            counts.map(|counts| Event::new(start, Some(0), id, EventKind::Measurement(counts)));
        let events = measurement.into_iter().chain(kernel).collect();
        self.connection.send(Contents::Events(events));
    }

    /// Returns the value. After an error, which is reported once, the GPU is no longer measured.
    fn ok_or_report<T>(&self, device: u8, result: Result<T>) -> Option<T> {
        if let Err(error) = &result
            && lock(&self.state).failed.insert(device)
        {
            let problem = format!("GPU {device} is not measured from here on: {error}");
            self.connection.send_problem(problem);
        }
        result.ok()
    }
}

impl Measurement {
    /// Returns the counts, or `None` if the launch failed and so ran no kernel.
    fn pause(&mut self, call: &Call) -> Result<Option<Counts>> {
        let profile = match self.profiler.pause() {
            Err(Error::NoRanges) if call.return_code() != Some(0) => return Ok(None),
            profile => profile?,
        };
        ensure!(
            profile.dropped_ranges() == 0,
            "another kernel ran during a measurement"
        );
        let readings = profile.ranges()[0].readings();
        Ok(Some(counters::counts_of(self.device, readings)))
    }
}
