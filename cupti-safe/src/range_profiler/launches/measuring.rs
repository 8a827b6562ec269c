//! Resumes a range profiler as a chosen launch is entered, and pauses it as the launch returns.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::launch::Launch;
use super::limit::Limit;
use crate::callback::{Arguments, Call, LaunchArguments};
use crate::metrics::{Plan, Readings};
use crate::os::signals;
use crate::range_profiler::barrier::{ExclusiveAccess, LaunchBarrier};
use crate::range_profiler::kernel_replay::RangeProfiler;
use crate::{Context, ContextId, DeviceId, Error, Result, ffi};

type IsChosen = dyn Fn(&LaunchArguments) -> bool + Send + Sync;
type BeforeLaunch = dyn Fn(&Launch, &Plan) + Send + Sync;
type AfterLaunch = dyn Fn(&Launch, Result<Readings>) + Send + Sync;

/// The user's code. Only `before_launch` runs while other threads are held back.
pub(super) struct Handlers {
    pub is_chosen: Box<IsChosen>,
    pub before_launch: Box<BeforeLaunch>,
    pub after_launch: Box<AfterLaunch>,
}

impl Default for Handlers {
    fn default() -> Self {
        Self {
            is_chosen: Box::new(|_| true),
            before_launch: Box::new(|_, _| {}),
            after_launch: Box::new(|_, _| {}),
        }
    }
}

pub(super) struct Measuring {
    pub barrier: LaunchBarrier,
    metrics: Vec<String>,
    handlers: Handlers,
    state: Mutex<State>,
    /// Each thread that is running `after_launch` holds a clone of this value.
    deliveries: Arc<()>,
}

struct State {
    is_on: bool,
    limit: Limit,
    /// Each GPU's profiler, between its measurements.
    paused: HashMap<DeviceId, RangeProfiler>,
    /// The GPUs on which a measurement has failed.
    failed: HashSet<DeviceId>,
}

/// A launch that is being measured. It passes from the entry handler to the exit handler.
pub(super) struct Measurement {
    device: DeviceId,
    profiler: RangeProfiler,
    exclusive: ExclusiveAccess,
}

