//! The calls that are under way or held back, in the order of their arrival.
//!
//! An entry is admitted once no earlier entry conflicts with it, so no thread starves another.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::ffi::{self, Thread};
use crate::{ContextId, DeviceId};

/// How often a waiting thread looks for a deadline that has passed.
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// What a call needs while it is under way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// A kernel's launch, which uses one context.
    Context(ContextId),
    /// A copy or the like, which can reach the memory of any GPU.
    AnyContext,
    /// A measured launch, which has a context and its GPU's counters to itself.
    Exclusive(ContextId, DeviceId),
}

impl Access {
    fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Exclusive(_, device), Self::Exclusive(_, other)) => device == other,
            (Self::Exclusive(context, _), shared) | (shared, Self::Exclusive(context, _)) => {
                shared == Self::AnyContext || shared == Self::Context(context)
            }
            _ => false,
        }
    }

    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Exclusive(..))
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    number: u64,
    thread: Thread,
    access: Access,
    /// This is `None` while the call is held back.
    admitted: Option<Instant>,
    /// How long after its admission an exclusive entry holds others back.
    timeout: Duration,
}

impl Entry {
    fn is_behind(&self, other: &Self) -> bool {
        other.number < self.number
            && other.thread != self.thread
            && other.access.conflicts_with(self.access)
    }

    /// Returns whether others wait for this entry with no time limit of their own.
    fn has_priority(&self) -> bool {
        match self.admitted {
            None => true,
            Some(admitted) => self.access.is_exclusive() && admitted.elapsed() < self.timeout,
        }
    }
}

#[derive(Debug, Default)]
struct State {
    entries: Vec<Entry>,
    last_number: u64,
    is_closed: bool,
}

#[derive(Debug, Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

impl Queue {
    /// Waits for earlier exclusive entries. Calls `on_timeout` with the context of each that has
    /// run out of time.
    pub fn enter_shared(
        self: &Arc<Self>,
        access: Access,
        on_timeout: impl Fn(ContextId),
    ) -> Ticket {
        let (ticket, entry) = self.join(access, Duration::ZERO);
        let state = self.wait_for_turn(&entry);
        for other in state.entries.iter().filter(|other| entry.is_behind(other)) {
            if let Access::Exclusive(context, _) = other.access {
                on_timeout(context);
            }
        }
        self.admit(state, &entry);
        ticket
    }

    /// Waits for exclusive access. Returns `None` if the calls under way do not return within
    /// `drain_timeout`. Later calls are held back for `hold_timeout` at most.
    pub fn enter_exclusive(
        self: &Arc<Self>,
        access: Access,
        drain_timeout: Duration,
        hold_timeout: Duration,
    ) -> Option<Ticket> {
        let (ticket, entry) = self.join(access, hold_timeout);
        let is_blocked = |state: &mut State| {
            !state.is_closed && state.entries.iter().any(|other| entry.is_behind(other))
        };
        let state = self.wait_for_turn(&entry);
        let mut state = self.wait_while(state, drain_timeout, is_blocked);
        if is_blocked(&mut state) {
            return None;
        }
        self.admit(state, &entry);
        Some(ticket)
    }

    /// Returns whether this thread has an entry with such access.
    pub fn has_this_thread(&self, is_wanted: impl Fn(Access) -> bool) -> bool {
        let is_own = |entry: &Entry| entry.thread == Thread::current() && is_wanted(entry.access);
        ffi::lock(&self.state).entries.iter().any(is_own)
    }

    /// Returns whether every exclusive entry has gone within `timeout`.
    pub fn wait_for_exclusive_entries(&self, timeout: Duration) -> bool {
        let has_exclusive =
            |state: &mut State| (state.entries.iter()).any(|entry| entry.access.is_exclusive());
        !has_exclusive(&mut self.wait_while(ffi::lock(&self.state), timeout, has_exclusive))
    }

    /// Lets every call go on, since the exits that would admit them will no longer be seen.
    pub fn close(&self) {
        ffi::lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }

    fn join(self: &Arc<Self>, access: Access, timeout: Duration) -> (Ticket, Entry) {
        let mut state = ffi::lock(&self.state);
        state.last_number += 1;
        let entry = Entry {
            number: state.last_number,
            thread: Thread::current(),
            access,
            admitted: None,
            timeout,
        };
        state.entries.push(entry);
        let ticket = Ticket {
            queue: self.clone(),
            number: entry.number,
        };
        (ticket, entry)
    }

    fn wait_for_turn(&self, entry: &Entry) -> MutexGuard<'_, State> {
        let must_wait = |state: &mut State| {
            let is_ahead = |other: &Entry| entry.is_behind(other) && other.has_priority();
            !state.is_closed && state.entries.iter().any(is_ahead)
        };
        let mut state = ffi::lock(&self.state);
        while must_wait(&mut state) {
            state = self.wait_while(state, POLL_PERIOD, must_wait);
        }
        state
    }

    fn admit(&self, mut state: MutexGuard<'_, State>, entry: &Entry) {
        state.entry(entry.number).admitted = Some(Instant::now());
        self.changed.notify_all();
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        timeout: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waited = self.changed.wait_timeout_while(state, timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

impl State {
    fn entry(&mut self, number: u64) -> &mut Entry {
        let found = self.entries.iter_mut().find(|entry| entry.number == number);
        found.expect("an entry lives as long as its ticket")
    }
}

/// A place in the queue, which is given up when this is dropped.
#[derive(Debug)]
pub struct Ticket {
    queue: Arc<Queue>,
    number: u64,
}

impl Ticket {
    /// Gives up exclusive access, and keeps the place.
    pub fn downgrade(&self, access: Access) {
        ffi::lock(&self.queue.state).entry(self.number).access = access;
        self.queue.changed.notify_all();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = ffi::lock(&self.queue.state);
        state.entries.retain(|entry| entry.number != self.number);
        self.queue.changed.notify_all();
    }
}
