//! Keeps other threads out of the calls that can deadlock while the tracing of kernels is switched.
//!
//! Each such call takes a lock of the driver's and then one of CUPTI's. Some releases of CUPTI take
//! the two in the other order as they switch, and the program can then hang for good.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use crate::callback::{Call, Callbacks};
use crate::faults::Fault;
use crate::ffi::Thread;
use crate::functions::can_load_module;
use crate::{Api, Functions, Library, Result, ffi};

/// How long a switch waits for the calls that are under way.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a call waits for a switch. CUPTI 12 waits for the queued kernels as it stops, and one
/// of those may depend on the call.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A kind of call that can deadlock with a switch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    /// Under lazy loading, a kernel's first launch can load its module.
    KernelLaunch,
    ModuleLoad,
    GraphLaunch,
}

impl Hazard {
    pub const ALL: [Self; 3] = [Self::KernelLaunch, Self::ModuleLoad, Self::GraphLaunch];
    /// A trace holds these back as it starts, too.
    pub const LOADS: [Self; 2] = [Self::KernelLaunch, Self::ModuleLoad];

    fn is_present(self) -> bool {
        match self {
            // CUDA 11 loads a module before the launch, in `cuModuleGetFunction`.
            Self::KernelLaunch => {
                Fault::ModuleLoadDeadlock.is_present()
                    && Library::load().is_ok_and(|cupti| cupti.version().major() >= 12)
            }
            Self::ModuleLoad => Fault::ModuleLoadDeadlock.is_present(),
            Self::GraphLaunch => Fault::GraphLaunchDeadlock.is_present(),
        }
    }

    /// Returns whether the driver's function of this name is such a call.
    fn includes(self, function: &str) -> bool {
        match self {
            Self::KernelLaunch => Functions::driver_launches().contains(Api::Driver, function),
            Self::ModuleLoad => can_load_module(function),
            Self::GraphLaunch => function == "cuGraphLaunch",
        }
    }

    /// Returns how long a barrier that starts late allows for the calls that began before it.
    fn unseen_call_time(self) -> Duration {
        match self {
            Self::KernelLaunch => Duration::from_millis(20),
            Self::ModuleLoad | Self::GraphLaunch => Duration::from_millis(200),
        }
    }
}

/// The process has one barrier at a time for each hazard, which its users share.
static CURRENT: Mutex<[Weak<Barrier>; Hazard::ALL.len()]> =
    Mutex::new([const { Weak::new() }; Hazard::ALL.len()]);

/// Counts the calls of one kind that are under way, and can hold back new ones.
#[derive(Debug)]
struct Barrier {
    hazard: Hazard,
    calls: Arc<Calls>,
    _callbacks: Callbacks,
}

impl Barrier {
    fn start(hazard: Hazard) -> Result<Self> {
        let calls = Arc::<Calls>::default();
        let for_handler = calls.clone();
        let is_followed = |api, name: &str| api == Api::Driver && hazard.includes(name);
        let on_entry = move |_: &Call| CallUnderWay::begin(for_handler.clone());
        let builder = Callbacks::builder().on_call_where(is_followed, on_entry, |_, _| {});
        Ok(Self {
            hazard,
            calls,
            _callbacks: builder.start_trace_guard()?,
        })
    }
}

/// The barriers of those hazards that this CUPTI has.
#[derive(Debug, Default)]
pub struct Barriers(Vec<Arc<Barrier>>);

impl Barriers {
    /// Starts the barriers, or shares the current ones. There are none if another tool has the
    /// subscription.
    pub fn start(hazards: &[Hazard]) -> Self {
        Self::current_or_new(hazards, |_| Duration::ZERO).unwrap_or_default()
    }

    /// Starts the barriers for a trace that may have run without them so far.
    pub fn start_late(hazards: &[Hazard]) -> Result<Self> {
        Self::current_or_new(hazards, Hazard::unseen_call_time)
    }

    /// Returns the barriers that someone has started.
    pub fn running() -> Self {
        Self(
            ffi::lock(&CURRENT)
                .iter()
                .filter_map(Weak::upgrade)
                .collect(),
        )
    }

    /// A new barrier holds back its calls for `unseen_call_time` before anyone can use it.
    fn current_or_new(
        hazards: &[Hazard],
        unseen_call_time: fn(Hazard) -> Duration,
    ) -> Result<Self> {
        let mut current = ffi::lock(&CURRENT);
        let (mut barriers, mut hold, mut wait) = (Vec::new(), Hold::default(), Duration::ZERO);
        for &hazard in hazards.iter().filter(|hazard| hazard.is_present()) {
            let barrier = match current[hazard as usize].upgrade() {
                Some(barrier) => barrier,
                None => {
                    let barrier = Arc::new(Barrier::start(hazard)?);
                    current[hazard as usize] = Arc::downgrade(&barrier);
                    hold.add(&barrier);
                    wait = wait.max(unseen_call_time(hazard));
                    barrier
                }
            };
            barriers.push(barrier);
        }
        thread::sleep(wait);
        Ok(Self(barriers))
    }

    /// Waits until no call of `hazards` is under way. New calls wait until the result is dropped.
    /// Returns `None` if a call does not return in time.
    pub fn hold(&self, hazards: &[Hazard]) -> Option<Hold> {
        let mut hold = Hold::default();
        for barrier in (self.0.iter()).filter(|barrier| hazards.contains(&barrier.hazard)) {
            hold.add(barrier);
            let is_busy = |counts: &mut Counts| counts.under_way > 0;
            if barrier.calls.wait_while(DRAIN_TIMEOUT, is_busy).under_way > 0 {
                return None;
            }
        }
        Some(hold)
    }
}

#[derive(Debug, Default)]
struct Calls {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Counts {
    under_way: usize,
    /// The threads that hold calls back. Their own calls pass, since CUPTI makes some as it switches.
    holders: Vec<Thread>,
}

impl Calls {
    fn wait_while(
        &self,
        timeout: Duration,
        condition: impl FnMut(&mut Counts) -> bool,
    ) -> MutexGuard<'_, Counts> {
        let counts = ffi::lock(&self.counts);
        let waited = self.changed.wait_timeout_while(counts, timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Holds back other threads' new calls while it lives. It stays on the thread that made it.
#[derive(Debug, Default)]
#[must_use]
pub struct Hold(Vec<Arc<Barrier>>);

impl Hold {
    fn add(&mut self, barrier: &Arc<Barrier>) {
        let mut counts = ffi::lock(&barrier.calls.counts);
        counts.holders.push(Thread::current());
        self.0.push(barrier.clone());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for barrier in &self.0 {
            let holders = &mut ffi::lock(&barrier.calls.counts).holders;
            if let Some(index) = holders.iter().position(|&one| one == Thread::current()) {
                holders.swap_remove(index);
            }
            barrier.calls.changed.notify_all();
        }
    }
}

/// A call, from its entry to its exit.
struct CallUnderWay(Arc<Calls>);

impl CallUnderWay {
    fn begin(calls: Arc<Calls>) -> Self {
        let is_held = |Counts { holders, .. }: &mut Counts| {
            !holders.is_empty() && !holders.contains(&Thread::current())
        };
        calls.wait_while(CALL_TIMEOUT, is_held).under_way += 1;
        Self(calls)
    }
}

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        let mut counts = ffi::lock(&self.0.counts);
        counts.under_way -= 1;
        if !counts.holders.is_empty() {
            self.0.changed.notify_all();
        }
    }
}
