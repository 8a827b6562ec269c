//! Decides when the process is traced: while both `cuprof record` and the program want that.

use std::io;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use cuprof_format::{ApiDetail, Metadata};
use cupti_safe::activity::TraceGuards;
use cupti_safe::callback::Callbacks;
use cupti_safe::injection::{self, ExecOutlook};
use cupti_safe::os::thread::spawn_and_await_start;
use cupti_safe::range_profiler::LaunchProfiler;
use cupti_safe::{Context, Functions, Library};

use crate::api_warm_up::ApiWarmUp;
use crate::coexistence::Coexistence;
use crate::connection::Connection;
use crate::kernel_metrics::{self, MEASUREMENT_TIMEOUT};
use crate::lock::lock;
use crate::observations::Observations;
use crate::os::{self, signals};
use crate::protocol::{AgentCommand, Config};
use crate::translator::Translator;
use crate::watchdog::Watchdog;
use crate::window::Window;
use crate::{api_hook, api_roles, ranges, stacks};

/// The agent's thread sends what is queued whenever no command has come for this long.
const SEND_PERIOD: Duration = Duration::from_millis(100);

const NVTX_INTERRUPTED: &str = "some NVTX ranges and marks are missing, since a thread was interrupted \
    inside an NVTX call\nHave the program's signal handler set a flag, and exit outside the handler.";

#[derive(Debug)]
pub struct Recorder {
    config: Config,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    observations: Arc<Observations>,
    coexistence: Coexistence,
    api_hook: Mutex<Option<Callbacks>>,
    state: Mutex<State>,
    leaving: Once,
}

#[derive(Debug, Default)]
struct State {
    /// Whether the latest command was to trace.
    command_wants_trace: bool,
    /// This is always true, unless `--profiler-api` leaves it to `cudaProfilerStart`.
    program_wants_trace: bool,
    has_failed: bool,
    is_leaving: bool,
    /// Nothing is sent or changed between the last records before `exec` and that call's failure.
    is_in_exec: bool,
    window: Option<Window>,
    warm_up: ApiWarmUp,
    /// The profiler of `--metrics` or `--explain`.
    metrics: Option<LaunchProfiler>,
    /// A run with several windows keeps the guards of its traces from one to the next.
    guards: Option<TraceGuards>,
}

impl Recorder {
    /// Carries out the first command, and starts the agent's thread for the later ones. The recorder
    /// lives as long as the process.
    pub fn start(
        config: Config,
        connection: Connection,
        command: AgentCommand,
        coexistence: Coexistence,
    ) -> &'static Self {
        ranges::set_up(config.clock);
        ranges::on_cuda_start();
        let recorder: &Self = Box::leak(Box::new(Self::new(config, connection, coexistence)));
        let config = &recorder.config;
        let is_traced_at_once = command == AgentCommand::Trace && !config.profiler_api;
        let has_later_windows = !is_traced_at_once || config.has_duty;

