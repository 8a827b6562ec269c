//! Keeps other threads out of the calls that are not safe while tracing is switched on or off.
//!
//! A graph's launch and a module's load take a lock of the driver's and then one of CUPTI's. Some
//! releases of CUPTI take the two in the other order as they switch the tracing of kernels, and the
//! program can then hang for good. See `Fault::GraphLaunchDeadlock` and `Fault::ModuleLoadDeadlock`.
//!
//! The barrier of graphs also keeps a later launch from spoiling the times of a graph that is running
//! as a trace stops. See `Fault::GraphTimesOverwritten`.
//!
//! CUPTI follows a copy from its beginning to its end. If it misses the end, it mixes that copy up
//! with the thread's work in the next trace, and crashes. See `Fault::InterruptedCopyCrash`.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::early_loads::EarlyLoads;
use crate::callback::{Call, Callbacks};
use crate::faults::Fault;
use crate::ffi::Thread;
use crate::functions::can_load_module;
use crate::{Api, Functions, Library, Result, ffi, injection};

/// How long a switch waits for the calls that are under way.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a switch that waits looks whether the process has begun to end.
const EXIT_POLL_PERIOD: Duration = Duration::from_millis(20);
/// How long a switch holds calls back. CUPTI 12 waits for the queued kernels as it stops, and one
/// of those may depend on such a call.
const HOLD_TIMEOUT: Duration = Duration::from_secs(60);

const CONTEXT_DESTROYERS: [&str; 3] = [
    "cuCtxDestroy",
    "cuDevicePrimaryCtxRelease",
    "cuDevicePrimaryCtxReset",
];

/// These functions of the driver submit copies and memsets, or prepare those of a graph. The runtime's
/// functions call them.
const COPY_STEMS: [&str; 4] = [
    "cuMemcpy",
    "cuMemset",
    "cuGraphInstantiate",
    "cuGraphUpload",
];

/// A kind of call that can deadlock with a switch, or spoil the records of this trace or the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    /// Under lazy loading, a kernel's first launch can load its module. CUPTI loads the module before
    /// it calls back for the driver's function, so only the runtime's function is seen early enough.
    KernelLaunch,
    ModuleLoad,
    GraphLaunch,
    /// This is any call of [`COPY_STEMS`]. CUPTI follows a memset in the same way as a copy.
    Copy,
}

impl Hazard {
    pub const ALL: [Self; 4] = [
        Self::KernelLaunch,
        Self::ModuleLoad,
        Self::GraphLaunch,
        Self::Copy,
    ];
    pub const OF_KERNELS: [Self; 3] = [Self::KernelLaunch, Self::ModuleLoad, Self::GraphLaunch];

    fn is_present(self) -> bool {
        match self {
            // CUDA 11 loads a module before the launch, in `cuModuleGetFunction`.
            Self::KernelLaunch => {
                Fault::ModuleLoadDeadlock.is_present()
                    && Library::load().is_ok_and(|cupti| cupti.version().major() >= 12)
            }
            Self::ModuleLoad => Fault::ModuleLoadDeadlock.is_present(),
            Self::GraphLaunch => {
                Fault::GraphLaunchDeadlock.is_present() || Fault::GraphTimesOverwritten.is_present()
            }
            Self::Copy => true,
        }
    }

    fn includes(self, api: Api, function: &str) -> bool {
        match self {
            Self::KernelLaunch => {
                Functions::launches().contains(api, function) && function.contains("Kernel")
            }
            // An early load must not meet the destruction of its context.
            Self::ModuleLoad => can_load_module(function) || CONTEXT_DESTROYERS.contains(&function),
            Self::GraphLaunch => function == "cuGraphLaunch",
            Self::Copy => COPY_STEMS.iter().any(|stem| function.starts_with(stem)),
        }
    }

    /// Returns how long a barrier that starts late allows for the calls that began before it.
    fn unseen_call_time(self) -> Duration {
        match self {
            Self::KernelLaunch | Self::Copy => Duration::from_millis(20),
            Self::ModuleLoad | Self::GraphLaunch => Duration::from_millis(200),
        }
    }
}

