//! The callbacks that put the program's calls in the queue.

use std::process;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use cupti_sys::CUDA_ERROR_ILLEGAL_STATE;

use super::queue::{Access, Queue, Ticket};
use crate::attached::Attached;
use crate::callback::{Call, Callbacks};
use crate::faults::Fault;
use crate::functions::can_load_module;
use crate::range_profiler::object::Object;
use crate::range_profiler::unloads::is_unload;
use crate::{Api, ContextId, DeviceId, Error, Functions, Library, Result, ffi};

/// A profiler whose kernels CUPTI replays.
#[derive(Debug)]
pub struct Replay {
    pub context: ContextId,
    pub device: DeviceId,
    /// How long a launch waits for other calls, and they for it.
    pub timeout: Duration,
    pub object: Weak<Attached<Object>>,
}

impl Replay {
    fn access(&self) -> Access {
        Access::Exclusive(self.context, self.device)
    }
}

#[derive(Debug)]
struct RunningReplay {
    replay: Arc<Replay>,
    was_overrun: AtomicBool,
}

/// A replay is running while a value of this type lives.
#[derive(Debug)]
pub struct Replaying(Arc<RunningReplay>);

impl Replaying {
    /// Returns whether a call gave up waiting for one of the replay's launches.
    pub fn was_overrun(&self) -> bool {
        self.0.was_overrun.load(Ordering::SeqCst)
    }
}

/// While a value of this type lives, other threads' launches in its context wait, and so do their
/// copies, memsets, unloads and graph captures. Before CUPTI 13, so do their loads of modules.
/// After five minutes they go on.
#[derive(Debug)]
#[must_use = "dropping it lets the other threads go on"]
pub struct ExclusiveAccess {
    /// This is `None` if the thread had exclusive access already.
    ticket: Option<Ticket>,
}

#[derive(Debug)]
pub struct Calls {
    pub queue: Arc<Queue>,
    replays: Mutex<Vec<Weak<RunningReplay>>>,
    captures: AtomicU32,
    /// A forked child has a copy of the queue, which nobody would move on.
    process: u32,
}

impl Calls {
    pub fn follow() -> Result<(Arc<Self>, Callbacks)> {
        Library::load()?;
        let calls = Arc::new(Self {
            queue: Arc::default(),
            replays: Mutex::default(),
            captures: AtomicU32::new(0),
            process: process::id(),
        });
        let (launches, transfers) = (
            Functions::launches(),
            Functions::copies() | Functions::memsets(),
        );
        let follows_loads = Fault::ModuleLoadDeadlock.is_present();
        let is_followed = |api, name: &str| {
            // The runtime's launches, unloads and captures come through the driver's.
            transfers.contains(api, name)
                || api == Api::Driver && launches.contains(api, name)
                || is_unload(name)
                || follows_loads && can_load_module(name)
                || begins_capture(name)
                || ends_capture(name)
        };
        let (for_entry, for_exit) = (calls.clone(), calls.clone());
        let on_entry = move |call: &Call| for_entry.on_entry(call);
        let on_exit = move |call: &Call, _ticket| for_exit.on_exit(call);
        let callbacks = Callbacks::builder().on_call_where(is_followed, on_entry, on_exit);
        Ok((calls, callbacks.start_guard()?))
    }

    pub fn is_in_forked_child(&self) -> bool {
        process::id() != self.process
    }

    pub fn is_capturing(&self) -> bool {
        self.captures.load(Ordering::SeqCst) > 0
    }

    /// Does what the queue's method does, unless this thread has exclusive access already.
    pub fn enter_exclusive(
        &self,
        access: Access,
        drain_timeout: Duration,
        hold_timeout: Duration,
    ) -> Option<ExclusiveAccess> {
        if self.queue.has_this_thread(Access::is_exclusive) {
            return Some(ExclusiveAccess { ticket: None });
        }
        let ticket = (self.queue).enter_exclusive(access, drain_timeout, hold_timeout)?;
        Some(ExclusiveAccess {
            ticket: Some(ticket),
        })
    }

