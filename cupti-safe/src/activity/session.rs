//! The part of every trace that owns CUPTI's activity state from start to finish.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::call_filter::CallFilter;
use super::flush::{self, Flush};
use super::guards::{self, Barriers, CorrelationGuard, Hazard, Hold, KindsLeftOn};
use super::pool::{Pool, SMALLEST_LIMIT};
use super::request::{API_KINDS, Function, Request, is_of_copies, is_of_kernels};
use super::setting::Applied;
use super::{Batch, Kind, Loss, buffer_callbacks, other_tools};
use crate::activity_api::ActivityApi;
use crate::faults::Fault;
use crate::in_use::InUse;
use crate::injection::{self, nvtx::markers};
use crate::{Api, Error, Library, Result, Timestamp, functions, settings};

/// CUPTI has one set of enabled kinds for the whole process.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// The number of the latest trace. Traces are numbered from 1.
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

/// How long a trace that stops holds back graphs, while it waits for those that are running.
const RUNNING_WORK_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a switch waits for a copy that is being submitted. A copy that takes longer is waiting for
/// the GPU.
const COPY_SUBMISSION_TIME: Duration = Duration::from_millis(1);
/// How long a stop holds back other copies at a time, while it waits for one that waits for the GPU. That
/// copy may depend on one of the others.
const COPY_HOLD_TIME: Duration = Duration::from_millis(50);
pub(super) const COLLECT_POLL_PERIOD: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub(super) struct Session {
    pub number: u64,
    /// The kinds that the trace was asked for.
    pub kinds: BTreeSet<Kind>,
    enabled_kinds: BTreeSet<Kind>,
    enabled_functions: Vec<Function>,
    /// Whether CUPTI may hold records of ours.
    needs_last_flush: bool,
    /// Whether records can come after the start. Kinds that list what exists give theirs at once.
    has_later_records: bool,
    /// Whether another tool had CUPTI's buffer callbacks when the trace stopped.
    pub was_taken_over: bool,
    applied: Vec<Applied>,
    /// Whether the process is about to end.
    pub is_exiting: bool,
    barriers: Barriers,
    /// Whether the trace has waited for the copies that were under way at its stop. It does so only once.
    has_awaited_copies: bool,
    correlation_guard: Option<Arc<CorrelationGuard>>,
    /// The calls that need a guard if the trace stops before the process exits.
    unguarded_calls: Option<BTreeSet<Function>>,
    _cupti: InUse,
}

impl Session {
    pub fn start(request: &Request, limit: usize) -> Result<Self> {
        if limit < SMALLEST_LIMIT {
            let (bytes, minimum) = (limit, SMALLEST_LIMIT);
            return Err(Error::MemoryLimitTooSmall { bytes, minimum });
        }
        let functions = request.functions.resolve()?;
        if request.kinds.is_empty() && functions.is_empty() {
            return Err(Error::NothingToObserve);
        }
        Self::switch_on(request, &functions, limit).map_err(Error::blame_missing_driver)
    }

