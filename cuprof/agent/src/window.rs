//! A window, which is one period of tracing.

use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Result, bail};
use cuprof_format::{ApiDetail, Contents, GraphDetail, Metadata, SECOND, WindowEnd};
use cupti_safe::activity::{Batch, Kind, Loss, StreamingTrace, Trace};
use cupti_safe::injection::ExecOutlook;
use cupti_safe::nvtx::Domain;
use cupti_safe::range_profiler::LaunchProfiler;

use crate::api_warm_up::ApiWarmUp;
use crate::clock::Clock;
use crate::connection::Connection;
use crate::lock::lock;
use crate::observations::Observations;
use crate::protocol::Config;
use crate::ranges::{self, Unsent};
use crate::stacks;
use crate::translator::{PROBE_DOMAIN, Translator};
use crate::watchdog::Checks;

/// A graph's work comes node by node, in records of these kinds. The markers are those of
/// `cupti_safe::nvtx`, which goes straight to CUPTI.
const KINDS: [Kind; 9] = [
    Kind::Kernel,
    Kind::Memcpy,
    Kind::PeerCopy,
    Kind::Memset,
    Kind::MemoryOperation,
    Kind::MemoryPool,
    Kind::Marker,
    Kind::ObjectName,
    Kind::DeviceInfo,
];

/// The most memory that the trace's buffers may take. Only a stalled disk brings them near this limit.
const MEMORY_LIMIT: usize = 256 << 20;
/// How long a window that has ended waits for its work to finish.
const DRAIN_TIMEOUT: u64 = 5 * SECOND;

const RECORDS_TAKEN: &str = "another profiler in the program took CUPTI's records, and cuprof got none \
                     after that\nTurn off the program's own, such as torch.profiler or jax.profiler.";

const NO_CALLS: &str = "CUPTI recorded kernels and none of their calls, as it does once another profiler \
                        in the program has run\nTurn off the program's own, or give --api none.";
/// A launch that is under way as a window opens may have a kernel and no call.
const MAX_LAUNCHES_WITHOUT_CALLS: u64 = 1000;

#[derive(Debug)]
pub struct Window {
    api: ApiDetail,
    trace: StreamingTrace,
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    observations: Arc<Observations>,
    /// This is `None` while kernels are measured, since a replayed kernel is slow by design.
    checks: Option<Checks>,
    end: Option<End>,
}

#[derive(Clone, Copy, Debug)]
struct End {
    time: u64,
    ranges_dropped: u64,
}

impl End {
    /// Returns how many records and NVTX events the window has dropped, if that is known.
    fn dropped(self, loss: Loss) -> Option<u64> {
        let records = loss.dropped().filter(|_| loss.damaged_buffers() == 0)?;
        Some(records + self.ranges_dropped)
    }
}

impl Window {
    pub fn open(
        config: &Config,
        connection: Arc<Connection>,
        translator: Arc<Mutex<Translator>>,
        metrics: Option<&LaunchProfiler>,
        warm_up: &mut ApiWarmUp,
    ) -> Result<Self> {
        stacks::set_in_window(true);
        lock(&translator).stale_graph_records.window_end = None;
        let observations = lock(&translator).observations.clone();
        let builder = Trace::builder().kinds(KINDS).memory_limit(MEMORY_LIMIT);
        let mut builder =
            builder.kinds((config.graphs == GraphDetail::Whole).then_some(Kind::Graph));
        if !(config.has_duration || config.has_duty || config.profiler_api) {
            builder = builder.until_exit();
        }
        let (clock, for_handler) = (config.clock, translator.clone());
        let send = move |batch: &Batch| lock(&for_handler).send(batch);
        let trace = match config.api {
            ApiDetail::None => builder.stream(send),
            ApiDetail::All => (builder.kinds([Kind::DriverApi, Kind::RuntimeApi])).stream(send),
            _ => warm_up.stream(builder, send),
        }?;
        if let Some(metrics) = metrics {
            metrics.resume();
        }
        connection.send_metadata(Metadata::WindowStart { time: clock.now() });
        ranges::resume();
        lock(&observations.allocations).start_window();
        let window = Self {
            api: config.api,
            trace,
            clock,
            connection,
            translator,
            observations,
            checks: config.measuring.is_none().then(Checks::new),
            end: None,
        };
        // What came before CUDA's start may have filled the queue.
        window.send_ranges(ranges::take());
        Ok(window)
    }

    /// Sends the events that do not come from CUPTI. Call this method several times a second.
    pub fn send_queued(&self) {
        if self.has_ended() {
            return;
        }
        self.send_ranges(ranges::take());
        let allocations = lock(&self.observations.allocations).take_events();
        lock(&self.translator).send_unrecorded(allocations, false);

        // CUPTI gives its records to whoever called `cuptiActivityRegisterCallbacks` last,
        // and tells nobody. So a probe, which is a mark of the agent's own, is always on its way. If
        // the probe never arrives, another profiler has the records.
        static DOMAIN: LazyLock<Domain> = LazyLock::new(|| Domain::new(PROBE_DOMAIN));
        if !std::mem::replace(&mut lock(&self.translator).is_probe_pending, true) {
            DOMAIN.mark("probe");
        }
    }

