//! The builder that describes a trace.

use std::mem;
use std::time::Duration;

use super::request::{Request, is_of_kernels};
use super::session::Session;
use super::{Batch, Kind, Record, Setting, StreamingTrace, Trace};
use crate::{Error, Functions, Result, older_graphs};

const STREAMING_MEMORY_LIMIT: usize = 64 << 20;
const FLUSH_PERIOD: Duration = Duration::from_millis(500);
const SHORTEST_FLUSH_PERIOD: Duration = Duration::from_millis(1);

/// Chooses what a trace records, and starts it.
///
/// A trace covers every thread and every context of the process, and a process can
/// have one at a time.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is recorded until `start` or `stream` is called"]
pub struct TraceBuilder {
    request: Request,
    memory_limit: Option<usize>,
    flush_period: Option<Duration>,
}

impl Trace {
    /// Begins to describe a trace, of this kind or a streaming one.
    pub fn builder() -> TraceBuilder {
        TraceBuilder::default()
    }
}

impl TraceBuilder {
    /// Adds kinds of activity to record.
    pub fn kinds(mut self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        self.request.kinds.extend(kinds);
        self
    }

    /// Adds API functions whose calls to record. Choosing functions is much cheaper than
    /// [`Kind::DriverApi`] or [`Kind::RuntimeApi`], which record every call. Other calls that other
    /// threads make while the trace starts may be recorded too.
    ///
    /// CUPTI before 12.5 records every call, and this crate leaves out the others. So choosing saves
    /// no time there, and every call can have a [`Kind::ExternalCorrelation`] record.
    #[doc(
        alias = "cuptiActivityEnableDriverApi",
        alias = "cuptiActivityEnableRuntimeApi"
    )]
    pub fn functions(mut self, functions: Functions) -> Self {
        self.request.functions = mem::take(&mut self.request.functions) | functions;
        self
    }

    /// Switches on only the chosen [`functions`](Self::functions). Otherwise CUPTI is told of every
    /// call and drops most, which takes 0.1 to 0.3 µs a call, and may go on after the trace.
    ///
    /// **Once CUDA has started, CUPTI 13.0 and earlier then record no call**, and say nothing.
    /// The exception is a process in which such a trace of the same functions ran as CUDA started,
    /// and in which no trace has recorded calls in another way. So this is for injected tools.
    ///
    /// The trace first switches [`Kind::Marker`] on and off, since CUPTI 13.5 records no function
    /// until some kind has been on. Before CUPTI 12.5, this method has no effect.
    pub fn one_by_one(mut self) -> Self {
        self.request.is_one_by_one = true;
        self
    }

    /// Says that the trace is meant to run until the process exits, and then to
    /// [finish](StreamingTrace::finish_while_exiting). It has no
    /// [guards](super#stopping-while-other-threads-run) while it runs, which saves a callback on
    /// each launch and leaves the subscription to other tools.
    ///
    /// If the trace stops earlier after all, the guards start then, and cannot see the calls that
    /// are already under way. Before CUPTI 13.0 Update 1, the stop allows 200 ms for a graph's
    /// launch or a module's load, and 20 ms for a kernel's first launch. It can deadlock with one
    /// that takes longer. Before 12.6 and from 13.0, a graph that is running can get
    /// wrong times. Under every release, the stop allows 20 ms for a copy. A later trace can crash if
    /// one takes longer. [`TraceGuards::for_early_stop`](super::TraceGuards::for_early_stop) guards
    /// graphs, loads and copies from the start. From 12.8 to 13.4, the callbacks last
    /// until CUPTI is [detached](crate::Library::detach).
    pub fn until_exit(mut self) -> Self {
        self.request.is_until_exit = true;
        self
    }

    /// Adds settings, most of which fill in fields that cost time to record.
    pub fn settings(mut self, settings: impl IntoIterator<Item = Setting>) -> Self {
        self.request.settings.extend(settings);
        self
    }

    /// Limits the memory for buffers, to 64 KiB or more. The default is 64 MiB for
    /// [`stream`](Self::stream), and no limit for [`start`](Self::start).
    ///
    /// At the limit the program is never held up: the newest records are dropped,
    /// and counted in the [`Loss`](super::Loss). A CUPTI before 12.9 cannot be
    /// refused a buffer, so the limit is passed if that CUPTI holds them all.
    ///
    /// The limit leaves out the buffers that are [kept after a forced flush](super#stopping-while-other-threads-run).
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Sets how often a streaming trace asks for buffers that are not full, so that a slow
    /// program's records arrive too. The default is twice a second.
    pub fn flush_period(mut self, period: Duration) -> Self {
        self.flush_period = Some(period.max(SHORTEST_FLUSH_PERIOD));
        self
    }

    /// Starts a trace that keeps its records until it finishes.
    #[doc(
        alias = "cuptiActivityEnable",
        alias = "cuptiActivityEnableAndDump",
        alias = "cuptiActivityRegisterCallbacks"
    )]
    pub fn start(self) -> Result<Trace> {
        Ok(Trace(self.session(usize::MAX)?))
    }

    /// Starts a trace that hands its records to `handler` while the program runs.
    ///
    /// The handler runs on a thread of its own, under no lock, so it may wait, take locks and call
    /// CUDA. If the handler is too slow, records are dropped.
    pub fn stream(self, handler: impl FnMut(&Batch) + Send + 'static) -> Result<StreamingTrace> {
        let period = self.flush_period.unwrap_or(FLUSH_PERIOD);
        StreamingTrace::new(self.session(STREAMING_MEMORY_LIMIT)?, period, handler)
    }

    fn session(self, default_limit: usize) -> Result<Session> {
        let limit = self.memory_limit.unwrap_or(default_limit);
        // `Fault::OlderGraphCrash`: CUPTI prepares a graph for this kind as the graph is
        // instantiated. After `cuptiActivityEnable`, 13.0 and earlier crash on an older graph, and
        // 13.5 leaves it out. A process with no context has no graph.
        if self.request.kinds.contains(&Kind::Graph) && has_contexts()? {
            return Err(Error::GraphTraceTooLate);
        }
        let has_kernels = self.request.kinds.iter().any(|&kind| is_of_kernels(kind));
        if older_graphs::may_exist() && has_kernels {
            if has_contexts()? {
                return Err(Error::GraphOlderThanCupti);
            }
            older_graphs::note_no_context();
        }
        Session::start(&self.request, limit)
    }
}

/// Returns whether the process may have a context. A lost record may have been a context's.
fn has_contexts() -> Result<bool> {
    let contexts = Trace::builder().kinds([Kind::ContextInfo]).start()?;
    let log = contexts.finish()?;
    let is_context = |record| matches!(record, Record::ContextInfo(_));
    Ok(log.records().any(is_context) || !log.loss().is_nothing())
}