    fn switch_on(request: &Request, functions: &BTreeSet<Function>, limit: usize) -> Result<Self> {
        ActivityApi::V1.claim()?;
        let _cupti = InUse::by("a trace");
        let (cupti, started) = (Library::load()?.version(), Timestamp::now()?);
        if IS_RUNNING.swap(true, Ordering::Acquire) {
            return Err(Error::TraceRunning);
        }
        let left_on = KindsLeftOn::take();
        // From here on, an early return drops `session`, which undoes what was done.
        let mut session = Self {
            number: LAST_NUMBER.fetch_add(1, Ordering::Relaxed) + 1,
            kinds: request.kinds.clone(),
            needs_last_flush: !left_on.kinds.is_empty(),
            enabled_kinds: left_on.kinds,
            enabled_functions: Vec::new(),
            has_later_records: false,
            was_taken_over: false,
            applied: Vec::new(),
            is_exiting: false,
            barriers: left_on.barriers,
            has_awaited_copies: false,
            correlation_guard: None,
            unguarded_calls: None,
            _cupti,
        };
        session.disable_all(Duration::ZERO)?;
        session.start_guards(request, functions);
        settings::freeze();
        for setting in &request.settings {
            session.applied.push(setting.apply()?);
        }
        buffer_callbacks::register()?;
        if request.is_one_by_one {
            // `Fault::FunctionNeedsKind`: in CUPTI 13.5, `cuptiActivityEnableDriverApi` has no
            // effect until some kind has been on.
            session.enable(Kind::Marker)?;
            Kind::Marker.disable()?;
            session.enabled_kinds.remove(&Kind::Marker);
        }
        // What CUPTI still holds from an earlier trace is not this trace's.
        flush::now(Flush::Everything)?;
        buffer_callbacks::take_dropped_count();

        let mut pool = Pool::new(session.number, started, limit, cupti);
        let filtered_apis = request.filtered_apis(functions, cupti);
        pool.call_filter = CallFilter {
            apis: filtered_apis.clone(),
            chosen: functions.clone(),
        };
        buffer_callbacks::open(pool);
        markers::open(&request.kinds, limit);
        // Starting barriers can take 20 ms and listing the GPUs 40 ms. Other threads launch in that
        // time, so those two come first.
        // Calls come next: then work has its call, and no kind has started CUDA before them.
        let loads = request
            .has_kernels()
            .then(Barriers::for_start)
            .unwrap_or_default();
        for &kind in request.kinds.iter().filter(|kind| kind.lists_what_exists()) {
            session.enable(kind)?;
        }
        session.enable_calls(request, functions, &filtered_apis)?;
        let others = request.kinds.difference(&session.enabled_kinds);
        let (copies, others): (Vec<Kind>, _) = others.partition(|&&kind| is_of_copies(kind));
        for kind in others {
            // A trace starts even if a call does not return in time, as a launch does not while the
            // GPU's queue is full.
            let _hold = is_of_kernels(kind).then(|| loads.hold());
            session.enable(kind)?;
        }
        session.enable_copies(&copies)?;
        session.has_later_records = request.has_later_records(functions);
        Ok(session)
    }

    /// Starts the guards. The guards start before anything is enabled, so that they see each traced
    /// call begin.
    fn start_guards(&mut self, request: &Request, functions: &BTreeSet<Function>) {
        let calls = request.traced_calls(functions);
        if request.is_until_exit {
            self.unguarded_calls = calls;
            return;
        }
        self.correlation_guard = calls.and_then(CorrelationGuard::start);
        if request.has_kernels() {
            self.barriers.add(Barriers::start(&Hazard::OF_KERNELS));
        }
        // A callback on a memset would hide its internal launch, so such a trace's guard starts at the stop.
        if request.has_copies() && !request.kinds.contains(&Kind::InternalLaunch) {
            self.barriers.add(Barriers::start(&[Hazard::Copy]));
        }
    }

    /// Leaves the subscription to other tools, for a trace that stops only as the process exits.
    pub fn end_guards(&mut self) {
        (self.barriers, self.correlation_guard) = (Barriers::default(), None);
    }

    fn enable_calls(
        &mut self,
        request: &Request,
        functions: &BTreeSet<Function>,
        filtered_apis: &[Api],
    ) -> Result<()> {
        for (api, kind) in API_KINDS {
            let mut chosen = functions
                .iter()
                .filter(|&&(owner, _)| owner == api)
                .peekable();
            if request.kinds.contains(&kind) || filtered_apis.contains(&api) {
                self.enable(kind)?;
            } else if request.is_one_by_one {
                chosen.try_for_each(|&function| self.enable_function(function))?;
            } else if chosen.peek().is_some() {
                // `Fault::LateFunctionIgnored`: up to 13.0, `cuptiActivityEnableDriverApi` cannot
                // add a function once CUDA has started. It can still take one away.
                self.enable(kind)?;
                let all = api.functions().map(|(id, _)| (api, id));
                all.filter(|function| !functions.contains(function))
                    .try_for_each(|other| switch(other, false))?;
            }
        }
        Ok(())
    }

    /// CUPTI ignores a copy whose beginning it has missed, so a start need not wait for a long one.
    fn enable_copies(&mut self, kinds: &[Kind]) -> Result<()> {
        let _hold = (!kinds.is_empty())
            .then(|| Barriers::current(Hazard::Copy).hold_within(COPY_SUBMISSION_TIME));
        kinds.iter().try_for_each(|&kind| self.enable(kind))
    }

    fn enable(&mut self, kind: Kind) -> Result<()> {
        kind.enable()?;
        self.enabled_kinds.insert(kind);
        self.needs_last_flush = true;
        Ok(())
    }

    fn enable_function(&mut self, function: Function) -> Result<()> {
        switch(function, true)?;
        self.enabled_functions.push(function);
        self.needs_last_flush = true;
        Ok(())
    }

