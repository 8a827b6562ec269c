//! Decides when the process is traced: while `cuprof record` orders it, and the program agrees.

use std::sync::{Arc, Mutex, Once};
use std::time::Duration;
use std::{mem, thread};

use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::{Context, Functions};

use super::connection::Connection;
use super::lock;
use super::meter::Meter;
use super::ranges::{self, Ranges};
use super::translator::Translator;
use super::window::Window;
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
        self.change(|state| (state.is_ordered, state.is_leaving) = (false, true));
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
        let is_wanted = state.is_ordered && state.program_agrees && !state.has_failed;
        let result = match (state.window.take(), is_wanted) {
            (None, true) => self.open().map(Some),
            (Some(window), false) => self.close(window, state.is_leaving).map(|()| None),
            (window, _) => Ok(window),
        };
        match result {
            Ok(window) => state.window = window,
            Err(error) => {
                state.has_failed = true;
                self.connection.complain(error);
            }
        }
        if state.window.is_none() {
            ranges::with(Ranges::pause);
        }
    }

    fn open(&self) -> anyhow::Result<Window> {
        let (connection, translator) = (self.connection.clone(), self.translator.clone());
        let window = Window::open(&self.invitation, connection, translator, self.meter)?;
        // A first window that comes late may be what starts CUPTI.
        static FIRST: Once = Once::new();
        FIRST.call_once(last_words::come_first_at_exit);
        Ok(window)
    }

    fn close(&self, window: Window, is_leaving: bool) -> anyhow::Result<()> {
        if let Some(meter) = self.meter {
            meter.switch_off();
            // A process that ends has no time, and its signal may have stopped the measuring thread.
            if !is_leaving {
                meter.await_measurements();
            }
        }
        window.close()
    }
}
