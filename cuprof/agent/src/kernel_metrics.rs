//! `--metrics`: reads counters around the launches that the user chose.
//!
//! CUPTI runs such a kernel alone, and once for each pass, inside its launch call. Between those
//! launches the profiler is paused, and the program is traced as usual.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{mem, process};

use anyhow::{Result, ensure};
use cupti_safe::callback::{Arguments, Call, Callbacks, LaunchArguments};
use cupti_safe::range_profiler::{ExclusiveAccess, LaunchBarrier, RangeProfiler};
use cupti_safe::{Context, ContextId, Error, Functions};

use crate::clock::Clock;
use crate::connection::Connection;
use crate::counters;
use crate::kernel_filter::KernelFilter;
use crate::lock::lock;
use crate::os::signals;
use crate::protocol::Measuring;
use crate::translator::{Translator, ordinal};
use cuprof_format::{Contents, Counts, Event, EventKind, Metadata};

/// The runtime's launches come through these as well.
const LAUNCHES: [&str; 3] = [
    "cuLaunchKernel",
    "cuLaunchKernelEx",
    "cuLaunchCooperativeKernel",
];
/// How long the edge of a window waits for the measurements that are under way.
const MEASUREMENT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct KernelMetrics {
    /// A forked child measures nothing, and may have a copy of a lock that is held.
    pid: u32,
    metrics: Vec<String>,
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    state: Mutex<State>,
    callbacks: Mutex<Option<Callbacks>>,
}

#[derive(Debug)]
struct State {
    is_on: bool,
    /// `None` once the meter has stopped for good.
    barrier: Option<LaunchBarrier>,
    chooser: KernelFilter,
    /// Each GPU's, between its measurements.
    paused: HashMap<u8, RangeProfiler>,
    failed: HashSet<u8>,
}