    /// Has CUPTI begin no more records. Like `stop`, this method takes every step even if one
    /// fails, and returns the first error.
    pub fn switch_off(&mut self) -> Result<()> {
        if let Some(calls) = self.unguarded_calls.take()
            && !self.is_exiting
            && let Some(guard) = CorrelationGuard::start(calls)
        {
            guard.keep();
        }
        // Ending callbacks waits for their handlers, which a signal may have stopped.
        if let Some(guard) = self.correlation_guard.take_if(|_| self.is_exiting) {
            guard.keep();
        }
        let mut result = Ok(());
        if !self.enabled_kinds.is_empty() {
            // `Fault::UnifiedMemoryEventsLost`: up to 13.0, `cuptiActivityDisable` discards the
            // events that CUPTI has not yet fetched from the driver. A flush fetches them.
            result = flush::now(Flush::Finished);
        }
        let copy_timeout = match mem::replace(&mut self.has_awaited_copies, true) {
            false => guards::DRAIN_TIMEOUT,
            true => Duration::ZERO,
        };
        result = result.and(self.disable_all(copy_timeout));
        markers::close(&self.kinds);
        result
    }

    /// Switches off each kind and function. The kinds of kernels stay in `enabled_kinds` if
    /// switching them off could deadlock, and those of copies if a copy outlasts `copy_timeout`.
    fn disable_all(&mut self, copy_timeout: Duration) -> Result<()> {
        let hold = self.hold_calls();
        let must_hold_graphs =
            hold.is_some() && !self.is_exiting && Fault::GraphTimesOverwritten.is_present();
        let graphs = must_hold_graphs.then(Barriers::hold_graphs).flatten();
        let mut result = self.disable_copies(COPY_SUBMISSION_TIME);
        let can_disable = |kind| !is_of_copies(kind) && (hold.is_some() || !is_of_kernels(kind));
        result = result.and(self.disable_where(can_disable));
        for function in self.enabled_functions.drain(..) {
            result = result.and(switch(function, false));
        }
        drop(hold);
        let start = Instant::now();
        while self.traces_copies() && start.elapsed() < copy_timeout && !injection::is_exiting() {
            thread::sleep(COPY_SUBMISSION_TIME);
            result = result.and(self.disable_copies(COPY_HOLD_TIME));
        }
        if let Some(_graphs) = graphs {
            // A graph that is still running then gets no times, since it would get wrong ones later.
            let request_count = buffer_callbacks::request_count();
            let timeout = RUNNING_WORK_TIMEOUT.saturating_sub(start.elapsed());
            result = result.and(self.collect(request_count, timeout, Flush::Everything));
        }
        if self.enabled_kinds.is_empty() {
            let barriers = mem::take(&mut self.barriers);
            // Ending callbacks waits for their handlers, which a signal may have stopped.
            if self.is_exiting {
                barriers.keep();
            }
        }
        result
    }

    fn traces_copies(&self) -> bool {
        self.enabled_kinds.iter().any(|&kind| is_of_copies(kind))
    }

    /// Switches off the kinds of copies, unless a copy is still under way after `timeout`.
    fn disable_copies(&mut self, timeout: Duration) -> Result<()> {
        if !self.traces_copies() {
            return Ok(());
        }
        // `Fault::InterruptedCopyCrash` needs a later trace, which a process that is exiting does not have.
        let barrier = (!self.is_exiting)
            .then(|| Barriers::start_late(&[Hazard::Copy]).ok())
            .flatten()
            .unwrap_or_default();
        let hold = barrier.hold_within(timeout);
        self.barriers.add(barrier);
        self.disable_where(|kind| hold.is_drained && is_of_copies(kind))
    }

    fn disable_where(&mut self, is_chosen: impl Fn(Kind) -> bool) -> Result<()> {
        let chosen: BTreeSet<_>;
        (chosen, self.enabled_kinds) = self
            .enabled_kinds
            .iter()
            .partition(|&&kind| is_chosen(kind));
        let results: Vec<_> = chosen.into_iter().map(Kind::disable).collect();
        results.into_iter().collect()
    }

    /// Has CUPTI return the finished buffers among the first `request_count` that it was given.
    /// Returns whether none is left.
    pub fn collect_finished(&self, request_count: u64) -> Result<bool> {
        flush::now(Flush::Finished)?;
        Ok(buffer_callbacks::count_in_flight(self.number, request_count) == 0)
    }

