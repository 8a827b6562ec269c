//! Decides when the process is traced: while both `cuprof record` and the program want that.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{io, thread};

use cuprof_format::{ApiDetail, Metadata};
use cupti_safe::activity::TraceGuards;
use cupti_safe::callback::Callbacks;
use cupti_safe::{Context, Functions};

use crate::api_warm_up::ApiWarmUp;
use crate::coexistence::Coexistence;
use crate::connection::Connection;
use crate::kernel_metrics::KernelMetrics;
use crate::lock::lock;
use crate::observations::Observations;
use crate::os::{interpose, shutdown, signals};
use crate::protocol::{AgentCommand, Config};
use crate::translator::Translator;
use crate::window::Window;
use crate::{api_hook, api_roles, ranges};

/// The agent's thread sends what is queued whenever no command has come for this long.
const SEND_PERIOD: Duration = Duration::from_millis(100);
const THREAD_START_TIMEOUT: Duration = Duration::from_millis(100);

const NVTX_INTERRUPTED: &str = "some NVTX ranges and marks are missing, since a thread was interrupted \
    inside an NVTX call\nHave the program's signal handler set a flag, and exit outside the handler.";

#[derive(Debug)]
struct Recorder {
    config: Config,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    metrics: Option<KernelMetrics>,
    observations: Arc<Observations>,
    coexistence: Coexistence,
    api_hook: Mutex<Option<Callbacks>>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Whether the latest command was to trace.
    command_wants_trace: bool,
    /// This is always true, unless `--profiler-api` leaves it to `cudaProfilerStart`.
    program_wants_trace: bool,
    has_failed: bool,
    is_leaving: bool,
    window: Option<Window>,
    warm_up: ApiWarmUp,
    /// A run with several windows keeps the guards of its traces from one to the next.
    guards: Option<TraceGuards>,
}

/// Carries out the first command, and starts the agent's thread for the later ones.
pub fn start(
    config: Config,
    connection: Connection,
    command: AgentCommand,
    coexistence: Coexistence,
) {
    ranges::set_up(config.clock);
    ranges::on_cuda_start();
    // The recorder lives as long as the process.
    let recorder: &Recorder = Box::leak(Box::new(Recorder::new(config, connection, coexistence)));
    let config = &recorder.config;
    let is_traced_at_once = command == AgentCommand::Trace && !config.profiler_api;
    let has_later_windows = !is_traced_at_once || config.has_duty;

    recorder.start_guards(has_later_windows);
    recorder.start_api_hook();
    if has_later_windows && config.api == ApiDetail::Launch {
        lock(&recorder.state).warm_up.start();
    }
    // The program's first kernel may follow at once.
    recorder.on_command(command);
    match recorder.start_thread() {
        Ok(()) => {
            let is_subscribed = lock(&recorder.api_hook).is_some();
            let needs_detours = is_subscribed && recorder.coexistence.was_cupti_loaded();
            interpose::install(recorder, needs_detours);
        }
        Err(error) => {
            let problem = format!("cannot start a thread: {error}");
            recorder.connection.send_problem(problem);
            recorder.leave();
        }
    }
}

impl Recorder {
    fn new(config: Config, connection: Connection, coexistence: Coexistence) -> Self {
        let connection = Arc::new(connection);
        let observations = Arc::new(Observations::new(config.clock, connection.clone()));
        let translator = Translator::new(&config, connection.clone(), observations.clone());
        let translator = Arc::new(Mutex::new(translator));
        let mut metrics = None;
        if let Some(options) = &config.measuring {
            match KernelMetrics::new(
                options,
                config.clock,
                connection.clone(),
                translator.clone(),
            ) {
                Ok(started) => metrics = Some(started),
                Err(error) => connection.send_problem(format!("no kernel is measured: {error}")),
            }
        }
        Self {
            state: Mutex::new(State {
                program_wants_trace: !config.profiler_api,
                ..State::default()
            }),
            api_hook: Mutex::default(),
            config,
            connection,
            translator,
            metrics,
            observations,
            coexistence,
        }
    }

    fn start_guards(&self, has_later_windows: bool) {
        let guards = if has_later_windows {
            let functions = match self.config.api {
                ApiDetail::All => Functions::all(),
                _ => api_roles::default_functions(),
            };
            // If this fails, each window still guards itself.
            TraceGuards::start(functions).ok()
        } else {
            // `cuprof pause`, or a profiler of the program's, can stop the one window at any time.
            Some(TraceGuards::for_graph_launches())
        };
        lock(&self.state).guards = guards;
    }

    fn start_api_hook(&'static self) {
        let on_profiler_call = |wants_trace| self.on_profiler_call(wants_trace);
        let on_profiler_call = self.config.profiler_api.then_some(on_profiler_call);
        match api_hook::start(&self.observations, self.metrics.as_ref(), on_profiler_call) {
            Ok(hook) => *lock(&self.api_hook) = Some(hook),
            Err(error) => {
                if let Some(metrics) = &self.metrics {
                    metrics.stop_barrier();
                    (self.connection).send_problem(format!("no kernel is measured: {error}"));
                }
                self.connection.send_problem(error);
            }
        }
    }