    /// Looks for a hang or a fault of the GPU. Call this method several times a second.
    pub fn watch(&mut self) {
        if let (None, Some(checks)) = (self.end, &mut self.checks) {
            checks.run_if_due(&mut self.trace, &self.translator);
        }
    }

    /// Hands over the records of the work that has finished. Returns whether CUPTI still has others.
    pub fn flush_finished(&mut self) -> bool {
        (self.trace.flush_finished()).is_ok_and(|loss| loss.unreturned_buffers() > 0)
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Ends the window, and returns whether it is time to close it. Until then, the window's work is
    /// still on the GPU.
    pub fn wind_down(&mut self) -> Result<bool> {
        // A short window has had no probe yet.
        self.send_queued();
        let end = self.end();
        lock(&self.translator).stale_graph_records.window_end = Some(end.time);
        Ok(self.trace.wind_down()? || self.clock.now() > end.time + DRAIN_TIMEOUT)
    }

    fn end(&mut self) -> End {
        if let Some(end) = self.end {
            return end;
        }
        let unsent = ranges::pause();
        let ranges_dropped = unsent.dropped;
        self.send_ranges(unsent);
        let time = self.clock.now();
        *self.end.insert(End {
            time,
            ranges_dropped,
        })
    }

    fn send_ranges(&self, unsent: Unsent) {
        self.connection.send(Contents::Metadata(unsent.metadata));
        self.connection.send(Contents::Events(unsent.events));
    }

    /// Sends all that the window has recorded so far, and the problem that closing it would find.
    /// Returns the end that the window would have now.
    pub fn flush(&mut self, outlook: ExecOutlook) -> WindowEnd {
        self.send_queued();
        let end = self.end.unwrap_or_else(|| End {
            time: self.clock.now(),
            ranges_dropped: ranges::dropped(),
        });
        let loss = match outlook {
            ExecOutlook::Likely => self.trace.flush().ok(),
            // The process will probably go on, so work that is running must still get its times.
            _ => (self.trace.flush_finished().ok()).filter(|loss| loss.unreturned_buffers() == 0),
        };
        send_held_events(&self.translator);
        // Only a trace that finishes can tell by itself that it was taken over.
        let outcome = Outcome::new(&lock(&self.translator), self.api, end, loss, false);
        if let Some(problem) = outcome.problem {
            self.connection.send_problem(problem);
        }
        outcome.window_end
    }

    pub fn close(mut self) -> Result<()> {
        let end = self.end();
        let summary = self.trace.finish()?;
        send_held_events(&self.translator);
        let allocations = lock(&self.observations.allocations).end_window();
        lock(&self.translator).send_unrecorded(allocations, true);

        let (loss, was_taken_over) = (Some(summary.loss()), summary.was_taken_over());
        let outcome = Outcome::new(&lock(&self.translator), self.api, end, loss, was_taken_over);
        lock(&self.translator).end_window();
        (self.connection).send_metadata(Metadata::WindowEnd(outcome.window_end));
        if let Some(problem) = outcome.problem {
            bail!(problem);
        }
        Ok(())
    }
}

/// What the checks at a window's end have found.
struct Outcome {
    window_end: WindowEnd,
    problem: Option<&'static str>,
}

impl Outcome {
    /// Checks a window whose records have all been through `translator`.
    fn new(
        translator: &Translator,
        api: ApiDetail,
        end: End,
        loss: Option<Loss>,
        was_taken_over: bool,
    ) -> Self {
        let has_dropped_nothing = loss.is_some_and(|loss| loss.dropped() == Some(0));
        let was_taken = was_taken_over || translator.is_probe_pending && has_dropped_nothing;
        let lacks_calls = translator.launches_without_calls() > MAX_LAUNCHES_WITHOUT_CALLS;
        let problem = if was_taken {
            Some(RECORDS_TAKEN)
        } else if lacks_calls && api != ApiDetail::None {
            Some(NO_CALLS)
        } else {
            None
        };
        let loss = loss.filter(|_| !was_taken);
        let dropped = loss.and_then(|loss| end.dropped(loss));
        let window_end = WindowEnd::new(end.time, dropped, translator.launches_so_far());
        Self {
            window_end,
            problem,
        }
    }
}

/// Sends the events that wait until all of a trace's records have come.
fn send_held_events(translator: &Mutex<Translator>) {
    let mut translator = lock(translator);
    let mut events = translator.replays.take_unmeasured();
    events.extend(lock(&translator.observations.allocations).take_frees_of_destroyed_contexts());
    translator.send_unrecorded(events, true);
}
