//! Counters for chosen launches of a program that knows nothing of the profiler.

mod instrument;
mod launch;
mod limit;
mod measuring;
mod turn;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fmt, mem};

pub use launch::{Candidate, Launch, Method};
use measuring::{Handlers, Measuring, Options};

use crate::callback::{Callbacks, LaunchArguments};
use crate::metrics::{Plan, Readings};
use crate::pc_sampling::{self, Samples};
use crate::{Error, Functions, Result, ffi, injection};

/// How long a profiler that finishes waits for the measurements that are under way.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

static RUNNING: Mutex<Vec<Weak<Measuring>>> = Mutex::new(Vec::new());

/// Reads counters for the launches that you choose, in whichever context and on whichever thread
/// the program makes them. It may start in an [injected tool](crate::injection).
///
/// ```no_run
/// use cupti_safe::range_profiler::LaunchProfiler;
///
/// # fn run_the_program() {}
/// let profiler = LaunchProfiler::builder()
///     .metrics(["dram__bytes_read.sum"])
///     .filter(|launch| launch.name().short() == "softmax")
///     .limit(3)
///     .start(|launch, readings| println!("{}: {readings:?}", launch.name()))?;
/// run_the_program();
/// profiler.finish()?;
/// # Ok::<(), cupti_safe::Error>(())
/// ```
///
/// A chosen kernel runs alone, and once for each pass, inside its launch call. Between those launches
/// the program runs as usual, and may launch graphs. A trace's record of a measured kernel has no
/// true times.
///
/// With [`choose`](LaunchProfilerBuilder::choose), the profiler can also take PC samples of a launch,
/// which works for a graph too.
///
/// A launch is not measured, and the handler is not told of it, while any thread captures a graph,
/// or if another thread's launch or copy does not return within 2 s. Do not choose a kernel that
/// waits for another one, as those of NCCL do.
#[must_use = "dropping it stops the profiler"]
pub struct LaunchProfiler {
    measuring: Arc<Measuring>,
    /// This is `None` once the profiler has stopped.
    callbacks: Option<Callbacks>,
}

/// The settings of a [`LaunchProfiler`].
#[must_use = "nothing is measured until `start` is called"]
pub struct LaunchProfilerBuilder {
    options: Options,
    is_paused: bool,
    handlers: Handlers,
}

impl LaunchProfilerBuilder {
    /// Adds metrics, [named](crate::metrics#naming-what-to-measure) in any of several ways. The names
    /// are checked at each GPU's first chosen launch.
    pub fn metrics(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        (self.options.metrics).extend(names.into_iter().map(|name| name.as_ref().to_owned()));
        self
    }

    /// Chooses the launches to measure. `is_chosen` runs at every launch. By default all are chosen.
    pub fn filter(
        self,
        is_chosen: impl Fn(&LaunchArguments) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.choose(move |candidate| is_chosen(&candidate.kernel()?).then_some(Method::Counters))
    }

    /// Does what [`filter`](Self::filter) does, but also says how to measure each launch. With
    /// [`on_samples`](Self::on_samples), `method_for` runs at the launches of graphs too.
    ///
    /// A GPU's counters serve one method at a time, so each change of method takes a moment.
    pub fn choose(
        mut self,
        method_for: impl Fn(&Candidate) -> Option<Method> + Send + Sync + 'static,
    ) -> Self {
        self.handlers.choose = Box::new(method_for);
        self
    }

    /// Gives `handler` the samples of each launch that was chosen for [`Method::PcSampling`], on the
    /// launching thread, before the launch returns. The launch waits for the work of the whole
    /// context, both before and afterwards.
    ///
    /// [`Error::NoPcSamples`] and [`Error::PcSamplesOverflowed`] are about that one launch. Any other
    /// error comes once, and that GPU is not sampled again.
    ///
    /// Such a profiler measures one launch at a time, and passes over those on other GPUs meanwhile.
    /// A trace of kernels cannot start unless the profiler is paused. Under CUPTI 13, a graph that was
    /// instantiated while the profiler was paused has no samples. From 13.2 on, a kernel's first
    /// launch is never replayed.
    pub fn on_samples(
        mut self,
        handler: impl Fn(&Candidate, Result<Samples>) + Send + Sync + 'static,
    ) -> Self {
        self.handlers.after_sampling = Box::new(handler);
        self.options.takes_samples = true;
        self
    }

    /// Makes a running trace hand over its records after each replay. Before CUPTI 13.2, a replayed
    /// kernel's record holds back the others in its buffer until the trace ends. Work that is running
    /// in another context at that moment gets no times, and counts in the trace's loss.
    pub fn flush_trace(mut self) -> Self {
        self.options.flushes_trace = true;
        self
    }

    /// Measures at most so many launches of each kernel. One kernel often serves tiny tensors and
    /// huge ones, so each context and each size of grid and block has a count of its own.
    pub fn limit(mut self, launches: u32) -> Self {
        self.options.limit = Some(launches);
        self
    }