        stacks::start(config, &recorder.connection);
        recorder.start_metrics();
        recorder.start_guards(has_later_windows);
        recorder.start_api_hook();
        if has_later_windows && config.api == ApiDetail::Launch {
            lock(&recorder.state).warm_up.start();
        }
        // The program's first kernel may follow at once.
        recorder.on_command(command);
        if let Err(error) = recorder.start_thread() {
            recorder.send_problem(&format!("cannot start a thread: {error}"));
            recorder.leave();
        } else {
            let is_subscribed = lock(&recorder.api_hook).is_some();
            os::interpose(is_subscribed && recorder.coexistence.was_cupti_loaded());
        }
        recorder
    }

    fn new(config: Config, connection: Connection, coexistence: Coexistence) -> Self {
        let connection = Arc::new(connection);
        let observations = Arc::new(Observations::new(config.clock, connection.clone()));
        let watchdog = Watchdog::new(pin_gpu_buffers(&config));
        let translator =
            Translator::new(&config, connection.clone(), observations.clone(), watchdog);
        Self {
            state: Mutex::new(State {
                program_wants_trace: !config.profiler_api,
                ..State::default()
            }),
            api_hook: Mutex::default(),
            leaving: Once::new(),
            translator: Arc::new(Mutex::new(translator)),
            config,
            connection,
            observations,
            coexistence,
        }
    }

    pub fn send_problem(&self, problem: &str) {
        self.connection.send_problem(problem);
    }

    fn start_metrics(&'static self) {
        let Some(options) = &self.config.measuring else {
            return;
        };
        let (connection, translator) = (self.connection.clone(), self.translator.clone());
        // A signal's handler may end the process, which needs the locks that a flush holds.
        let flush = || signals::blocked_during(|| self.flush_finished());
        match kernel_metrics::start(&self.config, options, connection, translator, flush) {
            Ok(profiler) => lock(&self.state).metrics = profiler,
            Err(error) => self.send_problem(&format!("no kernel is measured: {error}")),
        }
    }

    /// Hands over the records of the work that has finished. Returns whether more are to come.
    fn flush_finished(&self) -> bool {
        let mut state = lock(&self.state);
        let is_in_exec = state.is_in_exec;
        let window = state.window.as_mut().filter(|_| !is_in_exec);
        window.is_some_and(Window::flush_finished)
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
            Some(TraceGuards::for_early_stop())
        };
        lock(&self.state).guards = guards;
    }

    fn start_api_hook(&'static self) {
        let on_profiler_call = |wants_trace| self.on_profiler_call(wants_trace);
        let on_profiler_call = self.config.profiler_api.then_some(on_profiler_call);
        match api_hook::start(&self.observations, on_profiler_call) {
            Ok(hook) => *lock(&self.api_hook) = Some(hook),
            Err(error) => self.connection.send_problem(error),
        }
    }

    fn start_thread(&'static self) -> io::Result<()> {
        spawn_and_await_start("cuprof", || self.run()).map(drop)
    }

    /// Runs the agent's thread, until `cuprof record` or [`Self::leave`] ends the connection.
    fn run(&self) {
        loop {
            match self.connection.next_command(SEND_PERIOD) {
                Ok(Some(command)) => self.on_command(command),
                Ok(None) => self.update(|state| {
                    if let Some(window) = state.window.as_mut().filter(|_| !state.is_in_exec) {
                        window.send_queued();
                        window.watch();
                    }
                }),
                Err(_) => return self.leave(),
            }
        }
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
    pub fn flush_for_exec(&self, outlook: ExecOutlook) {
        let mut state = lock(&self.state);
        state.is_in_exec = true;
        let window_end = state.window.as_mut().map(|window| window.flush(outlook));
        self.report_last_problems();
        self.connection.send_metadata(Metadata::Exec { window_end });
    }

    pub fn resume_after_exec(&self) {
        self.connection.send_metadata(Metadata::ExecFailed);
        self.update(|state| state.is_in_exec = false);
    }

    fn report_last_problems(&self) {
        if ranges::has_skipped_events() {
            self.connection.send_problem(NVTX_INTERRUPTED);
        }
        for path in self.coexistence.take_second_cuptis() {
            self.connection
                .send_metadata(Metadata::SecondCupti { path });
        }
        if let Some(problem) = self.coexistence.problem() {
            self.connection.send_problem(problem);
        }
    }

    /// Sends the last records, and stops recording for good.
    pub fn leave(&self) {
        self.leaving.call_once_force(|_| {
            self.update(|state| {
                (state.is_leaving, state.is_in_exec) = (true, false);
                state.warm_up.stop();
            });
            stacks::stop();
            if !injection::is_exiting() {
                self.release_cupti();
            }
            self.report_last_problems();
            self.connection.close();
        });
    }

    /// Gives up the subscription and the counters, for a program that runs on.
    fn release_cupti(&self) {
        let mut state = lock(&self.state);
        let sessions = (
            state.guards.take(),
            state.metrics.take(),
            lock(&self.api_hook).take(),
        );
        // Ending callbacks waits for their handlers, one of which locks the state.
        drop(state);
        drop(sessions);
    }

    /// Changes the state, and then opens or closes the window to match.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if state.is_in_exec {
            return;
        }
        if let Err(error) = self.update_window(&mut state) {
            state.has_failed = true;
            self.connection.send_problem(error);
        }
        stacks::set_in_window(state.window.is_some());
        if state.window.is_none() {
            ranges::skip_to_next_window();
        }
    }

    fn update_window(&self, state: &mut State) -> anyhow::Result<()> {
        state.warm_up.stop_if_done();
        let is_too_early = state.warm_up.is_running() && self.config.has_duty;
        let is_wanted = state.command_wants_trace
            && state.program_wants_trace
            && !state.has_failed
            && !state.is_leaving;
        if let Some(window) = (state.window).take_if(|window| !is_wanted || window.has_ended()) {
            state.window = self.close_window(window, state)?;
        }
        if state.window.is_none() && is_wanted && !is_too_early && self.can_start_trace(state) {
            state.window = Some(Window::open(
                &self.config,
                self.connection.clone(),
                self.translator.clone(),
                state.metrics.as_ref(),
                &mut state.warm_up,
            )?);
        }
        Ok(())
    }

    /// A trace cannot start while a kernel is being measured, or while a sampler is enabled. The
    /// agent's thread then tries again.
    fn can_start_trace(&self, state: &State) -> bool {
        (state.metrics.as_ref()).is_none_or(|metrics| metrics.wait_until_idle(MEASUREMENT_TIMEOUT))
    }

    /// Closes the window, or returns it if it still waits for its work.
    fn close_window(&self, mut window: Window, state: &State) -> anyhow::Result<Option<Window>> {
        if let Some(metrics) = &state.metrics {
            metrics.pause();
            // A process that ends has no time, and its signal may have stopped the measuring thread.
            if !state.is_leaving {
                metrics.wait_until_idle(MEASUREMENT_TIMEOUT);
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

/// Has finished work keep its times when the GPU faults. Returns whether it will.
///
/// A measured kernel is left with CUPTI's default, which adds less to that kernel's time and counters.
fn pin_gpu_buffers(config: &Config) -> bool {
    let pin = |cupti: Library| cupti.use_pinned_gpu_buffers();
    config.measuring.is_none() && Library::load().and_then(pin).is_ok()
}
