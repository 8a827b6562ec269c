//! A trace that hands its records over as they come.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cupti_sys::Cupti;
use serde::{Deserialize, Serialize};

use super::buffer_callbacks::{self, Task};
use super::flush::{self, Flush};
use super::held::HeldRecords;
use super::session::{COLLECT_POLL_PERIOD, Session, injected_markers};
use super::stepping::RecordSizes;
use super::{Batch, Kind, Loss, Record, exit};
use crate::os::thread::spawn_and_await_start;
use crate::{Error, Result, injection};

/// Unfinished records get this long to be finished, before CUPTI is forced to return them.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// A running trace that hands its records to a handler, on a thread of its own.
/// Dropping the trace stops it and waits for the handler, as [`finish`](Self::finish) does. If the
/// handler itself drops the trace, the records not yet handed over are discarded.
///
/// ```no_run
/// use cupti_safe::activity::{Kind, Trace};
///
/// # fn run_and_wait_for_the_gpu() {}
/// let trace = Trace::builder().kinds([Kind::Kernel]).stream(|batch| {
///     for record in batch.records() {
///         println!("{:?}", record.duration());
///     }
/// })?;
/// run_and_wait_for_the_gpu();
/// println!("lost: {}", trace.finish()?.loss());
/// # Ok::<(), cupti_safe::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a trace stops it"]
pub struct StreamingTrace {
    thread: Option<JoinHandle<Result<Summary>>>,
    session: Session,
    /// CUPTI had been given this many buffers when the trace began to wind down.
    requests_before_stop: Option<u64>,
}

impl StreamingTrace {
    pub(super) fn new(
        session: Session,
        flush_period: Duration,
        handler: impl FnMut(&Batch) + Send + 'static,
    ) -> Result<Self> {
        flush::guard_exit();
        let (trace, kinds) = (session.number, session.kinds.clone());
        let spawned = spawn_and_await_start("cupti-records", move || {
            injection::awaited_by_finish(|| deliver(trace, &kinds, flush_period, handler))
        });
        let thread = Some(spawned.map_err(|error| Error::NoThread(error.kind()))?);
        Ok(Self {
            thread,
            session,
            requests_before_stop: None,
        })
    }

    /// Stops recording, and waits until the handler has had every record and has
    /// been dropped. So do not hold a lock that the handler takes. What
    /// [`Trace::finish`](super::Trace::finish) says of synchronizing holds here too.
    ///
    /// If the handler panicked, the error says so. If another profiler has taken the records over,
    /// the [summary](Summary::was_taken_over) says so, and this method takes CUPTI's buffer
    /// callbacks back from that profiler.
    ///
    /// Finding that out calls the other profiler. So in a process that is exiting, call
    /// [`finish_while_exiting`](Self::finish_while_exiting) instead. In an
    /// [injected tool](crate::injection), this method does that by itself.
    ///
    /// # Panics
    ///
    /// This method panics if the handler itself calls it.
    pub fn finish(self) -> Result<Summary> {
        if injection::is_exiting() {
            self.finish_while_exiting()
        } else {
            self.stop_and_join()
        }
    }

    fn stop_and_join(mut self) -> Result<Summary> {
        let mut stopped = self.session.stop();
        // Taking the callbacks back any earlier would hide the takeover from the check in `stop`.
        if self.session.was_taken_over && !self.session.is_exiting {
            stopped = stopped.and(self.session.reclaim_callbacks());
        }
        let thread = self
            .thread
            .take()
            .expect("only `finish` and `drop` take it");
        let mut summary = thread.join().map_err(Error::from_panic)??;
        stopped?;
        let (pool, loss) = self.session.take_pool();
        summary.loss = summary.loss.and(loss);
        summary.peak_bytes = pool.peak_bytes();
        summary.was_taken_over = self.session.was_taken_over;
        Ok(summary)
    }

    /// Does what [`finish`](Self::finish) does, in a process that is about to end.
    ///
    /// This method first takes CUPTI's buffer callbacks back from any other profiler.
    /// Finishing makes CUPTI return buffers, and PyTorch's profiler corrupts the heap if it is
    /// called after its destructors have run.
    ///
    /// This method starts no [guard](super#stopping-while-other-threads-run), and waits for no
    /// other thread's launch, which a signal may have stopped half way. Where switching kernels off
    /// could deadlock, it leaves them on. Records that are unfinished get 200 ms to be finished.
    pub fn finish_while_exiting(mut self) -> Result<Summary> {
        self.session.prepare_for_exit()?;
        // A buffer that is forced back while a thread writes to it ends in a damaged record.
        let start = Instant::now();
        while !self.wind_down()? && start.elapsed() < DRAIN_TIMEOUT {
            thread::sleep(COLLECT_POLL_PERIOD);
        }
        self.stop_and_join()
    }