    pub fn start_replay(
        &self,
        replay: &Arc<Replay>,
        start: impl FnOnce() -> Result<()>,
    ) -> Result<Replaying> {
        let exclusive = self.enter_exclusive(replay.access(), replay.timeout, replay.timeout);
        let _exclusive = exclusive.ok_or(Error::CallUnderWay)?;
        start()?;
        let running = Arc::new(RunningReplay {
            replay: replay.clone(),
            was_overrun: AtomicBool::new(false),
        });
        let mut replays = ffi::lock(&self.replays);
        replays.retain(|other| other.strong_count() > 0);
        replays.push(Arc::downgrade(&running));
        Ok(Replaying(running))
    }

    fn running_replay(&self, context: ContextId) -> Option<Arc<RunningReplay>> {
        let replays = ffi::lock(&self.replays);
        let mut running = replays.iter().filter_map(Weak::upgrade);
        running.find(|running| running.replay.context == context)
    }

    fn on_entry(&self, call: &Call) -> Option<Ticket> {
        if self.is_in_forked_child() {
            return None;
        }
        let name = call.name();
        if begins_capture(name) {
            self.captures.fetch_add(1, Ordering::SeqCst);
        }
        if ends_capture(name) {
            None
        } else if name.contains("Launch") && name.contains("Kernel") {
            self.enter_launch(call.context_id()?)
        } else if name == "cuGraphLaunch" {
            // Holding a graph's launch back on other GPUs could stall a collective that the
            // measurement awaits.
            self.enter_shared(Access::Context(call.context_id()?))
        } else {
            self.enter_shared(Access::AnyContext)
        }
    }

    fn on_exit(&self, call: &Call) {
        let code = call.return_code();
        // An end that fails in any other way still ends its capture.
        let was_capturing = code != Some(CUDA_ERROR_ILLEGAL_STATE.0);
        let has_failed_to_begin = begins_capture(call.name()) && code != Some(0);
        if has_failed_to_begin || ends_capture(call.name()) && was_capturing {
            let one_fewer = |count: u32| count.checked_sub(1);
            let _ = (self.captures).fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_fewer);
        }
    }

    /// Enters the queue, unless this thread is in it already. The runtime's functions call the
    /// driver's, which must not wait for their own caller.
    fn enter_shared(&self, access: Access) -> Option<Ticket> {
        if self.queue.has_this_thread(|_| true) {
            return None;
        }
        let note_overrun = |context| {
            if let Some(running) = self.running_replay(context) {
                running.was_overrun.store(true, Ordering::SeqCst);
            }
        };
        Some(self.queue.enter_shared(access, note_overrun))
    }

    fn enter_launch(&self, context: ContextId) -> Option<Ticket> {
        // No replay starts while a launch has been admitted, so the answer below stays true.
        let shared = self.enter_shared(Access::Context(context));
        let Some(running) = self.running_replay(context) else {
            return shared;
        };
        let replay = running.replay.clone();
        drop((shared, running));

        let exclusive = self.enter_exclusive(replay.access(), replay.timeout, replay.timeout);
        let is_still_running = self.running_replay(context).is_some();
        let Some(ExclusiveAccess { ticket }) = exclusive else {
            if is_still_running && let Some(object) = replay.object.upgrade() {
                // The failure closes the profiler, so the kernel runs once, unmeasured.
                let _ = object.with(|_| Err::<(), _>(Error::CallUnderWay));
            }
            return self.enter_shared(Access::Context(context));
        };
        if !is_still_running && let Some(ticket) = &ticket {
            ticket.downgrade(Access::Context(context));
        }
        ticket
    }
}

fn begins_capture(function: &str) -> bool {
    function.starts_with("cuStreamBegin") && function.contains("apture")
}

fn ends_capture(function: &str) -> bool {
    function.starts_with("cuStreamEndCapture")
}
