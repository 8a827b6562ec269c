//! Resumes a profiler or a sampler as a chosen launch is entered, and pauses it as the launch returns.

use std::collections::{HashMap, HashSet};
use std::mem::Discriminant;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::instrument::{Instrument, Outcome};
use super::launch::{Candidate, Launch, Method};
use super::limit::Limit;
use super::turn::{Turn, Turns};
use crate::activity::flush::{self, Flush};
use crate::callback::Call;
use crate::faults::Fault;
use crate::metrics::{Plan, Readings};
use crate::os::signals;
use crate::pc_sampling::Samples;
use crate::range_profiler::barrier::{ExclusiveAccess, LaunchBarrier};
use crate::{Context, ContextId, DeviceId, Result, ffi};

type Choose = dyn Fn(&Candidate) -> Option<Method> + Send + Sync;
type BeforeLaunch = dyn Fn(&Launch, &Plan) + Send + Sync;
type AfterLaunch = dyn Fn(&Launch, Result<Readings>) + Send + Sync;
type AfterSampling = dyn Fn(&Candidate, Result<Samples>) + Send + Sync;

/// The user's code. Only `before_launch` runs while other threads are held back.
pub(super) struct Handlers {
    pub choose: Box<Choose>,
    pub before_launch: Box<BeforeLaunch>,
    pub after_launch: Box<AfterLaunch>,
    pub after_sampling: Box<AfterSampling>,
}

impl Default for Handlers {
    fn default() -> Self {
        Self {
            choose: Box::new(|_| Some(Method::Counters)),
            before_launch: Box::new(|_, _| {}),
            after_launch: Box::new(|_, _| {}),
            after_sampling: Box::new(|_, _| {}),
        }
    }
}

#[derive(Default)]
pub(super) struct Options {
    pub metrics: Vec<String>,
    pub limit: Option<u32>,
    pub takes_samples: bool,
    pub flushes_trace: bool,
}

pub(super) struct Measuring {
    pub barrier: LaunchBarrier,
    options: Options,
    turns: Turns,
    handlers: Handlers,
    state: Mutex<State>,
    /// Each thread that is handing over a result holds a clone of this value.
    deliveries: Arc<()>,
}

struct State {
    is_on: bool,
    /// The context in which a sampler was last put on standby, since measuring was switched on.
    standby: Option<(ContextId, Context)>,
    limit: Limit,
    /// The functions that have been launched, if their first launches cannot be replayed.
    launched: Option<HashSet<usize>>,
    /// Each GPU's instrument, between its measurements.
    paused: HashMap<DeviceId, Instrument>,
    /// Planning takes long, so each GPU's plan outlives its profiler.
    plans: HashMap<DeviceId, Plan>,
    /// The GPUs on which a method has failed.
    failed: HashSet<(DeviceId, Discriminant<Method>)>,
}

/// How a launch is to be measured, and on which GPU.
#[derive(Clone, Copy)]
struct Choice {
    device: DeviceId,
    method: Method,
}

impl Choice {
    fn key(self) -> (DeviceId, Discriminant<Method>) {
        (self.device, mem::discriminant(&self.method))
    }
}

/// Other threads' launches and copies wait while a value of this type lives.
struct Hold {
    _turn: Turn,
    _exclusive: ExclusiveAccess,
}

/// A launch that is being measured. It passes from the entry handler to the exit handler.
pub(super) struct Measurement {
    choice: Choice,
    context: Context,
    instrument: Instrument,
    hold: Hold,
}

impl Measuring {
    /// Starts the launch barrier. Measuring is switched off at first.
    pub fn new(options: Options, handlers: Handlers) -> Result<Self> {
        let state = Mutex::new(State {
            is_on: false,
            standby: None,
            launched: (options.takes_samples && Fault::ReplayHidesSamples.is_present())
                .then(HashSet::new),
            limit: Limit::new(options.limit),
            paused: HashMap::new(),
            plans: HashMap::new(),
            failed: HashSet::new(),
        });
        let barrier = LaunchBarrier::start()?;
        Ok(Self {
            barrier,
            turns: Turns::new(options.takes_samples),
            options,
            handlers,
            state,
            deliveries: Arc::default(),
        })
    }

    /// Switches measuring on or off. A launch that is under way may never return, so it is left to
    /// release its counters itself.
    pub fn switch(&self, is_on: bool) {
        ffi::lock(&self.state).is_on = is_on;
        self.release_counters_if_off();
    }