    /// Gives the work that is on the GPU some time to finish, and has CUPTI return its buffers. Ends
    /// with the `last` kind of flush if any is left after `timeout`, or once the process begins to
    /// exit, since the exiting thread waits for the caller.
    pub fn collect(&self, request_count: u64, timeout: Duration, last: Flush) -> Result<()> {
        let (deadline, was_exiting) = (Instant::now() + timeout, injection::is_exiting());
        while !self.collect_finished(request_count)? {
            if Instant::now() >= deadline || injection::is_exiting() != was_exiting {
                return flush::now(last);
            }
            thread::sleep(COLLECT_POLL_PERIOD);
        }
        Ok(())
    }

    /// Holds back the calls that could deadlock. Returns `None` if no kernels are traced, or if it is
    /// not safe to switch them off now.
    fn hold_calls(&mut self) -> Option<Hold> {
        let has_kernels = self.enabled_kinds.iter().any(|&kind| is_of_kernels(kind));
        if !Fault::GraphLaunchDeadlock.is_present() {
            // The releases that can deadlock with a load are among those that can with a graph.
            return has_kernels.then(Hold::new);
        } else if !has_kernels || self.is_exiting {
            return None;
        }
        let barriers = Barriers::start_late(&Hazard::OF_KERNELS).ok()?;
        let hold = barriers.hold();
        self.barriers.add(barriers);
        hold.is_drained.then_some(hold)
    }

    /// Registers this crate's buffer callbacks again, in case another tool has replaced them. A
    /// buffer of that tool's that CUPTI then completes shows the takeover. Its records are lost.
    pub fn reclaim_callbacks(&mut self) -> Result<()> {
        let foreign_before = buffer_callbacks::foreign_buffers();
        buffer_callbacks::register()?;
        flush::now(Flush::Finished)?;
        self.was_taken_over |= buffer_callbacks::foreign_buffers() > foreign_before;
        Ok(())
    }

    /// Has the trace end in the way that is safe in a process that is about to end.
    pub fn prepare_for_exit(&mut self) -> Result<()> {
        self.is_exiting = true;
        self.reclaim_callbacks()
    }

    /// Ends the recording.
    pub fn stop(&mut self) -> Result<()> {
        let calls_before = buffer_callbacks::callback_count();
        let mut result = self.switch_off();
        if !self.enabled_kinds.is_empty() {
            let (kinds, barriers) = (
                mem::take(&mut self.enabled_kinds),
                mem::take(&mut self.barriers),
            );
            KindsLeftOn { kinds, barriers }.store();
        }
        if mem::take(&mut self.needs_last_flush) {
            result = result.and(flush::now(Flush::Everything));
        }
        for setting in self.applied.drain(..).rev() {
            result = result.and(setting.undo());
        }
        buffer_callbacks::close();
        // The other tool's callbacks may have been destroyed if the process is exiting.
        let needs_check = mem::take(&mut self.has_later_records) && !self.is_exiting;
        if needs_check && result.is_ok() && buffer_callbacks::callback_count() == calls_before {
            self.was_taken_over = other_tools::has_replaced_callbacks();
        }
        result
    }

    /// Returns the pool, and the loss of records on their way into it. Call `stop` first.
    pub fn take_pool(&mut self) -> (Pool, Loss) {
        let mut pool = buffer_callbacks::take_pool().expect("a session has a pool until it ends");
        let dropped = pool.count_dropped(buffer_callbacks::take_dropped_count());
        let loss = Loss::new(dropped.filter(|_| !self.was_taken_over), pool.in_flight);
        (pool, loss)
    }
}

/// Returns the NVTX calls that an injected tool has got since the last time, and the loss among them.
pub(super) fn injected_markers(kinds: &BTreeSet<Kind>) -> (Batch, Loss) {
    let (records, dropped) = markers::take(kinds);
    (records.into_iter().collect(), Loss::new(dropped, 0))
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.stop();
        buffer_callbacks::take_pool();
        IS_RUNNING.store(false, Ordering::Release);
    }
}

fn switch((api, id): Function, is_on: bool) -> Result<()> {
    // SAFETY: neither call takes a pointer.
    functions::ignore_unknown_function(unsafe {
        match api {
            Api::Driver => cupti!(cuptiActivityEnableDriverApi(id, is_on.into())),
            Api::Runtime => cupti!(cuptiActivityEnableRuntimeApi(id, is_on.into())),
        }
    })
}
