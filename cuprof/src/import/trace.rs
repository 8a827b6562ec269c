//! A trace that has been read and checked, and whose spans wait in a sorter.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cuprof_analysis::Progress;
use cuprof_format::{MAX_LABEL_BYTES, cut_name, text_within};
use rustc_hash::FxHashMap;

use super::event::{Key, TraceEvent, whole_number};
use super::header::Header;
use super::scanner::Fault;
use super::sorter::Sorter;
use super::span::{Span, SpanKind};
use super::{TEMPORARY_FILE_ERROR, json, read_ahead};

/// The most memory that the names of kernels, of CUDA's functions and of Python's may take.
const MAX_NAMES_BYTES: usize = 32 << 20;
/// About what a name takes besides its text.
const BYTES_PER_NAME: usize = 128;
const MAX_THREAD_NAMES: usize = 10_000;

#[derive(Debug, Default)]
pub struct Trace {
    pub header: Header,
    pub spans: Sorter,
    /// The index of each name.
    pub names: FxHashMap<Box<str>, u32>,
    names_bytes: usize,
    /// The process that called CUDA.
    pub pid: Option<u64>,
    /// The keys are a process and a thread.
    pub thread_names: BTreeMap<(u64, u32), String>,
    /// When the profiler ran, by its own event.
    pub profiler_times: Option<(u64, u64)>,
    /// How many events have no valid times.
    pub untimed: u64,
    /// Why the trace is not whole.
    pub problems: Vec<String>,
    pub is_cut: bool,
    pub has_calls: bool,
    pub has_python: bool,
    has_operators: bool,
    has_gpu_work: bool,
    has_correlation_ids: bool,
}

impl Trace {
    pub fn read(path: &Path, progress: Progress) -> Result<Self> {
        ensure!(path.metadata()?.len() > 0, "it is empty");
        let (mut trace, mut header, mut added) = (Self::default(), Header::default(), Ok(()));
        let parsed = read_ahead::with(json::open(path, progress)?, |text| {
            json::parse(text, &mut header, |event| {
                added = trace.add(&event);
                added.is_ok()
            })
        });
        added?;
        trace.header = header;
        trace.check(parsed.err())?;
        Ok(trace)
    }

    /// Refuses a trace that has nothing to report, and notes what any other lacks.
    fn check(&mut self, fault: Option<Fault>) -> Result<()> {
        let is_pytorchs = self.has_operators || self.has_calls || self.profiler_times.is_some();
        match fault {
            Some(fault) if self.has_gpu_work => {
                (self.problems).push(format!("the trace {fault}. What comes before was read\n\
                     A trace is not in the order of time, so any step can lack work. The idle times can be too long, and there are no findings."));
                self.is_cut = true;
            }
            Some(fault) => bail!("it {fault}, and has no GPU events before that"),
            None if self.has_gpu_work => {}
            None if is_pytorchs => bail!(
                "it has no GPU events\n\
                 Give torch.profiler the activity ProfilerActivity.CUDA, and check that the job uses a GPU while it is profiled."
            ),
            None => bail!("it is JSON, but no trace of torch.profiler"),
        }
        ensure!(
            self.has_correlation_ids,
            "its GPU events have no correlation ids, so it is no trace of torch.profiler\n\
             If it is an export of cuprof's, give the recording instead."
        );
        if self.header.has_overflowed {
            (self.problems).push("torch.profiler ran out of buffers, and stopped early".into());
        }
        Ok(())
    }

    fn add(&mut self, event: &TraceEvent) -> Result<()> {
        let (pid, thread) = (whole_number(&event.pid), whole_number(&event.tid));
        match (&*event.phase, &*event.category) {
            ("X", "Trace") => self.profiler_times = event.times(),
            ("X", _) => return self.add_span(event, pid, thread),
            ("M", _) if event.name == "thread_name" => self.name_thread(event, pid.zip(thread)),
            _ => {}
        }
        Ok(())
    }

    fn add_span(&mut self, event: &TraceEvent, pid: Option<u64>, tid: Option<u64>) -> Result<()> {
        let Some(kind) = SpanKind::of(event, |name| self.intern(name)) else {
            return Ok(());
        };
        ensure!(
            self.names_bytes <= MAX_NAMES_BYTES,
            "it has over 32 MiB of different names of kernels and functions"
        );
        let Some((start, end)) = event.times() else {
            self.untimed += 1;
            return Ok(());
        };
        let (mut lane, mut text_bytes) = (tid, 0);
        match kind {
            SpanKind::Gpu(_) => {
                self.has_correlation_ids |= event.number(Key::Correlation).is_some();
                self.has_gpu_work = true;
                lane = event.number(Key::Stream).or(tid);
            }
            SpanKind::Call { .. } => self.add_caller(pid)?,
            SpanKind::Python { .. } => self.has_python = true,
            _ => (self.has_operators, text_bytes) = (true, event.name.len()),
        }
        let span = Span {
            start,
            end,
            lane: lane.unwrap_or(0) as u32,
            kind,
        };
        (self.spans.add(span, text_bytes)).context(TEMPORARY_FILE_ERROR)
    }

    /// Each process has its own correlation ids, and a GPU's events do not say whose they are.
    fn add_caller(&mut self, pid: Option<u64>) -> Result<()> {
        ensure!(
            !self.has_calls || self.pid == pid,
            "it has the calls of several processes, as a merged trace does\n\
             Give cuprof the folder with each rank's own trace."
        );
        (self.has_calls, self.pid) = (true, pid);
        Ok(())
    }

    fn intern(&mut self, name: &str) -> u32 {
        let name = cut_name(name);
        if let Some(&index) = self.names.get(name) {
            return index;
        }
        let index = self.names.len() as u32;
        self.names.insert(name.into(), index);
        self.names_bytes += BYTES_PER_NAME + name.len();
        index
    }

    /// Takes the thread's own name out of one such as `thread 4037 (pt_autograd_0)`.
    fn name_thread(&mut self, event: &TraceEvent, ids: Option<(u64, u64)>) {
        let text = event.argument(Key::Name).as_str().unwrap_or_default();
        if let Some((pid, thread)) = ids
            && let Some((_, name)) = text.strip_suffix(')').and_then(|text| text.split_once('('))
            && self.thread_names.len() < MAX_THREAD_NAMES
        {
            let name = text_within(name.as_bytes(), MAX_LABEL_BYTES);
            self.thread_names.insert((pid, thread as u32), name);
        }
    }
}