    /// Waits until the handler has had every record so far, and returns what has been lost until
    /// now. The trace goes on. This is for a process that may be about to end, as before `exec`.
    ///
    /// Work that is still running 200 ms later is handed over with no times. Do not hold a lock
    /// that the handler takes. The handler itself gets an error.
    pub fn flush(&mut self) -> Result<Loss> {
        self.flush_then(Flush::Everything)
    }

    /// Does what [`flush`](Self::flush) does, but leaves a buffer with CUPTI if its work is still
    /// running, so that the work gets its times later. The result counts such buffers as unreturned.
    pub fn flush_finished(&mut self) -> Result<Loss> {
        self.flush_then(Flush::Finished)
    }

    /// Gives unfinished records some time, and ends with the `last` kind of flush if there still are any.
    fn flush_then(&mut self, last: Flush) -> Result<Loss> {
        self.check_not_in_handler()?;
        let (trace, request_count) = (self.session.number, buffer_callbacks::request_count());
        self.session.collect(request_count, DRAIN_TIMEOUT, last)?;
        // A forced flush leaves buffers too, if it has given them to another profiler.
        let unreturned = Loss::new(
            Some(0),
            buffer_callbacks::count_in_flight(trace, request_count),
        );
        let loss = buffer_callbacks::await_reader(trace).unwrap_or(Loss::UNKNOWN);
        Ok(loss.and(unreturned))
    }

    /// Returns how long CUPTI has held its oldest buffer, or `None` if it holds none.
    ///
    /// A time well over the [flush period](super::TraceBuilder::flush_period) means that the GPU has had
    /// unfinished work at each flush. [`peek`](Self::peek) says which.
    pub fn longest_held(&self) -> Option<Duration> {
        buffer_callbacks::earliest_request(self.session.number).map(|time| time.elapsed())
    }

    /// Looks into the buffers that CUPTI holds, and calls `on_unfinished` for each kernel, copy, memset
    /// and graph that has no times yet. Use this method to find the kernel in which a program hangs.
    ///
    /// CUPTI finishes a buffer's records in order, and stops at the first whose work is not over. So only
    /// the oldest work is sure to be unfinished. Later work on another stream may be over.
    ///
    /// The records come in no particular order, and their times are missing. CUPTI keeps them, so the
    /// trace's handler still gets each one once its work has finished, with its true times.
    ///
    /// The *finished* work and calls in those buffers go to the handler before this method returns,
    /// and do not come a second time. So do not hold a lock that the handler takes.
    ///
    /// Returns whether every record could be read. NVIDIA does not document how an unfinished record
    /// looks, so a release after 13.5 may give `false`.
    ///
    /// This method flushes. A flush waits for a thread that is in `cudaFree` or that loads a module,
    /// and such a thread waits for the running kernels. To avoid that wait, call
    /// [`Library::use_pinned_gpu_buffers`](crate::Library::use_pinned_gpu_buffers) first.
    pub fn peek(&mut self, mut on_unfinished: impl FnMut(Record)) -> Result<bool> {
        self.check_not_in_handler()?;
        let (trace, cupti) = (self.session.number, Cupti::load()?);
        flush::now(Flush::Finished)?;
        let (mut sizes, mut is_whole) = (RecordSizes::default(), true);
        for buffer in buffer_callbacks::held_buffers(trace) {
            let records = HeldRecords::read(cupti, &buffer, &mut sizes);
            let finished = records.iter().flat_map(HeldRecords::finished).collect();
            // The copy says nothing if CUPTI has returned the buffer meanwhile.
            if buffer_callbacks::hand_over_early(&buffer, finished) {
                is_whole &= records.as_ref().is_some_and(|records| records.is_whole);
                let unfinished = records.iter().flat_map(HeldRecords::unfinished);
                unfinished.for_each(&mut on_unfinished);
            }
        }
        buffer_callbacks::await_reader(trace);
        Ok(is_whole)
    }

    fn check_not_in_handler(&self) -> Result<()> {
        let own_id = thread::current().id();
        if (self.thread.as_ref()).is_some_and(|handler| handler.thread().id() == own_id) {
            return Err(Error::FlushInHandler);
        }
        Ok(())
    }