    /// Ends the paused instruments, unless measuring is on or a stream is being captured. If another
    /// thread has the turn, that thread does this afterwards.
    pub fn release_counters_if_off(&self) {
        let mut state = ffi::lock(&self.state);
        if !state.is_on
            && !self.barrier.is_capturing()
            && let Some(_turn) = self.turns.try_take()
        {
            let released = (mem::take(&mut state.paused), state.standby.take());
            // Ending a profiler takes CUPTI's locks, which a launch may hold while it waits for the state.
            drop(state);
            drop(released);
        }
    }

    /// Returns whether each measurement has ended within `timeout`, and so has its handler.
    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        let is_delivering = || Arc::strong_count(&self.deliveries) > 1;
        let has_measured = self.barrier.wait_until_idle(timeout);
        while is_delivering() && start.elapsed() < timeout {
            thread::sleep(Duration::from_millis(1));
        }
        let state = ffi::lock(&self.state);
        let has_sampler_left =
            self.options.takes_samples && !state.is_on && !state.paused.is_empty();
        has_measured && !is_delivering() && !has_sampler_left && !self.turns.is_taken()
    }

    pub fn take_instruments(&self) -> HashMap<DeviceId, Instrument> {
        mem::take(&mut ffi::lock(&self.state).paused)
    }

    /// Puts a sampler on standby in the context of `call`, unless a live context has one.
    pub fn stand_by_early(&self, call: &Call) {
        let standby = match &*ffi::lock(&self.state) {
            State { is_on: false, .. } => return,
            State { standby, .. } => standby.clone(),
        };
        let has_one = standby
            .is_some_and(|(id, context)| call.context_id() == Some(id) || context.id().is_ok());
        if !has_one
            && !self.barrier.is_capturing()
            && let Ok(context) = call.context()
            && let Some(hold) = self.try_hold(&context)
        {
            self.stand_by(&context);
            self.let_go(hold);
        }
    }

    /// Replaces any instrument with a sampler on standby, if this profiler samples. If that fails, so
    /// does a later sampler, which reports the error.
    fn stand_by(&self, context: &Context) {
        if self.options.takes_samples
            && let (Ok(id), Ok(device)) = (context.id(), context.device_id())
        {
            drop(self.take_instruments());
            let sampler = Instrument::standby(context).ok();
            let mut state = ffi::lock(&self.state);
            state
                .paused
                .extend(sampler.map(|sampler| (device, sampler)));
            let earlier = state.standby.replace((id, context.clone()));
            // Dropping a context can end a subscription, which takes CUPTI's locks.
            drop(state);
            drop(earlier);
        }
    }

    fn try_hold(&self, context: &Context) -> Option<Hold> {
        let _exclusive = self.barrier.try_exclusive(context).ok()??;
        let _turn = self.turns.try_take()?;
        Some(Hold { _turn, _exclusive })
    }

    /// Measuring may have been switched off while `hold` lasted.
    fn let_go(&self, hold: Hold) {
        drop(hold);
        self.release_counters_if_off();
    }

    pub fn on_entry(&self, call: &Call) -> Option<Measurement> {
        let candidate = Candidate::of(call)?;
        let (context, choice) = self.choose(call, &candidate)?;
        let hold = self.try_hold(&context)?;
        if !self.claim(&candidate, choice) {
            self.let_go(hold);
            return None;
        }
        match self.resume_or_start(&context, &candidate, choice) {
            Ok(instrument) => {
                if let Some((launch, plan)) = candidate.on(choice.device).zip(instrument.plan()) {
                    (self.handlers.before_launch)(&launch, plan);
                }
                Some(Measurement {
                    choice,
                    context,
                    instrument,
                    hold,
                })
            }
            Err(error) => {
                self.stand_by(&context);
                let outcome = Outcome::failure(choice.method, error);
                self.deliver(&candidate, choice, outcome, hold);
                None
            }
        }
    }

    pub fn on_exit(&self, call: &Call, measurement: Option<Measurement>) {
        let Some(Measurement {
            choice,
            context,
            mut instrument,
            hold,
        }) = measurement
        else {
            return;
        };
        let (outcome, options) = (instrument.pause(call), &self.options);
        if options.flushes_trace
            && choice.method == Method::Counters
            && Fault::ReplayHoldsBuffer.is_present()
        {
            // The context is idle, so no other record of it is unfinished.
            let _ = signals::blocked_during(|| flush::now(Flush::Everything));
        }
        let may_stay = !options.takes_samples || instrument.can_stand_by();
        if may_stay && outcome.leaves_instrument_usable() {
            (ffi::lock(&self.state).paused).insert(choice.device, instrument);
        } else {
            drop(instrument);
            self.stand_by(&context);
        }
        if let Some(candidate) = Candidate::of(call) {
            self.deliver(&candidate, choice, outcome, hold);
        }
    }

    fn choose(&self, call: &Call, candidate: &Candidate) -> Option<(Context, Choice)> {
        let mut state = ffi::lock(&self.state);
        let (may_measure, may_replay) = (state.allows(candidate), state.note_launch(candidate));
        drop(state);
        if !may_measure || self.barrier.is_capturing() {
            return None;
        }
        let method = (self.handlers.choose)(candidate)?;
        let is_possible = match method {
            Method::Counters => may_replay,
            Method::PcSampling { .. } => self.options.takes_samples,
        };
        if !is_possible {
            return None;
        }
        let context = call.context().ok()?;
        let device = context.device_id().ok()?;
        let choice = Choice { device, method };
        (!ffi::lock(&self.state).failed.contains(&choice.key())).then_some((context, choice))
    }

    /// Returns whether the launch is still to be measured, and counts it if so. During the wait for
    /// exclusive access, the profiler may have been paused, or another thread may have reached the limit.
    fn claim(&self, candidate: &Candidate, choice: Choice) -> bool {
        let mut state = ffi::lock(&self.state);
        let is_wanted = state.allows(candidate) && !state.failed.contains(&choice.key());
        if is_wanted {
            state.limit.count(candidate);
        }
        is_wanted
    }

    /// Resumes the GPU's instrument, or starts a new one. A GPU's counters serve one context and one
    /// method at a time.
    fn resume_or_start(
        &self,
        context: &Context,
        candidate: &Candidate,
        Choice { device, method }: Choice,
    ) -> Result<Instrument> {
        if method != Method::Counters {
            // A sampler would also see the kernels that are still running.
            context.synchronize()?;
        }
        let paused = ffi::lock(&self.state).paused.remove(&device);
        if self.options.takes_samples {
            drop(self.take_instruments());
        }
        let is_graph = candidate.kernel().is_none();
        let serves = |paused: &Instrument| {
            paused.serves(candidate.context_id, method) && (is_graph || method == Method::Counters)
        };
        if let Some(mut instrument) = paused.filter(serves) {
            instrument.resume()?;
            return Ok(instrument);
        }
        let instrument = match method {
            Method::Counters => {
                let plan = ffi::lock(&self.state).plans.get(&device).cloned();
                Instrument::profiler(context, &self.options.metrics, plan)?
            }
            Method::PcSampling { period_cycles } => {
                Instrument::sampler(context, period_cycles, is_graph)?
            }
        };
        if let Some(plan) = instrument.plan() {
            ffi::lock(&self.state).plans.insert(device, plan.clone());
        }
        Ok(instrument)
    }

    /// Lets the other threads go on, and then runs the handler, which may need a lock of theirs.
    fn deliver(&self, candidate: &Candidate, choice: Choice, outcome: Outcome, hold: Hold) {
        if outcome.rules_out_method() {
            ffi::lock(&self.state).failed.insert(choice.key());
        }
        let _delivery = self.deliveries.clone();
        self.let_go(hold);
        match (outcome, candidate.on(choice.device)) {
            (Outcome::Samples(samples), _) => (self.handlers.after_sampling)(candidate, samples),
            (Outcome::Readings(readings), Some(launch)) => {
                (self.handlers.after_launch)(&launch, readings);
            }
            (Outcome::Readings(_), None) => {}
        }
    }
}

impl State {
    /// Notes that a kernel or a graph is launched, and returns whether this launch can be replayed.
    fn note_launch(&mut self, candidate: &Candidate) -> bool {
        let Some(kernel) = candidate.kernel() else {
            return false;
        };
        let launched = self.launched.as_mut();
        launched.is_none_or(|launched| !launched.insert(kernel.function_address()))
    }

    fn allows(&self, candidate: &Candidate) -> bool {
        self.is_on && self.limit.allows(candidate)
    }
}