impl Measuring {
    /// Starts the launch barrier. Measuring is switched off at first.
    pub fn new(metrics: Vec<String>, limit: Option<u32>, handlers: Handlers) -> Result<Self> {
        let state = Mutex::new(State {
            is_on: false,
            limit: Limit::new(limit),
            paused: HashMap::new(),
            failed: HashSet::new(),
        });
        let barrier = LaunchBarrier::start()?;
        Ok(Self {
            barrier,
            metrics,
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

    /// Ends the paused profilers, unless measuring is on or a stream is being captured.
    pub fn release_counters_if_off(&self) {
        let mut state = ffi::lock(&self.state);
        let may_release = !state.is_on && !self.barrier.is_capturing();
        let released = may_release.then(|| mem::take(&mut state.paused));
        // Ending a profiler takes CUPTI's locks, which a launch may hold while it waits for the state.
        drop(state);
        drop(released);
    }

    /// Returns whether each measurement has ended within `timeout`, and so has its handler.
    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        let is_delivering = || Arc::strong_count(&self.deliveries) > 1;
        let has_measured = self.barrier.wait_until_idle(timeout);
        while is_delivering() && start.elapsed() < timeout {
            thread::sleep(Duration::from_millis(1));
        }
        has_measured && !is_delivering()
    }

    pub fn take_profilers(&self) -> HashMap<DeviceId, RangeProfiler> {
        mem::take(&mut ffi::lock(&self.state).paused)
    }

    pub fn on_entry(&self, call: &Call) -> Option<Measurement> {
        let (context, device) = self.choose(call)?;
        let launch = launch_of(call, device)?;
        // Other threads' launches and copies now wait until `exclusive` is dropped.
        let exclusive = self.barrier.try_exclusive(&context).ok()??;
        if !self.claim(&launch) {
            return None;
        }
        match self.resume_or_start(context, &launch) {
            Ok(profiler) => {
                (self.handlers.before_launch)(&launch, profiler.plan());
                Some(Measurement {
                    device,
                    profiler,
                    exclusive,
                })
            }
            Err(error) => {
                self.deliver(&launch, Err(error), exclusive);
                None
            }
        }
    }

    pub fn on_exit(&self, call: &Call, measurement: Option<Measurement>) {
        let Some(Measurement {
            device,
            mut profiler,
            exclusive,
        }) = measurement
        else {
            return;
        };
        let readings = pause(&mut profiler, call);
        if matches!(readings, Ok(_) | Err(Error::LaunchFailed)) {
            ffi::lock(&self.state).paused.insert(device, profiler);
            self.release_counters_if_off();
        } else {
            drop(profiler);
        }
        if let Some(launch) = launch_of(call, device) {
            self.deliver(&launch, readings, exclusive);
        }
    }

    /// Returns the context and the GPU of a launch that is to be measured.
    fn choose(&self, call: &Call) -> Option<(Context, DeviceId)> {
        let (id, arguments) = (call.context_id()?, arguments_of(call)?);
        let may_measure = self.wants(&ffi::lock(&self.state), id, &arguments);
        if !may_measure || self.barrier.is_capturing() || !(self.handlers.is_chosen)(&arguments) {
            return None;
        }
        let context = arguments.context().ok()?;
        let device = context.device_id().ok()?;
        (!ffi::lock(&self.state).failed.contains(&device)).then_some((context, device))
    }

    fn wants(&self, state: &State, context: ContextId, arguments: &LaunchArguments) -> bool {
        state.is_on && state.limit.allows(context, arguments)
    }

    /// Returns whether the launch is still to be measured, and counts it if so. During the wait for
    /// exclusive access, the profiler may have been paused, or another thread may have reached the limit.
    fn claim(&self, launch: &Launch) -> bool {
        let mut state = ffi::lock(&self.state);
        let is_wanted = self.wants(&state, launch.context_id, &launch.arguments)
            && !state.failed.contains(&launch.device_id);
        if is_wanted {
            state.limit.count(launch.context_id, &launch.arguments);
        }
        is_wanted
    }

    /// Resumes the GPU's profiler, or starts a new one. A GPU's counters serve one context at a time.
    fn resume_or_start(&self, context: Context, launch: &Launch) -> Result<RangeProfiler> {
        let paused = ffi::lock(&self.state).paused.remove(&launch.device_id);
        if let Some(mut profiler) =
            paused.filter(|profiler| profiler.context_id() == launch.context_id)
        {
            profiler.resume()?;
            return Ok(profiler);
        }
        let builder = RangeProfiler::builder(context).metrics(&self.metrics);
        // CUPTI starts threads here, which must not take the program's signals.
        signals::blocked_during(|| builder.max_ranges(1).start())
    }

    /// Lets the other threads go on, and then runs the handler, which may need a lock of theirs.
    fn deliver(&self, launch: &Launch, readings: Result<Readings>, exclusive: ExclusiveAccess) {
        if !matches!(readings, Ok(_) | Err(Error::LaunchFailed)) {
            ffi::lock(&self.state).failed.insert(launch.device_id);
        }
        let _delivery = self.deliveries.clone();
        drop(exclusive);
        (self.handlers.after_launch)(launch, readings);
    }
}

fn arguments_of<'a>(call: &Call<'a>) -> Option<LaunchArguments<'a>> {
    match call.arguments()? {
        Arguments::Launch(arguments) => Some(arguments),
        _ => None,
    }
}

fn launch_of<'a>(call: &Call<'a>, device_id: DeviceId) -> Option<Launch<'a>> {
    Some(Launch {
        arguments: arguments_of(call)?,
        correlation_id: call.correlation_id(),
        context_id: call.context_id()?,
        device_id,
    })
}

fn pause(profiler: &mut RangeProfiler, call: &Call) -> Result<Readings> {
    match profiler.pause() {
        Err(Error::NoRanges) if call.return_code() != Some(0) => Err(Error::LaunchFailed),
        Ok(profile) if profile.dropped_ranges() > 0 => Err(Error::MeasurementDisturbed),
        profile => Ok(profile?.ranges()[0].readings().clone()),
    }
}