    fn start_thread(&'static self) -> io::Result<()> {
        let (sender, has_started) = mpsc::sync_channel(1);
        thread::Builder::new()
            .name("cuprof".into())
            .spawn(move || {
                let _ = sender.send(());
                self.run();
            })?;
        // A thread needs the loader's lock to start, and the program may hold that lock when it
        // next waits for the agent.
        let _ = has_started.recv_timeout(THREAD_START_TIMEOUT);
        Ok(())
    }

    /// Runs the agent's thread, until `cuprof record` or [`shutdown`] ends its commands.
    fn run(&self) {
        loop {
            match self.connection.next_command(SEND_PERIOD) {
                Ok(Some(command)) => self.on_command(command),
                Ok(None) => self.update(|state| state.window.iter().for_each(Window::send_queued)),
                Err(_) => break,
            }
            if shutdown::exec::is_pending() {
                self.flush_for_exec();
            }
        }
        self.leave();
    }

    fn on_command(&self, command: AgentCommand) {
        self.update(|state| state.command_wants_trace = command == AgentCommand::Trace);
    }

    fn on_profiler_call(&self, wants_trace: bool) {
        if !wants_trace && lock(&self.state).window.is_some() {
            // Work that is still running would have no times.
            let _ = Context::synchronize_current();
        }
        signals::blocked_during(|| self.update(|state| state.program_wants_trace = wants_trace));
    }

    /// Sends what would be the process's last records if `exec` succeeds, and leaves the window open.
    fn flush_for_exec(&self) {
        let window_end = lock(&self.state).window.as_mut().map(Window::flush);
        self.report_last_problems();
        self.connection.send_metadata(Metadata::Exec { window_end });
        shutdown::exec::proceed(|| self.connection.send_metadata(Metadata::ExecFailed));
    }

    fn report_last_problems(&self) {
        if ranges::has_skipped_events() {
            self.connection.send_problem(NVTX_INTERRUPTED);
        }
        for problem in self.coexistence.take_problems() {
            self.connection.send_problem(problem);
        }
    }

    /// Sends the last records, and stops recording for good.
    fn leave(&self) {
        self.update(|state| {
            state.command_wants_trace = false;
            state.is_leaving = true;
            state.warm_up.stop();
        });
        if !shutdown::is_exiting() {
            self.release_cupti();
        }
        self.report_last_problems();
        self.connection.close();
        shutdown::on_agent_left();
    }

    /// Gives up the subscription and the counters, for a program that runs on.
    fn release_cupti(&self) {
        lock(&self.state).guards = None;
        if let Some(metrics) = &self.metrics {
            metrics.switch_off();
            if !metrics.await_measurements() {
                // The hook stays, since a launch that is being measured needs its exit callback.
                return;
            }
        }
        let api_hook = lock(&self.api_hook).take();
        drop(api_hook);
        if let Some(metrics) = &self.metrics {
            metrics.stop_barrier();
        }
    }

    /// Changes the state, and then opens or closes the window to match.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if let Err(error) = self.update_window(&mut state) {
            state.has_failed = true;
            self.connection.send_problem(error);
        }
        if state.window.is_none() {
            ranges::skip_to_next_window();
        }
    }

    fn update_window(&self, state: &mut State) -> anyhow::Result<()> {
        state.warm_up.stop_if_done();
        let is_too_early = state.warm_up.is_running() && self.config.has_duty;
        let is_wanted = state.command_wants_trace && state.program_wants_trace && !state.has_failed;
        if let Some(window) = (state.window).take_if(|window| !is_wanted || window.has_ended()) {
            state.window = self.close_window(window, state)?;
        }
        if state.window.is_none() && is_wanted && !is_too_early {
            state.window = Some(Window::open(
                &self.config,
                self.connection.clone(),
                self.translator.clone(),
                self.metrics.as_ref(),
                &mut state.warm_up,
            )?);
        }
        Ok(())
    }

    /// Closes the window, or returns it if it still waits for its work.
    fn close_window(&self, mut window: Window, state: &State) -> anyhow::Result<Option<Window>> {
        if let Some(metrics) = &self.metrics {
            metrics.switch_off();
            // A process that ends has no time, and its signal may have stopped the measuring thread.
            if !state.is_leaving {
                metrics.await_measurements();
            }
        }
        // A program that stops the profiler, or ends, is waiting for the agent.
        let has_time = state.program_wants_trace && !state.is_leaving;
        if has_time && !window.wind_down()? {
            return Ok(Some(window));
        }
        window.close().map(|()| None)
    }
}

impl shutdown::Agent for Recorder {
    fn stop_measuring(&self) {
        if let Some(metrics) = &self.metrics {
            metrics.switch_off();
        }
    }

    fn request_leave(&self) {
        self.connection.end_commands();
    }
}
