//! The default handler of NVTX's calls, which keeps them for the tool's trace.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use rustc_hash::FxHashMap;

use super::annotation::Annotation;
use super::handler::Handler;
use super::message::Message;
use super::strings::{self, Handle};
use super::tables::NO_RANGE;
use crate::activity::{Kind, MarkerEdge, NvtxData, NvtxMarker, Object, OwnedRecord};
use crate::injection::is_exiting;
use crate::os::fork::{self, PerProcess};
use crate::os::time;
use crate::{Library, StreamId, ThreadId, ffi};

/// CUPTI numbers the markers of [`crate::nvtx`] from 1, so ours have this bit set.
const ID_BIT: u32 = 1 << 31;
/// A program with more ranges open has forgotten to end them. Further ones count as dropped.
const MAX_OPEN_RANGES: usize = 65_536;
/// A queued marker takes about this much memory.
const MARKER_BYTES: usize = 128;
/// The kinds of record that come from the log.
const KINDS: [Kind; 3] = [Kind::Marker, Kind::MarkerData, Kind::ObjectName];
/// An ending process waits this long for the log's lock.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

/// Whether this process has a tool that uses [`Markers`].
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static LOG: PerProcess<Mutex<Log>> = PerProcess::new();

/// The [`Handler`] that [`inject!`](crate::inject) uses by default. It turns the program's NVTX calls
/// into [records](super).
///
/// So that those match CUPTI's records, it has CUPTI use the monotonic clock and the system's
/// thread ids.
#[derive(Debug)]
pub struct Markers;

#[derive(Default)]
struct Log {
    last_id: u32,
    open: FxHashMap<u32, OpenRange>,
    /// The ids of each thread's pushed ranges in each domain. A dropped range has the id 0.
    stacks: FxHashMap<(ThreadId, Handle), Vec<u32>>,
    names: BTreeMap<(bool, u32), (Object, Arc<str>)>,
    /// The kinds that the running trace wants.
    kinds: BTreeSet<Kind>,
    has_had_reader: bool,
    max_queued: usize,
    queue: Vec<Entry>,
    dropped: u64,
}

struct OpenRange {
    start: NvtxMarker,
    /// Whether the running trace has the range's start, and so needs its end.
    is_traced: bool,
}

enum Entry {
    Marker(NvtxMarker),
    Name(Object, Arc<str>),
}

impl Log {
    /// Makes a marker for this moment on the calling thread.
    fn marker(&mut self, edge: MarkerEdge, domain: Handle, annotation: Annotation) -> NvtxMarker {
        self.last_id = self.last_id.wrapping_add(1) | ID_BIT;
        // A range that is open as a trace starts may be asked for its data.
        let wants_data = self.kinds.is_empty() || self.kinds.contains(&Kind::MarkerData);
        NvtxMarker {
            edge,
            id: self.last_id,
            time: time::monotonic(),
            thread: current_thread(),
            domain: Some(strings::text_of(domain)).filter(|name| !name.is_empty()),
            name: Some(annotation.message().to_text()),
            data: wants_data.then(|| data_of(annotation)).flatten(),
        }
    }

    /// Queues `entry` if the trace wants it and there is room, and returns whether it has.
    fn enqueue(&mut self, entry: impl FnOnce() -> Entry, kinds: &[Kind]) -> bool {
        let is_wanted = kinds.iter().any(|kind| self.kinds.contains(kind));
        let has_room = self.queue.len() < self.max_queued;
        if is_wanted && has_room {
            self.queue.push(entry());
        }
        self.dropped += u64::from(is_wanted && !has_room);
        is_wanted && has_room
    }

    fn enqueue_marker(&mut self, marker: &NvtxMarker) -> bool {
        self.enqueue(
            || Entry::Marker(marker.clone()),
            &[Kind::Marker, Kind::MarkerData],
        )
    }

    fn enqueue_name(&mut self, object: Object, name: Arc<str>) {
        self.enqueue(|| Entry::Name(object, name), &[Kind::ObjectName]);
    }