/// A launch that is being measured.
struct Measurement {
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
    /// The meter starts switched off.
    pub fn start(
        wishes: &Measuring,
        clock: Clock,
        connection: Arc<Connection>,
        translator: Arc<Mutex<Translator>>,
    ) -> Result<&'static Self> {
        let meter: &'static Self = Box::leak(Box::new(Self {
            pid: process::id(),
            metrics: wishes.metrics.clone(),
            clock,
            connection,
            translator,
            callbacks: Mutex::default(),
            state: Mutex::new(State {
                is_on: false,
                barrier: Some(LaunchBarrier::start()?),
                chooser: KernelFilter::new(wishes)?,
                paused: HashMap::new(),
                failed: HashSet::new(),
            }),
        }));
        let callbacks = Callbacks::builder()
            .on_call(
                Functions::named(LAUNCHES),
                |call| meter.on_entry(call),
                |call, measurement| {
                    if let Some(measurement) = measurement {
                        meter.on_exit(call, measurement);
                    }
                },
            )
            .on_call(
                Functions::named(["cuStreamEndCapture"]),
                |_| {},
                |_, ()| meter.release_if_off(),
            );
        *lock(&meter.callbacks) = Some(callbacks.start()?);
        Ok(meter)
    }

    /// A trace cannot start while a kernel is measured, so this takes the starting of one.
    pub fn switch_on_after<T>(&self, start_trace: impl FnOnce() -> Result<T>) -> Result<T> {
        self.await_measurements();
        start_trace().inspect(|_| lock(&self.state).is_on = true)
    }

    /// A launch that is under way may never return, so it is left to give its counters back itself.
    pub fn switch_off(&self) {
        lock(&self.state).is_on = false;
        self.release_if_off();
    }

    /// Ends the measuring for good, and gives up the callbacks unless a launch still needs its exit.
    pub fn stop(&self) {
        self.switch_off();
        if self.await_measurements() {
            let (callbacks, barrier) = (
                lock(&self.callbacks).take(),
                lock(&self.state).barrier.take(),
            );
            drop((callbacks, barrier));
        }
    }

    /// Gives the measurements that are under way some time to end, and returns whether they have.
    pub fn await_measurements(&self) -> bool {
        let barrier = lock(&self.state).barrier.clone();
        barrier.is_none_or(|barrier| barrier.wait_until_idle(MEASUREMENT_TIMEOUT))
    }

    fn release_if_off(&self) {
        let mut state = lock(&self.state);
        let released =
            (!state.is_on && !state.is_capturing()).then(|| mem::take(&mut state.paused));
        // Ending a profiler takes CUPTI's locks, which a launch may hold while it waits for ours.
        drop(state);
        drop(released);
    }

    // ANCHOR: measure
    fn on_entry(&self, call: &Call) -> Option<Measurement> {
        let id = call.context_id().filter(|_| process::id() == self.pid)?;
        let Arguments::Launch(launch) = call.arguments()? else {
            return None;
        };
        let (context, device) = self.choose(id, &launch)?;
        let exclusive = self.try_exclusive(&context)?;
        if !self.take_turn(id, &launch) {
            return None;
        }
        let profiler = self.or_give_up(device, self.resume(context, device))?;
        (lock(&self.translator).replays).expect(call.correlation_id().get());
        Some(Measurement {
            device,
            profiler,
            _exclusive: exclusive,
        })
    }

    fn on_exit(&self, call: &Call, mut measurement: Measurement) {
        let counts = self.or_give_up(measurement.device, measurement.pause(call));
        if counts.is_some() {
            (lock(&self.state).paused).insert(measurement.device, measurement.profiler);
            self.release_if_off();
        }
        self.send(call.correlation_id().get(), counts.flatten());
    }
    // ANCHOR_END: measure

    fn try_exclusive(&self, context: &Context) -> Option<ExclusiveAccess> {
        let barrier = lock(&self.state).barrier.clone()?;
        barrier.try_exclusive(context).ok()?
    }

    /// The context and the GPU of a launch that is to be measured.
    fn choose(&self, id: ContextId, launch: &LaunchArguments) -> Option<(Context, u8)> {
        let mut state = lock(&self.state);
        let may_measure = state.is_on && !state.is_capturing();
        if !(may_measure && state.chooser.wants(id, launch)) {
            return None;
        }
        drop(state);
        let context = launch.context().ok()?;
        let device = ordinal(context.device_id().ok()?);
        (!lock(&self.state).failed.contains(&device)).then_some((context, device))
    }

    /// During the wait for exclusive access, the window may have closed, or another thread taken the turn.
    fn take_turn(&self, id: ContextId, launch: &LaunchArguments) -> bool {
        let mut state = lock(&self.state);
        state.is_on && state.chooser.takes(id, launch)
    }

    /// A GPU's counters serve one context at a time.
    fn resume(&self, context: Context, device: u8) -> Result<RangeProfiler> {
        let (id, paused) = (context.id()?, lock(&self.state).paused.remove(&device));
        if let Some(mut profiler) = paused.filter(|it| it.context_id() == id) {
            profiler.resume()?;
            return Ok(profiler);
        }
        let builder = RangeProfiler::builder(context).metrics(&self.metrics);
        let profiler = signals::blocked_during(|| builder.max_ranges(1).start())?;
        let metrics = counters::metrics_of(device, profiler.plan());
        self.connection.note(Metadata::Metrics(metrics));
        Ok(profiler)
    }

    /// The kernel seems to have run once, at the end of its launch call.
    fn send(&self, id: u32, counts: Option<Counts>) {
        let time = counts.as_ref().map(|it| it.values[0]); // See `bound::METRICS`.
        let duration = time.filter(|it| it.is_finite()).map(|it| it as u64);
        let start = self.clock.now().saturating_sub(duration.unwrap_or(0));
        let kernel = lock(&self.translator).replays.measured(id, start, duration);
        let measurement =
            counts.map(|counts| Event::new(start, Some(0), id, EventKind::Measurement(counts)));
        let events = measurement.into_iter().chain(kernel).collect();
        self.connection.send(Contents::Events(events));
    }

    fn or_give_up<T>(&self, device: u8, result: Result<T>) -> Option<T> {
        if let Err(error) = &result
            && lock(&self.state).failed.insert(device)
        {
            let problem = format!("GPU {device} is not measured from here on: {error}");
            self.connection.complain(problem);
        }
        result.ok()
    }
}

impl Measurement {
    /// `None` if the launch failed, and so ran no kernel.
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
