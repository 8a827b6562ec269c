//! Decides when the process is traced: while `cuprof record` orders it, and the program agrees.

use std::sync::{Arc, Mutex, Once};
use std::time::Duration;
use std::{mem, thread};

use cupti_safe::activity::TraceGuards;
use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::{Context, Functions};

use super::connection::Connection;
use super::hooks::Hooks;
use super::lock;
use super::meter::Meter;
use super::ranges::{self, Ranges};
use super::translator::{Translator, usual_functions};
use super::window::Window;
use crate::format::ApiDetail;
use crate::link::{Invitation, Order};
use crate::os::{last_words, signals};

const TENDING_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug)]
struct Recorder {
    invitation: Invitation,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    meter: Option<&'static Meter>,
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
    hooks: Hooks,
    /// A run with several windows keeps the guards of its traces from one to the next.
    guards: Option<TraceGuards>,
}

pub fn start(invitation: Invitation, connection: Connection, order: Order) {
    ranges::begin(invitation.clock);
    ranges::with(Ranges::note_cuda);
    let connection = Arc::new(connection);
    let translator = Translator::new(invitation.clock, connection.clone());
    let translator = Arc::new(Mutex::new(translator));
    let meter = invitation.measuring.as_ref().and_then(|wishes| {
        let meter = Meter::start(
            wishes,
            invitation.clock,
            connection.clone(),
            translator.clone(),
        );
        let complain = |error| connection.complain(format!("no kernel is measured: {error}"));
        meter.map_err(complain).ok()
    });
    // It lives as long as the process.
    let recorder: &'static Recorder = Box::leak(Box::new(Recorder {
        state: Mutex::new(State {
            is_ordered: false,
            program_agrees: !invitation.profiler_api,
            has_failed: false,
            is_leaving: false,
            window: None,
            hooks: Hooks::default(),
            guards: None,
        }),
        translator,
        meter,
        invitation,
        connection,
    }));

    if recorder.invitation.profiler_api
        && let Err(error) = recorder.watch_profiler_calls()
    {
        recorder.connection.complain(error);
    }
    let is_due = order == Order::Trace && !recorder.invitation.profiler_api;
    let has_later_windows = !is_due || recorder.invitation.has_duty;
    if has_later_windows {
        let functions = match recorder.invitation.api {
            ApiDetail::All => Functions::all(),
            _ => usual_functions(),
        };
        // If this fails, each window still guards itself.
        lock(&recorder.state).guards = TraceGuards::start(functions).ok();
        if recorder.invitation.api == ApiDetail::Launch {
            lock(&recorder.state).hooks.prime();
        }
    }
    // The program's first kernel may follow at once.
    recorder.obey(order);
    let thread = thread::Builder::new().name("cuprof".into());
    match thread.spawn(|| recorder.follow_orders()) {
        Ok(_) => last_words::arrange(&recorder.connection),
        Err(error) => {
            let problem = format!("cannot start a thread: {error}");
            recorder.connection.complain(problem);
            recorder.leave();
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
        }
        self.leave();
    }

    fn obey(&self, order: Order) {
        self.change(|state| state.is_ordered = order == Order::Trace);
    }

    fn leave(&self) {
        self.change(|state| {
            (state.is_ordered, state.is_leaving) = (false, true);
            state.hooks.end_primer();
        });
        if !last_words::are_due() {
            lock(&self.state).guards = None;
            if let Some(meter) = self.meter {
                meter.stop();
            }
        }
        self.connection.close();
        last_words::said();
    }

    /// The runtime's `cudaProfilerStart` and `cudaProfilerStop` call these.
    fn watch_profiler_calls(&'static self) -> cupti_safe::Result<()> {
        let on_exit = |call: &Call, ()| {
            let agrees = call.name() == "cuProfilerStart";
            if !agrees && lock(&self.state).window.is_some() {
                // Work that is still running would have no times.
                let _ = Context::synchronize_current();
            }
            signals::blocked_during(|| self.change(|state| state.program_agrees = agrees));
        };
        let functions = Functions::named(["cuProfilerStart", "cuProfilerStop"]);
        let callbacks = Callbacks::builder().on_call(functions, |_| {}, on_exit);
        callbacks.start().map(mem::forget)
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
            ranges::with(Ranges::pause);
        }
    }

    fn settle(&self, state: &mut State) -> anyhow::Result<()> {
        let is_too_early = state.hooks.tend_primer() && self.invitation.has_duty;
        let is_wanted = state.is_ordered && state.program_agrees && !state.has_failed;
        if let Some(window) = state.window.take_if(|it| !is_wanted || it.has_ended()) {
            state.window = self.close(window, state)?;
        }
        if state.window.is_none() && is_wanted && !is_too_early {
            state.window = Some(self.open(&mut state.hooks)?);
        }
        Ok(())
    }

    fn open(&self, hooks: &mut Hooks) -> anyhow::Result<Window> {
        let (connection, translator) = (self.connection.clone(), self.translator.clone());
        let window = Window::open(&self.invitation, connection, translator, self.meter, hooks)?;
        // A first window that comes late may be what starts CUPTI.
        static FIRST: Once = Once::new();
        FIRST.call_once(last_words::come_first_at_exit);
        Ok(window)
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