    fn start(&mut self, domain: Handle, annotation: Annotation) -> u32 {
        if self.open.len() >= MAX_OPEN_RANGES {
            self.dropped += u64::from(self.kinds.contains(&Kind::Marker));
            return 0;
        }
        let start = self.marker(MarkerEdge::START, domain, annotation);
        let (id, is_traced) = (start.id, self.enqueue_marker(&start));
        self.open.insert(id, OpenRange { start, is_traced });
        id
    }

    /// Ends a range. The end is queued even beyond the limit, since the range would otherwise seem
    /// to last for ever.
    fn end(&mut self, id: u32) {
        if let Some(OpenRange {
            start,
            is_traced: true,
        }) = self.open.remove(&id)
        {
            self.queue.push(Entry::Marker(NvtxMarker {
                edge: MarkerEdge::END,
                time: time::monotonic(),
                thread: current_thread(),
                name: None,
                data: None,
                ..start
            }));
        }
    }

    fn name(&mut self, key: (bool, u32), object: Object, name: Message) {
        let name = name.to_text();
        self.names.insert(key, (object, name.clone()));
        self.enqueue_name(object, name);
    }
}

fn data_of(annotation: Annotation) -> Option<Arc<NvtxData>> {
    let data = NvtxData {
        color: annotation.color(),
        category: annotation.category(),
        payload: annotation.payload(),
        structured_payload: annotation.structured_payload(),
    };
    (data != NvtxData::default()).then(|| data.into())
}

impl Handler for Markers {
    fn attach() -> bool {
        // Two threads may both register the fork handlers, since no lock may be held across a fork.
        if fork::process_id() == 0 {
            fork::watch();
        }
        true
    }

    fn on_cuda_start() -> crate::Result<()> {
        let cupti = Library::load()?;
        cupti.use_monotonic_clock()?;
        cupti.use_system_thread_ids()?;
        IS_IN_USE.store(true, Ordering::Release);
        Ok(())
    }

    fn mark(domain: Handle, annotation: Annotation) {
        with_log(|log| {
            if !log.kinds.is_empty() {
                let mark = log.marker(MarkerEdge::MARK, domain, annotation);
                log.enqueue_marker(&mark);
            }
        });
    }

    fn push(domain: Handle, annotation: Annotation) -> i32 {
        let depth = with_log(|log| {
            let id = log.start(domain, annotation);
            let stack = log.stacks.entry((current_thread(), domain)).or_default();
            stack.push(id);
            stack.len() as i32 - 1
        });
        depth.unwrap_or(NO_RANGE)
    }

    fn pop(domain: Handle) -> i32 {
        let depth = with_log(|log| {
            let key = (current_thread(), domain);
            let stack = log.stacks.get_mut(&key)?;
            let (id, depth) = (stack.pop()?, stack.len());
            if depth == 0 {
                log.stacks.remove(&key);
            }
            log.end(id);
            Some(depth as i32)
        });
        depth.flatten().unwrap_or(NO_RANGE)
    }

    fn start(domain: Handle, annotation: Annotation) -> u64 {
        with_log(|log| log.start(domain, annotation))
            .unwrap_or(0)
            .into()
    }

    fn end(id: u64) {
        with_log(|log| log.end(id as u32));
    }

    fn name_thread(thread: u32, name: Message) {
        with_log(|log| log.name((false, thread), Object::Thread(ThreadId(thread)), name));
    }

    fn name_stream(stream: StreamId, name: Message) {
        with_log(|log| log.name((true, stream.get()), Object::Stream(stream), name));
    }
}

/// Runs `work` on this process's log. Returns `None` in a signal handler that has interrupted an
/// NVTX call, and in a child that cannot use CUDA.
fn with_log<T>(work: impl FnOnce(&mut Log) -> T) -> Option<T> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    if fork::is_child() || IS_INSIDE.replace(true) {
        return None;
    }
    let result = work(&mut ffi::lock(LOG.get()));
    IS_INSIDE.set(false);
    Some(result)
}