    /// Runs `handler` just before each kernel that is measured, with what will be measured.
    ///
    /// Other threads' launches are held back meanwhile, so `handler` must not wait for a lock that
    /// those threads may hold, such as that of stdout.
    pub fn before_launch(
        mut self,
        handler: impl Fn(&Launch, &Plan) + Send + Sync + 'static,
    ) -> Self {
        self.handlers.before_launch = Box::new(handler);
        self
    }

    /// Measures nothing until [`resume`](LaunchProfiler::resume) is called.
    pub fn paused(mut self) -> Self {
        self.is_paused = true;
        self
    }

    /// Starts the profiler. `handler` gets each chosen launch's readings, on the launching thread,
    /// before the launch returns.
    ///
    /// If the launch itself fails, the handler gets [`Error::LaunchFailed`]. Any other error, such as
    /// a wrong name or a missing permission, comes once, and that GPU is not measured again.
    pub fn start(
        mut self,
        handler: impl Fn(&Launch, Result<Readings>) + Send + Sync + 'static,
    ) -> Result<LaunchProfiler> {
        if self.options.metrics.is_empty() {
            return Err(Error::NothingToObserve);
        }
        self.handlers.after_launch = Box::new(handler);
        let takes_samples = self.options.takes_samples;
        let measuring = Arc::new(Measuring::new(self.options, self.handlers)?);
        let [for_standby, for_entry, for_exit, for_capture] = [(); 4].map(|()| measuring.clone());
        let (mut callbacks, mut launches) = (Callbacks::builder(), Functions::driver_launches());
        if takes_samples {
            pc_sampling::watch_modules()?;
            launches = launches | Functions::named(["cuGraphLaunch"]);
            // A program makes one of these calls before it loads its first function, or as it does.
            let early = Functions::named(["cuMemAlloc", "cuStreamBeginCapture"]) | launches.clone();
            callbacks = callbacks.on_entry(early, move |call| for_standby.stand_by_early(call));
        }
        let callbacks = callbacks
            .on_call(
                launches,
                move |call| for_entry.on_entry(call),
                move |call, measurement| for_exit.on_exit(call, measurement),
            )
            // A profiler that is paused during a capture keeps the counters until the capture ends.
            .on_call(
                Functions::named(["cuStreamEndCapture"]),
                |_| (),
                move |_, ()| for_capture.release_counters_if_off(),
            )
            .start()?;
        measuring.switch(!self.is_paused);

        let mut running = ffi::lock(&RUNNING);
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&measuring));
        let callbacks = Some(callbacks);
        Ok(LaunchProfiler {
            measuring,
            callbacks,
        })
    }
}

impl LaunchProfiler {
    /// Begins to choose what to measure.
    pub fn builder() -> LaunchProfilerBuilder {
        LaunchProfilerBuilder {
            options: Options::default(),
            is_paused: false,
            handlers: Handlers::default(),
        }
    }

    /// Measures no further launch, and gives the GPUs' counters back. A measurement that is under way
    /// goes on to its end.
    pub fn pause(&self) {
        self.measuring.switch(false);
    }

    /// Measures chosen launches again.
    pub fn resume(&self) {
        self.measuring.switch(true);
    }

    /// Waits until no launch is being measured. Returns `false` after `timeout`. A trace can start
    /// once the profiler is paused and idle. One that samples is not idle if it was paused during a
    /// graph's capture, until that capture ends.
    pub fn wait_until_idle(&self, timeout: Duration) -> bool {
        self.measuring.wait_until_idle(timeout)
    }

    /// Gives the counters back, and drops the handlers. If a handler panicked, the error says so.
    ///
    /// A measurement that is under way gets 2 s to end. After that the result is an error, and the
    /// handlers stay for as long as the process does. They stay in an injected tool too, if the
    /// process is ending, since a signal may have stopped the measuring thread.
    pub fn finish(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        let Some(callbacks) = self.callbacks.take() else {
            return Ok(());
        };
        self.pause();
        if injection::is_exiting() {
            return callbacks.keep();
        }
        // A launch that is being measured needs its exit callback.
        if !self.wait_until_idle(FINISH_TIMEOUT) {
            return callbacks.keep().and(Err(Error::CallUnderWay));
        }
        let finished = callbacks.finish();
        // These are left only during a capture, which ending them would spoil.
        mem::forget(self.measuring.take_instruments());
        finished
    }
}

impl Drop for LaunchProfiler {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

impl fmt::Debug for LaunchProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchProfiler").finish_non_exhaustive()
    }
}

impl fmt::Debug for LaunchProfilerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("LaunchProfilerBuilder")
            .field("metrics", &self.options.metrics))
        .finish_non_exhaustive()
    }
}

/// Pauses every [`LaunchProfiler`] of the process.
pub(crate) fn stop_measuring_launches() {
    let running = ffi::lock(&RUNNING).clone();
    for measuring in running.iter().filter_map(Weak::upgrade) {
        measuring.switch(false);
    }
}
