//! `--metrics`: reads counters around the launches that the user chose.
//!
//! CUPTI runs such a kernel alone, and once for each pass, inside its launch call. Between those
//! launches the profiler is paused, and the program is traced as usual.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::{mem, process};

use anyhow::{Result, ensure};
use cupti_safe::callback::{Arguments, Call, Callbacks, LaunchArguments};
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{Context, ContextId, Error, Functions};

use super::chooser::Chooser;
use super::connection::Connection;
use super::gate::{Gate, Pass};
use super::lock;
use super::translator::{Translator, ordinal};
use crate::clock::Clock;
use crate::format::{Contents, Counts, Detail, Event, Metrics, Note};
use crate::link::Measuring;
use crate::os::signals;

/// The runtime's launches come through these as well.
const LAUNCHES: [&str; 4] = [
    "cuLaunchKernel",
    "cuLaunchKernelEx",
    "cuLaunchCooperativeKernel",
    "cuGraphLaunch",
];
const UNLOADS: [&str; 2] = ["cuModuleUnload", "cuLibraryUnload"];
/// Not every CUPTI knows the last three.
const CAPTURES: [&str; 6] = [
    "cuStreamBeginCapture",
    "cuStreamBeginCaptureToGraph",
    "cuStreamEndCapture",
    "cuStreamBeginRecaptureToGraph",
    "cuStreamBeginCaptureToCig",
    "cuStreamEndCaptureToCig",
];
/// `CUDA_ERROR_ILLEGAL_STATE`. An end that fails in any other way still ends its capture.
const NOT_CAPTURING: u32 = 401;

#[derive(Debug)]
pub struct Meter {
    /// A forked child has a copy of the gate, which nobody would open.
    pid: u32,
    metrics: Vec<String>,
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    gate: Gate,
    state: Mutex<State>,
    callbacks: Mutex<Vec<Callbacks>>,
}

#[derive(Debug)]
struct State {
    is_on: bool,
    chooser: Chooser,
    /// Each GPU's, between its measurements.
    paused: HashMap<u8, RangeProfiler>,
    failed: HashSet<u8>,
}

/// A launch that is being measured.
struct Measurement {
    device: u8,
    profiler: RangeProfiler,
}

impl Meter {
    /// It starts switched off. It lives as long as the process, since a launch whose exit it
    /// missed would leave the profiler running.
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
            gate: Gate::default(),
            callbacks: Mutex::default(),
            state: Mutex::new(State {
                is_on: false,
                chooser: Chooser::new(wishes)?,
                paused: HashMap::new(),
                failed: HashSet::new(),
            }),
        }));
        for name in CAPTURES {
            meter.watch_captures(name)?;
        }
        let others = Functions::copies() | Functions::memsets() | Functions::named(UNLOADS);
        let callbacks = Callbacks::builder().on_call(
            Functions::named(LAUNCHES) | others,
            |call| meter.on_entry(call),
            |call, (_pass, measurement)| measurement.map_or((), |it| meter.on_exit(call, it)),
        );
        lock(&meter.callbacks).push(callbacks.start()?);
        Ok(meter)
    }

    fn watch_captures(&'static self, function: &str) -> Result<()> {
        let begins = function.contains("Begin");
        let on_entry = move |_: &Call| begins.then(|| self.gate.begin_capture());
        let on_exit = move |call: &Call, _| match (begins, call.return_code()) {
            (true, Some(0)) | (false, Some(NOT_CAPTURING)) => {}
            _ => {
                self.gate.end_capture();
                self.release_if_off();
            }
        };
        let callbacks =
            Callbacks::builder().on_call(Functions::named([function]), on_entry, on_exit);
        match callbacks.start() {
            Err(Error::UnknownFunction { .. }) => Ok(()),
            started => Ok(lock(&self.callbacks).push(started?)),
        }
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
            lock(&self.callbacks).clear();
        }
    }

    /// Gives those that are under way some time to end, and returns whether they have.
    pub fn await_measurements(&self) -> bool {
        self.gate.await_measurements()
    }

    fn release_if_off(&self) {
        let mut state = lock(&self.state);
        let released =
            (!state.is_on && !self.gate.has_captures()).then(|| mem::take(&mut state.paused));
        // Ending a profiler takes CUPTI's locks, which a launch may hold while it waits for ours.
        drop(state);
        drop(released);
    }

    // ANCHOR: measure
    fn on_entry(&self, call: &Call) -> (Option<Pass<'_>>, Option<Measurement>) {
        let Some(id) = call.context_id().filter(|_| process::id() == self.pid) else {
            return (None, None);
        };
        // A graph has no such arguments, and cannot be measured kernel by kernel.
        if let Some(Arguments::Launch(launch)) = call.arguments()
            && let Some((context, device)) = self.choose(id, &launch)
            && let Some(pass) = self.gate.enter_alone(id, device)
            && self.take_turn(id, &launch)
            && let Some(profiler) = self.or_give_up(device, self.resume(context, device))
        {
            (lock(&self.translator).replays).expect(call.correlation_id().get());
            return (Some(pass), Some(Measurement { device, profiler }));
        }
        (self.gate.enter(id), None)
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

    /// The context and the GPU of a launch that is to be measured.
    fn choose(&self, id: ContextId, launch: &LaunchArguments) -> Option<(Context, u8)> {
        let mut state = lock(&self.state);
        let may_measure = state.is_on && !self.gate.has_captures();
        if !(may_measure && state.chooser.wants(id, launch)) {
            return None;
        }
        drop(state);
        let context = launch.context().ok()?;
        let device = ordinal(context.device_id().ok()?);
        (!lock(&self.state).failed.contains(&device)).then_some((context, device))
    }

    /// During the wait at the gate, the window may have closed, or another thread taken the turn.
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
        let metrics = Metrics::of(device, profiler.plan());
        self.connection.note(Note::Metrics(metrics));
        Ok(profiler)
    }

    /// The kernel seems to have run once, at the end of its launch call.
    fn send(&self, id: u32, counts: Option<Counts>) {
        let time = counts.as_ref().map(|it| it.values[0]); // See `bound::METRICS`.
        let duration = time.filter(|it| it.is_finite()).map(|it| it as u64);
        let start = self.clock.now().saturating_sub(duration.unwrap_or(0));
        let kernel = lock(&self.translator).replays.measured(id, start, duration);
        let measurement = counts.map(|counts| Event {
            start,
            duration: Some(0),
            id,
            detail: Detail::Measurement(counts),
        });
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
        Ok(Some(Counts::of(self.device, readings)))
    }
}
