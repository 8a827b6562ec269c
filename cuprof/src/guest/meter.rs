//! `--metrics`: reads counters around the launches that the user chose.
//!
//! CUPTI runs such a kernel alone, and once for each pass, inside its launch call. Between those
//! launches the profiler is paused, and the program is traced as usual.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, ensure};
use cupti_safe::callback::{Arguments, Call, Callbacks, LaunchArguments};
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{ContextId, Error, Functions};

use super::chooser::Chooser;
use super::connection::Connection;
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
const CAPTURES: [&str; 3] = [
    "cuStreamBeginCapture",
    "cuStreamBeginCaptureToGraph",
    "cuStreamEndCapture",
];

#[derive(Debug)]
pub struct Meter {
    metrics: Vec<String>,
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    chooser: Mutex<Chooser>,
    is_on: AtomicBool,
    /// How many streams are being captured into graphs. Waiting for the GPU would spoil those.
    captures: AtomicU32,
    gpus: Mutex<Gpus>,
}

#[derive(Debug, Default)]
struct Gpus {
    by_device: BTreeMap<u8, &'static Mutex<Gpu>>,
    by_context: HashMap<ContextId, &'static Mutex<Gpu>>,
}

/// Each launch holds its GPU's lock from entry to exit, so that no other gets into a measurement.
/// With one lock for all GPUs, a collective could wait for a launch that waits for the lock.
#[derive(Debug, Default)]
struct Gpu {
    device: u8,
    /// The counters serve one context at a time.
    profiler: Option<RangeProfiler>,
    has_failed: bool,
}

/// A launch that is under way.
struct Turn {
    gpu: MutexGuard<'static, Gpu>,
    is_measured: bool,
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
            metrics: wishes.metrics.clone(),
            clock,
            connection,
            translator,
            chooser: Mutex::new(Chooser::new(wishes)?),
            is_on: AtomicBool::new(false),
            captures: AtomicU32::new(0),
            gpus: Mutex::default(),
        }));
        let callbacks = Callbacks::builder()
            .on_call(
                Functions::named(LAUNCHES),
                |call| meter.on_entry(call),
                |call, turn| turn.map_or((), |turn| meter.on_exit(call, turn)),
            )
            .on_call(
                Functions::named(CAPTURES),
                |_| {},
                |call, ()| meter.count_captures(call),
            );
        mem::forget(callbacks.start()?);
        Ok(meter)
    }

    pub fn switch_on(&self) {
        self.is_on.store(true, SeqCst);
    }

    /// Gives the counters back. A launch that is under way may never return, so it is left to
    /// do that itself.
    pub fn switch_off(&self) {
        self.is_on.store(false, SeqCst);
        let gpus = lock(&self.gpus).by_device.clone();
        for mut gpu in gpus.values().filter_map(|gpu| gpu.try_lock().ok()) {
            gpu.profiler = None;
        }
    }

    // ANCHOR: measure
    fn on_entry(&self, call: &Call) -> Option<Turn> {
        let launch = match call.arguments() {
            Some(Arguments::Launch(launch)) => Some(launch),
            _ => None, // A graph cannot be measured kernel by kernel.
        };
        let mut gpu = lock(self.gpu_of(call.context_id()?, launch)?);
        let may_measure = self.is_on.load(SeqCst) && self.captures.load(SeqCst) == 0;
        let mut is_measured = false;
        if let Some(launch) = launch.filter(|_| may_measure && !gpu.has_failed)
            && lock(&self.chooser).wants(gpu.device, &launch)
        {
            let resumed = self.resume(&mut gpu, call, launch);
            is_measured = self.or_give_up(resumed, &mut gpu).is_some();
        }
        if is_measured {
            (lock(&self.translator).replays).expect(call.correlation_id().get());
        }
        Some(Turn { gpu, is_measured })
    }

    fn on_exit(
        &self,
        call: &Call,
        Turn {
            mut gpu,
            is_measured,
        }: Turn,
    ) {
        if is_measured {
            let counts = self.or_give_up(gpu.pause(), &mut gpu).flatten();
            self.send(call.correlation_id().get(), counts);
        }
        if !self.is_on.load(SeqCst) {
            gpu.profiler = None;
        }
    }
    // ANCHOR_END: measure

    /// `None` if it has no counters that a launch could disturb.
    fn gpu_of(
        &self,
        context: ContextId,
        launch: Option<LaunchArguments>,
    ) -> Option<&'static Mutex<Gpu>> {
        if let Some(&known) = lock(&self.gpus).by_context.get(&context) {
            return Some(known);
        }
        let device = ordinal(launch?.context().ok()?.device_id().ok()?);
        let mut gpus = lock(&self.gpus);
        let gpu = *gpus.by_device.entry(device).or_insert_with(|| {
            let gpu = Gpu {
                device,
                ..Gpu::default()
            };
            Box::leak(Box::new(Mutex::new(gpu)))
        });
        gpus.by_context.insert(context, gpu);
        Some(gpu)
    }

    fn resume(&self, gpu: &mut Gpu, call: &Call, launch: LaunchArguments) -> Result<()> {
        if let Some(profiler) = &mut gpu.profiler
            && Some(profiler.context_id()) == call.context_id()
        {
            return Ok(profiler.resume()?);
        }
        gpu.profiler = None;
        let builder = RangeProfiler::builder(launch.context()?).metrics(&self.metrics);
        let profiler = signals::blocked_during(|| builder.max_ranges(1).start())?;
        let metrics = Metrics::of(gpu.device, profiler.plan());
        self.connection.note(Note::Metrics(metrics));
        gpu.profiler = Some(profiler);
        Ok(())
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

    fn or_give_up<T>(&self, result: Result<T>, gpu: &mut Gpu) -> Option<T> {
        if let Err(error) = &result {
            (gpu.profiler, gpu.has_failed) = (None, true);
            let problem = format!("GPU {} is not measured from here on: {error}", gpu.device);
            self.connection.complain(problem);
        }
        result.ok()
    }

    fn count_captures(&self, call: &Call) {
        // An end that fails still ends a capture, if there is one.
        let change = |count: u32| match (call.name(), call.return_code()) {
            ("cuStreamEndCapture", _) => count.checked_sub(1),
            (_, code) => (code == Some(0)).then_some(count + 1),
        };
        let _ = self.captures.fetch_update(SeqCst, SeqCst, change);
    }
}

impl Gpu {
    /// `None` if the launch failed, and so ran no kernel.
    fn pause(&mut self) -> Result<Option<Counts>> {
        let profile = match self.profiler.as_mut().map(RangeProfiler::pause) {
            None | Some(Err(Error::NoRanges)) => return Ok(None),
            Some(profile) => profile?,
        };
        ensure!(
            profile.dropped_ranges() == 0,
            "another kernel ran during a measurement"
        );
        let readings = profile.ranges()[0].readings();
        Ok(Some(Counts::of(self.device, readings)))
    }
}