/// The process has one barrier at a time for each hazard, which its users share.
static CURRENT: Mutex<[Weak<Barrier>; Hazard::ALL.len()]> =
    Mutex::new([const { Weak::new() }; Hazard::ALL.len()]);

/// The barriers of traces that finished while the process was exiting.
static KEPT: Mutex<Vec<Arc<Barrier>>> = Mutex::new(Vec::new());

/// Follows the calls of one kind that are under way, and can hold back new ones.
#[derive(Debug)]
struct Barrier {
    calls: Arc<Calls>,
    _callbacks: Callbacks,
    /// Only the barrier of loads has this, and only where a launch can load a module.
    early_loads: Option<EarlyLoads>,
}

impl Barrier {
    fn start(hazard: Hazard) -> Result<Self> {
        let calls = Arc::<Calls>::default();
        let for_handler = calls.clone();
        let is_followed = |api, name: &str| hazard.includes(api, name);
        let on_entry = move |_: &Call| CallUnderWay::begin(for_handler.clone());
        let builder = Callbacks::builder().on_call_where(is_followed, on_entry, |_, _| {});
        Ok(Self {
            calls,
            _callbacks: builder.start_trace_guard()?,
            early_loads: (hazard == Hazard::ModuleLoad && Hazard::KernelLaunch.is_present())
                .then(EarlyLoads::start)
                .transpose()?,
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

    /// Returns the barriers that hold back loads while a trace starts, or none if nobody has asked
    /// for barriers.
    pub fn for_start() -> Self {
        let are_wanted = ffi::lock(&CURRENT)[Hazard::ModuleLoad as usize].strong_count() > 0;
        let loads = [Hazard::KernelLaunch, Hazard::ModuleLoad];
        let barriers = are_wanted.then(|| Self::start_late(&loads).ok());
        barriers.flatten().unwrap_or_default()
    }

    /// Returns the hazard's barrier, or none if nobody has asked for it.
    pub fn current(hazard: Hazard) -> Self {
        let barrier = ffi::lock(&CURRENT)[hazard as usize].upgrade();
        Self(Vec::from_iter(barrier))
    }

    /// Has the `others` last as long as these barriers.
    pub fn add(&mut self, others: Self) {
        for other in others.0 {
            if !self.0.iter().any(|own| Arc::ptr_eq(own, &other)) {
                self.0.push(other);
            }
        }
    }

    /// Keeps the barriers' callbacks on until [`end_kept`](Self::end_kept).
    pub fn keep(self) {
        ffi::lock(&KEPT).extend(self.0);
    }

    pub fn end_kept() {
        // Ending callbacks waits for their handlers, so no lock is held meanwhile.
        let kept = mem::take(&mut *ffi::lock(&KEPT));
        drop(kept);
    }

    /// Holds back the launches of graphs, if the program has launched any.
    pub fn hold_graphs() -> Option<Hold> {
        let graphs = Self::current(Hazard::GraphLaunch);
        let has_had_calls = ffi::lock(&graphs.0.first()?.calls.threads).has_had_calls;
        has_had_calls.then(|| graphs.hold())
    }

    /// A new barrier holds back its calls for `unseen_call_time` before anyone can use it.
    fn current_or_new(
        hazards: &[Hazard],
        unseen_call_time: fn(Hazard) -> Duration,
    ) -> Result<Self> {
        let mut current = ffi::lock(&CURRENT);
        let (mut barriers, mut hold, mut wait) = (Vec::new(), Hold::new(), Duration::ZERO);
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

    /// Holds back new calls until the result is dropped, and waits for those that are under way.
    /// Then makes the loads that no barrier could hold back.
    pub fn hold(&self) -> Hold {
        self.hold_within(DRAIN_TIMEOUT)
    }

    /// Does what [`hold`](Self::hold) does, but waits only for `timeout`.
    pub fn hold_within(&self, timeout: Duration) -> Hold {
        let (mut hold, deadline) = (Hold::new(), Instant::now() + timeout);
        for barrier in &self.0 {
            hold.add(barrier);
            // This thread may be in the handler of a driver's call, within a call of the runtime's.
            let is_other = |&thread: &Thread| thread != Thread::current();
            let is_busy = |threads: &mut Threads| threads.in_calls.iter().any(is_other);
            let mut threads = ffi::lock(&barrier.calls.threads);
            // A thread that ends the process waits for this hold, and may itself be in such a call.
            while is_busy(&mut threads) && Instant::now() < deadline && !injection::is_exiting() {
                let next_look = deadline.min(Instant::now() + EXIT_POLL_PERIOD);
                threads = barrier.calls.wait_while(threads, next_look, is_busy);
            }
            hold.is_drained &= !is_busy(&mut threads);
        }
        if hold.is_drained {
            let early_loads = self.0.iter().flat_map(|barrier| &barrier.early_loads);
            early_loads.for_each(EarlyLoads::load_all);
        }
        hold
    }
}

#[derive(Debug, Default)]
struct Calls {
    threads: Mutex<Threads>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Threads {
    /// A thread is listed once for each call that it is in.
    in_calls: Vec<Thread>,
    /// The threads that hold calls back, each with the time at which those calls go on anyway.
    holders: Vec<(Thread, Instant)>,
    has_had_calls: bool,
}

impl Threads {
    /// Returns until when a new call of `thread` has to wait. A holder would wait for itself, and so
    /// would a call within a call.
    fn held_until(&self, thread: Thread) -> Option<Instant> {
        let is_holder = self.holders.iter().any(|&(holder, _)| holder == thread);
        let deadline = self.holders.iter().map(|&(_, deadline)| deadline).max();
        deadline.filter(|_| !is_holder && !self.in_calls.contains(&thread))
    }
}

impl Calls {
    fn wait_while<'a>(
        &self,
        threads: MutexGuard<'a, Threads>,
        deadline: Instant,
        condition: impl FnMut(&mut Threads) -> bool,
    ) -> MutexGuard<'a, Threads> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let waited = self.changed.wait_timeout_while(threads, timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Holds back other threads' new calls while it lives.
#[derive(Debug)]
#[must_use]
pub struct Hold {
    barriers: Vec<Arc<Barrier>>,
    holder: (Thread, Instant),
    /// Whether the calls that were under way have all returned.
    pub is_drained: bool,
}

impl Hold {
    /// Returns a hold that holds nothing back yet.
    pub fn new() -> Self {
        Self {
            barriers: Vec::new(),
            holder: (Thread::current(), Instant::now() + HOLD_TIMEOUT),
            is_drained: true,
        }
    }

    fn add(&mut self, barrier: &Arc<Barrier>) {
        ffi::lock(&barrier.calls.threads).holders.push(self.holder);
        self.barriers.push(barrier.clone());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for barrier in &self.barriers {
            remove_one(&mut ffi::lock(&barrier.calls.threads).holders, self.holder);
            barrier.calls.changed.notify_all();
        }
    }
}

/// A call, from its entry to its exit.
struct CallUnderWay(Arc<Calls>);

impl CallUnderWay {
    fn begin(calls: Arc<Calls>) -> Self {
        let (thread, mut threads) = (Thread::current(), ffi::lock(&calls.threads));
        if let Some(deadline) = threads.held_until(thread) {
            let is_held = |threads: &mut Threads| threads.held_until(thread).is_some();
            threads = calls.wait_while(threads, deadline, is_held);
        }
        threads.in_calls.push(thread);
        threads.has_had_calls = true;
        drop(threads);
        Self(calls)
    }
}

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        let mut threads = ffi::lock(&self.0.threads);
        remove_one(&mut threads.in_calls, Thread::current());
        if !threads.holders.is_empty() {
            self.0.changed.notify_all();
        }
    }
}

fn remove_one<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if let Some(index) = items.iter().position(|other| *other == item) {
        items.swap_remove(index);
    }
}
