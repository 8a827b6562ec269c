//! Keeping graphs from being launched while tracing stops.
//!
//! `cuGraphLaunch` takes a lock of the driver's and then one of CUPTI's. Before 13.0 Update 1,
//! switching kernels off takes the two in the other order, and the program can hang for good.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use cupti_safe::callback::Callbacks;
use cupti_safe::{Functions, Library};

use super::lock;
use crate::os::last_words;

/// 13.0 Update 1.
const FIRST_SAFE_API_VERSION: u32 = 130_001;
/// What a launch gets if its end cannot be waited for.
const GRACE: Duration = Duration::from_millis(200);
/// Then a launch that is held goes on, since one that is under way may depend on it.
const PATIENCE: Duration = Duration::from_secs(5);

static TRAFFIC: Mutex<Traffic> = Mutex::new(Traffic {
    under_way: 0,
    is_held: false,
});
static CHANGED: Condvar = Condvar::new();

struct Traffic {
    under_way: u32,
    is_held: bool,
}

/// The program's launches of graphs. Watching them takes CUPTI's one subscription, so a run that
/// is traced whole does without.
#[derive(Debug, Default)]
pub struct GraphLaunches {
    watch: Option<Callbacks>,
}

impl GraphLaunches {
    /// It does nothing under a CUPTI that is safe, or if the program has the subscription.
    pub fn watch(&mut self) {
        let version = Library::load().and_then(|it| it.api_version());
        if version.is_ok_and(|it| it < FIRST_SAFE_API_VERSION) {
            let functions = Functions::named(["cuGraphLaunch"]);
            let callbacks = Callbacks::builder().on_call(functions, |_| Launch::begin(), |_, _| {});
            self.watch = callbacks.start().ok();
        }
    }

    pub fn stop_watching(&mut self) {
        self.watch = None;
    }

    /// Returns once none is under way. New ones wait until the result is dropped.
    pub fn hold(&mut self) -> Hold {
        if self.watch.is_none() && !last_words::are_due() {
            self.watch();
            if self.watch.is_some() {
                // Those that began earlier are not counted.
                thread::sleep(GRACE);
            }
        }
        let mut traffic = lock(&TRAFFIC);
        traffic.is_held = true;
        loop {
            traffic = wait_while(traffic, GRACE, |it| it.under_way > 0);
            // A signal that ends the process may have stopped a launch half way.
            if traffic.under_way == 0 || last_words::are_due() {
                return Hold(());
            }
        }
    }
}

#[derive(Debug)]
#[must_use]
pub struct Hold(());

impl Drop for Hold {
    fn drop(&mut self) {
        lock(&TRAFFIC).is_held = false;
        CHANGED.notify_all();
    }
}

/// It lives from a call's entry to its exit.
struct Launch;

impl Launch {
    fn begin() -> Self {
        wait_while(lock(&TRAFFIC), PATIENCE, |it| it.is_held).under_way += 1;
        Self
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        let mut traffic = lock(&TRAFFIC);
        traffic.under_way -= 1;
        if traffic.is_held {
            CHANGED.notify_all();
        }
    }
}

fn wait_while(
    traffic: MutexGuard<Traffic>,
    patience: Duration,
    condition: impl FnMut(&mut Traffic) -> bool,
) -> MutexGuard<Traffic> {
    let waited = CHANGED.wait_timeout_while(traffic, patience, condition);
    waited.unwrap_or_else(PoisonError::into_inner).0
}