    /// Stops recording new activity, and returns whether the work that has been recorded is over.
    ///
    /// This ends a trace without making the program wait for the GPU: ask again from time to time,
    /// and [`finish`](Self::finish) once the answer is `true`. Give up at some point, since a
    /// kernel may run for ever. If the program has launched graphs, or is in a copy, the first call may
    /// [wait for the GPU, and hold back further graphs or copies](super#stopping-while-other-threads-run).
    ///
    /// A graph that was made during the trace may give records until the trace finishes. Those
    /// records have the correlation id of the last call that was traced.
    pub fn wind_down(&mut self) -> Result<bool> {
        self.session.switch_off()?;
        // Later buffers do not count: a graph that was made during the trace may go on filling them.
        let request_count = *self
            .requests_before_stop
            .get_or_insert_with(buffer_callbacks::request_count);
        self.session.collect_finished(request_count)
    }

    /// Lets the trace run until the process exits, and then gives `then` the result of
    /// [`finish`](Self::finish). This is for a library that does not own `main`.
    ///
    /// [`Tool`](crate::injection::Tool) does more for such a library. `then` does not run if the process is killed or calls `_exit`, nor in a forked child.
    /// Work that is still running 200 ms later is counted in the loss. The
    /// thread that exits must not hold a lock that the handler takes.
    pub fn finish_at_exit(mut self, then: impl FnOnce(Result<Summary>) + Send + 'static) {
        self.session.end_guards();
        exit::defer(move || then(self.finish_while_exiting()));
    }
}

impl Drop for StreamingTrace {
    fn drop(&mut self) {
        let _ = self.session.stop();
        let is_another = |thread: &JoinHandle<_>| thread.thread().id() != thread::current().id();
        if let Some(thread) = self.thread.take().filter(is_another) {
            let _ = thread.join().map_err(Error::from_panic);
        }
    }
}

/// Gives each batch to `handler`, on the trace's thread. After a panic the thread goes on emptying
/// buffers, so that the traced program notices nothing.
fn deliver(
    trace: u64,
    kinds: &BTreeSet<Kind>,
    period: Duration,
    mut handler: impl FnMut(&Batch),
) -> Result<Summary> {
    let mut outcome = Ok(Summary {
        records: 0,
        loss: Loss::NOTHING,
        peak_bytes: 0,
        was_taken_over: false,
    });
    let mut hand_over = |outcome: &mut Result<Summary>, batch: &Batch, loss: Loss| {
        let Ok(summary) = outcome else { return };
        summary.records += batch.len() as u64;
        summary.loss = summary.loss.and(loss);
        if !batch.is_empty()
            && let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| handler(batch)))
        {
            *outcome = Err(Error::from_panic(panic));
        }
    };
    let (mut last_flush, mut has_just_flushed) = (Instant::now(), false);
    loop {
        let task = buffer_callbacks::next_task(trace, last_flush, period, has_just_flushed);
        has_just_flushed = matches!(task, Task::Flush);
        // Markers are taken after the batch and handed over before it, so they precede its calls.
        let (markers, marker_loss) = injected_markers(kinds);
        hand_over(&mut outcome, &markers, marker_loss);
        match task {
            Task::Stop => return outcome,
            Task::Flush => {
                flush::periodically();
                last_flush = Instant::now();
            }
            Task::Reply(waiter) => {
                let _ = waiter.send(outcome.as_ref().map_or(Loss::UNKNOWN, Summary::loss));
            }
            Task::Read(batch) => {
                hand_over(&mut outcome, &batch, batch.loss());
                buffer_callbacks::recycle(batch);
            }
        }
    }
}

/// How a [`StreamingTrace`] went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    records: u64,
    loss: Loss,
    peak_bytes: usize,
    was_taken_over: bool,
}

impl Summary {
    /// Returns how many records the handler got.
    pub fn record_count(&self) -> u64 {
        self.records
    }

    /// Returns what the handler did not get. Check the loss before trusting a total.
    pub fn loss(&self) -> Loss {
        self.loss
    }

    /// Returns whether another profiler in the process was found to have taken CUPTI's records
    /// over. The number of [dropped](Loss::dropped) records is then unknown.
    ///
    /// A trace that [finishes while the process exits](StreamingTrace::finish_while_exiting) can
    /// tell only if CUPTI still holds a buffer of that profiler's.
    pub fn was_taken_over(&self) -> bool {
        self.was_taken_over
    }

    /// Returns the most memory that buffers took at once.
    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes
    }
}
