//! Decides when the process is traced: while `cuprof record` orders it, and the program agrees.

use std::cell::Cell;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{mem, process, thread};

use cupti_safe::activity::TraceGuards;
use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::{Context, Functions};
use nix::unistd::{getpid, gettid};

use crate::api_warm_up::ApiWarmUp;
use crate::callbacks::{self, Observations};
use crate::coexistence::Coexistence;
use crate::connection::Connection;
use crate::kernel_metrics::KernelMetrics;
use crate::lock::lock;
use crate::memory::Allocations;
use crate::os::{autograd, shutdown, signals};
use crate::protocol::{AgentCommand, Config};
use crate::ranges;
use crate::translator::{Translator, usual_functions};
use crate::untraced::UntracedNotes;
use crate::window::Window;
use cuprof_format::{ApiDetail, Metadata};

const TENDING_PERIOD: Duration = Duration::from_millis(100);
const THREAD_START_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Debug)]
struct Recorder {
    /// A forked child has a copy of the recorder, and none of its threads.
    pid: u32,
    config: Config,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    meter: Option<&'static KernelMetrics>,
    coexistence: Coexistence,
    callbacks: Mutex<Vec<Callbacks>>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    is_ordered: bool,
    /// Always, unless it is for `cudaProfilerStart` to say.
    program_agrees: bool,
    has_failed: bool,
    is_leaving: bool,
    window: Option<Window>,
    hooks: ApiWarmUp,
    /// A run with several windows keeps the guards of its traces from one to the next.
    guards: Option<TraceGuards>,
}

pub fn start(
    config: Config,
    connection: Connection,
    order: AgentCommand,
    coexistence: Coexistence,
) {
    ranges::set_up(config.clock);
    ranges::on_cuda_start();
    let connection = Arc::new(connection);
    let observations = Arc::new(Observations {
        allocations: Mutex::new(Allocations::new(config.clock)),
        untraced: UntracedNotes::new(connection.clone()),
        may_have_loops: false.into(),
    });
    let mut translator = Translator::new(config.clock, connection.clone(), observations.clone());
    translator.is_measuring = config.measuring.is_some();
    let translator = Arc::new(Mutex::new(translator));
    let meter = config.measuring.as_ref().and_then(|wishes| {
        let meter =
            KernelMetrics::start(wishes, config.clock, connection.clone(), translator.clone());
        let complain = |error| connection.complain(format!("no kernel is measured: {error}"));
        meter.map_err(complain).ok()
    });
    // It lives as long as the process.
    let recorder: &'static Recorder = Box::leak(Box::new(Recorder {
        state: Mutex::new(State {
            is_ordered: false,
            program_agrees: !config.profiler_api,
            has_failed: false,
            is_leaving: false,
            window: None,
            hooks: ApiWarmUp::default(),
            guards: None,
        }),
        pid: process::id(),
        coexistence,
        callbacks: Mutex::default(),
        translator,
        meter,
        config,
        connection,
    }));

    match callbacks::start(&observations) {
        Ok(callbacks) => lock(&recorder.callbacks).push(callbacks),
        Err(error) => recorder.connection.complain(error),
    }
    if recorder.config.profiler_api
        && let Err(error) = recorder.watch_profiler_calls()
    {
        recorder.connection.complain(error);
    }
    let is_due = order == AgentCommand::Trace && !recorder.config.profiler_api;
    let has_later_windows = !is_due || recorder.config.has_duty;
    if has_later_windows {
        let functions = match recorder.config.api {
            ApiDetail::All => Functions::all(),
            _ => usual_functions(),
        };
        // If this fails, each window still guards itself.
        lock(&recorder.state).guards = TraceGuards::start(functions).ok();
        if recorder.config.api == ApiDetail::Launch {
            lock(&recorder.state).hooks.prime();
        }
    } else {
        // `cuprof pause`, or a profiler of the program's, can stop the one window at any time.
        lock(&recorder.state).guards = Some(TraceGuards::for_graph_launches());
    }
    // The program's first kernel may follow at once.
    recorder.obey(order);
    let thread = thread::Builder::new().name("cuprof".into());
    let (has_started, start) = mpsc::sync_channel(1);
    let run = move || {
        let _ = has_started.send(());
        recorder.follow_orders();
    };
    match thread.spawn(run) {
        Ok(_) => {
            // A thread needs the loader's lock to start, and the program may hold that lock
            // when it next waits for the agent.
            let _ = start.recv_timeout(THREAD_START_TIMEOUT);
            shutdown::arrange(&recorder.connection);
            autograd::watch();
            let is_subscribed = !lock(&recorder.callbacks).is_empty();
            recorder.coexistence.watch(is_subscribed);
            if meter.is_some() && gettid() == getpid() {
                AT_EXIT.with(|at_exit| at_exit.0.set(Some(recorder)));
            }
        }
        Err(error) => {
            let problem = format!("cannot start a thread: {error}");
            recorder.connection.complain(problem);
            recorder.leave();
        }
    }
}