/// Locks the log for a trace. Returns `None` if the process is ending and the lock does not come,
/// since a signal handler may have called `exit` on the thread that holds the lock.
fn lock_unless_stuck() -> Option<MutexGuard<'static, Log>> {
    static IS_STUCK: AtomicBool = AtomicBool::new(false);
    let start = Instant::now();
    loop {
        match LOG.get().try_lock() {
            Ok(log) => return Some(log),
            Err(TryLockError::Poisoned(log)) => return Some(log.into_inner()),
            Err(TryLockError::WouldBlock) if !is_exiting() => {}
            Err(_) if IS_STUCK.load(Ordering::Relaxed) => return None,
            Err(_) => IS_STUCK.store(start.elapsed() > LOCK_TIMEOUT, Ordering::Relaxed),
        }
        thread::sleep(Duration::from_micros(10));
    }
}

/// Returns whether a trace of `kinds` gets records from the log.
fn serves(kinds: &BTreeSet<Kind>) -> bool {
    IS_IN_USE.load(Ordering::Acquire) && KINDS.iter().any(|kind| kinds.contains(kind))
}

/// Returns the system's id for the calling thread, with a system call only at first and after a fork.
fn current_thread() -> ThreadId {
    thread_local!(static IDS: Cell<(u32, u32)> = const { Cell::new((0, 0)) });
    let process = fork::process_id();
    if IDS.get().0 != process {
        // SAFETY: the call takes no pointers.
        IDS.set((process, unsafe { libc::syscall(libc::SYS_gettid) } as u32));
    }
    ThreadId(IDS.get().1)
}

/// Queues the program's NVTX calls for a trace, from the names and the open ranges on.
pub(crate) fn open(kinds: &BTreeSet<Kind>, memory_limit: usize) {
    if !serves(kinds) {
        return;
    }
    let kinds = kinds & &BTreeSet::from(KINDS);
    with_log(|log| {
        (log.max_queued, log.has_had_reader) = (memory_limit / MARKER_BYTES, true);
        (log.kinds, log.queue, log.dropped) = (kinds, Vec::new(), 0);
        for (object, name) in log.names.clone().into_values() {
            log.enqueue_name(object, name);
        }
        let mut open = mem::take(&mut log.open);
        let mut ranges: Vec<_> = open.values_mut().collect();
        ranges.sort_by_key(|range| (range.start.time, range.start.id));
        for range in ranges {
            range.is_traced = log.enqueue_marker(&range.start);
        }
        log.open = open;
    });
}

/// Queues nothing more. What is queued can still be taken.
pub(crate) fn close(kinds: &BTreeSet<Kind>) {
    if let Some(mut log) = serves(kinds).then(lock_unless_stuck).flatten() {
        log.kinds.clear();
        for range in log.open.values_mut() {
            range.is_traced = false;
        }
    }
}

/// Returns the queued calls as records of `kinds`, and how many calls are lost, if that is known.
pub(crate) fn take(kinds: &BTreeSet<Kind>) -> (Vec<OwnedRecord>, Option<u64>) {
    if !serves(kinds) {
        return (Vec::new(), Some(0));
    }
    let take = |mut log: MutexGuard<Log>| (mem::take(&mut log.queue), mem::take(&mut log.dropped));
    let Some((entries, dropped)) = lock_unless_stuck().map(take) else {
        return (Vec::new(), None);
    };
    let mut records = Vec::new();
    for entry in entries {
        match entry {
            Entry::Marker(marker) => {
                records.extend(kinds.contains(&Kind::Marker).then(|| marker.record()));
                records.extend(
                    kinds
                        .contains(&Kind::MarkerData)
                        .then(|| marker.data_record())
                        .flatten(),
                );
            }
            Entry::Name(object, name) => {
                records.extend(
                    kinds
                        .contains(&Kind::ObjectName)
                        .then(|| OwnedRecord::of_name(object, &name)),
                );
            }
        }
    }
    (records, Some(dropped))
}

/// Returns a problem if a trace wants the program's NVTX calls, and NVTX has no way to find the tool.
pub(in crate::injection) fn missing_variable() -> Option<&'static str> {
    let is_wanted = IS_IN_USE.load(Ordering::Acquire) && with_log(|log| log.has_had_reader)?;
    (is_wanted && env::var_os("NVTX_INJECTION64_PATH").is_none()).then_some(
        "NVTX_INJECTION64_PATH is not set, so the program's NVTX ranges are missing\n  \
         Set it to the same path as CUDA_INJECTION64_PATH.",
    )
}