/// Stops the measuring as the main thread calls `exit`, which destroys that thread's locals before
/// all else. The libraries that read counters are destroyed before the agent's exit handler runs.
struct StopMeasuring(Cell<Option<&'static Recorder>>);

thread_local!(static AT_EXIT: StopMeasuring = const { StopMeasuring(Cell::new(None)) });

impl Drop for StopMeasuring {
    fn drop(&mut self) {
        let recorder = self
            .0
            .get()
            .filter(|recorder| recorder.pid == process::id());
        if let Some(meter) = recorder.and_then(|recorder| recorder.meter) {
            meter.switch_off();
        }
    }
}

impl Recorder {
    fn follow_orders(&self) {
        loop {
            match self.connection.next_order(TENDING_PERIOD) {
                Ok(Some(order)) => self.obey(order),
                Ok(None) => self.change(|state| state.window.iter().for_each(Window::tend)),
                Err(_) => break,
            }
            if shutdown::exec::is_pending() {
                self.flush_for_exec();
            }
        }
        self.leave();
    }

    fn obey(&self, order: AgentCommand) {
        self.change(|state| state.is_ordered = order == AgentCommand::Trace);
    }

    /// Sends what would be the process's last records if `exec` succeeds, and leaves the window open.
    fn flush_for_exec(&self) {
        let window_end = lock(&self.state).window.as_mut().map(Window::flush);
        self.report_other_profilers();
        self.connection.note(Metadata::Exec { window_end });
        shutdown::exec::proceed(|| self.connection.note(Metadata::ExecFailed));
    }

    fn report_other_profilers(&self) {
        for problem in self.coexistence.take_problems() {
            self.connection.complain(problem);
        }
    }

    fn leave(&self) {
        self.change(|state| {
            (state.is_ordered, state.is_leaving) = (false, true);
            state.hooks.end_primer();
        });
        if !shutdown::are_due() {
            self.release_cupti();
        }
        self.report_other_profilers();
        self.connection.close();
        shutdown::said();
    }

    /// Gives up the subscription and the counters, for a program that runs on.
    fn release_cupti(&self) {
        lock(&self.state).guards = None;
        let callbacks = mem::take(&mut *lock(&self.callbacks));
        drop(callbacks);
        if let Some(meter) = self.meter {
            meter.stop();
        }
    }

    /// The runtime's `cudaProfilerStart` and `cudaProfilerStop` call these.
    fn watch_profiler_calls(&'static self) -> cupti_safe::Result<()> {
        let on_exit = |call: &Call, ()| {
            if process::id() != self.pid {
                return;
            }
            let agrees = call.name() == "cuProfilerStart";
            if !agrees && lock(&self.state).window.is_some() {
                // Work that is still running would have no times.
                let _ = Context::synchronize_current();
            }
            signals::blocked_during(|| self.change(|state| state.program_agrees = agrees));
        };
        let functions = Functions::named(["cuProfilerStart", "cuProfilerStop"]);
        let callbacks = Callbacks::builder().on_call(functions, |_| {}, on_exit);
        lock(&self.callbacks).push(callbacks.start()?);
        Ok(())
    }

    /// Then opens or closes the window to match.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if let Err(error) = self.settle(&mut state) {
            state.has_failed = true;
            self.connection.complain(error);
        }
        if state.window.is_none() {
            ranges::skip_to_next_window();
        }
    }

    fn settle(&self, state: &mut State) -> anyhow::Result<()> {
        let is_too_early = state.hooks.tend_primer() && self.config.has_duty;
        let is_wanted = state.is_ordered && state.program_agrees && !state.has_failed;
        if let Some(window) = state.window.take_if(|it| !is_wanted || it.has_ended()) {
            state.window = self.close(window, state)?;
        }
        if state.window.is_none() && is_wanted && !is_too_early {
            state.window = Some(self.open(&mut state.hooks)?);
        }
        Ok(())
    }

    fn open(&self, hooks: &mut ApiWarmUp) -> anyhow::Result<Window> {
        let (connection, translator) = (self.connection.clone(), self.translator.clone());
        Window::open(&self.config, connection, translator, self.meter, hooks)
    }

    /// Gives the window back if it still waits for its work.
    fn close(&self, mut window: Window, state: &mut State) -> anyhow::Result<Option<Window>> {
        if let Some(meter) = self.meter {
            meter.switch_off();
            // A process that ends has no time, and its signal may have stopped the measuring thread.
            if !state.is_leaving {
                meter.await_measurements();
            }
        }
        // A program that stops the profiler, or ends, is waiting for us.
        let has_time = state.program_agrees && !state.is_leaving;
        if has_time && !window.wind_down()? {
            return Ok(Some(window));
        }
        window.close().map(|()| None)
    }
}
