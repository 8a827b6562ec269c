//! What the program says through NVTX.
//!
//! CUPTI could record that too, but not well enough. A program may use NVTX, fork, and only
//! then start CUDA, and a child hangs in a CUPTI that its parent has started. And CUPTI knows
//! nothing of a range that was open when tracing began.

mod autograd;
mod sending;
mod threads;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard};

use nix::unistd::gettid;

use crate::clock::Clock;
use crate::lock::lock;
use autograd::BackwardPasses;
use cuprof_format::{Event, EventKind, Label, RangeHandover, RangeThread};
pub use sending::Unsent;

/// While this many events wait to be sent, marks are dropped and counted, and so are ranges that
/// end before there is room for their start.
const MAX_WAITING: usize = 200_000;
/// With this many ranges open, the program has forgotten to end them. The oldest is then ended,
/// and counted as dropped.
const MAX_OPEN: usize = 65_536;
/// Names beyond this many, of threads or of streams, are dropped and counted until they are sent.
const MAX_NAMES: usize = 65_536;
/// CUPTI's own ids for ranges stay below this.
const FIRST_ID: u32 = 1 << 31;

/// Stands for a domain or a registered string. 0 is the default domain.
pub type Handle = usize;
/// Handles count from here, so that one looks like no address and no likely number. The handle of
/// XLA's domain can then be [found in the program's memory](crate::os::xla).
const FIRST_HANDLE: Handle = 0x9e37_79b9_0000_0000;

#[derive(Debug)]
pub struct Ranges {
    clock: Clock,
    /// What each handle stands for, and the other way round.
    texts: Vec<String>,
    handles: HashMap<String, Handle>,
    last_id: u32,
    open: BTreeMap<u32, OpenRange>,
    /// Whether any open range has a start that is not queued.
    has_unqueued_starts: bool,
    /// The ids that each thread has pushed in each domain.
    stacks: HashMap<(u32, Handle), Vec<u32>>,
    /// Until CUDA starts, and in a window. `None` otherwise.
    waiting: Option<Vec<Event>>,
    /// Names wait here for a window, however long before it they were given.
    thread_names: BTreeMap<u32, String>,
    stream_names: BTreeMap<u32, String>,
    handovers: Vec<RangeHandover>,
    /// Each thread with each domain in which it has opened a range, and those not yet sent.
    range_threads: HashSet<(u32, Handle)>,
    unsent_range_threads: Vec<RangeThread>,
    backward_passes: BackwardPasses,
    dropped: u64,
    has_cuda_started: bool,
}

#[derive(Debug)]
struct OpenRange {
    label: Label,
    start: u64,
    /// Whether its start is among the waiting events, or has been sent in this window.
    is_queued: bool,
}

static RANGES: Mutex<Option<Ranges>> = Mutex::new(None);

/// It may be repeated.
pub fn begin(clock: Clock) {
    lock(&RANGES).get_or_insert_with(|| Ranges {
        clock,
        texts: Vec::new(),
        handles: HashMap::new(),
        last_id: 0,
        open: BTreeMap::new(),
        has_unqueued_starts: false,
        stacks: HashMap::new(),
        waiting: Some(Vec::new()),
        thread_names: BTreeMap::new(),
        stream_names: BTreeMap::new(),
        handovers: Vec::new(),
        range_threads: HashSet::new(),
        unsent_range_threads: Vec::new(),
        backward_passes: BackwardPasses::default(),
        dropped: 0,
        has_cuda_started: false,
    });
}

/// Before [`begin`], it does nothing.
pub fn with<T: Default>(work: impl FnOnce(&mut Ranges) -> T) -> T {
    lock(&RANGES).as_mut().map(work).unwrap_or_default()
}

thread_local! {
    /// 0 until it is known.
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
    static HELD_FOR_FORK: Cell<Option<MutexGuard<'static, Option<Ranges>>>> = const { Cell::new(None) };
}

/// Otherwise the child could inherit the lock from a thread that it does not have.
pub fn before_fork() {
    let _ = HELD_FOR_FORK.try_with(|held| held.set(Some(lock(&RANGES))));
}

pub fn after_fork(is_child: bool) {
    if let Ok(Some(mut guard)) = HELD_FOR_FORK.try_with(Cell::take)
        && let Some(ranges) = guard.as_mut().filter(|_| is_child)
    {
        // The parent's ranges are the parent's. Its handles stay good.
        THREAD_ID.set(0);
        ranges.open.clear();
        ranges.stacks.clear();
        ranges.thread_names.clear();
        ranges.stream_names.clear();
        ranges.handovers.clear();
        ranges.range_threads.clear();
        ranges.unsent_range_threads.clear();
        // A child cannot use CUDA if its parent has.
        ranges.waiting = (!ranges.has_cuda_started).then(Vec::new);
        ranges.dropped = 0;
    }
}

/// What NVTX's functions do.
impl Ranges {
    pub fn handle_for(&mut self, text: String) -> Handle {
        *self.handles.entry(text).or_insert_with_key(|text| {
            self.texts.push(text.clone());
            FIRST_HANDLE + self.texts.len() - 1
        })
    }

    pub fn text_of(&self, handle: Handle) -> String {
        let index = handle.wrapping_sub(FIRST_HANDLE);
        self.texts.get(index).cloned().unwrap_or_default()
    }

    pub fn existing_handle(&self, text: &str) -> Option<Handle> {
        self.handles.get(text).copied()
    }

    pub fn mark(&mut self, domain: Handle, text: String) {
        if self.has_room() {
            self.queue(
                self.clock.now(),
                FIRST_ID,
                EventKind::Mark(self.label(domain, text)),
            );
        } else if self.waiting.is_some() {
            self.dropped += 1;
        }
    }

    pub fn name_thread(&mut self, thread: u32, text: String) {
        if self.thread_names.len() < MAX_NAMES {
            self.thread_names.insert(thread, text);
        } else {
            self.dropped += 1;
        }
    }

    pub fn name_stream(&mut self, stream: u32, text: String) {
        if self.stream_names.len() < MAX_NAMES {
            self.stream_names.insert(stream, text);
        } else {
            self.dropped += 1;
        }
    }

    /// Returns the range's id.
    pub fn start(&mut self, domain: Handle, text: String) -> u32 {
        let label = self.label(domain, text);
        self.describe_thread(domain, &label);
        if self.open.len() >= MAX_OPEN
            && let Some((oldest, range)) = self.open.pop_first()
        {
            self.queue_end(oldest, &range);
            self.dropped += 1;
        }
        self.last_id = self.last_id.wrapping_add(1) | FIRST_ID;
        let range = OpenRange {
            label,
            start: self.clock.now(),
            is_queued: self.has_room(),
        };
        if range.is_queued {
            self.queue(
                range.start,
                self.last_id,
                EventKind::RangeStart(range.label.clone()),
            );
        }
        self.has_unqueued_starts |= !range.is_queued;
        self.open.insert(self.last_id, range);
        self.last_id
    }

    pub fn end(&mut self, id: u32) {
        let Some(range) = self.open.remove(&id) else {
            return;
        };
        self.queue_end(id, &range);
        if !range.is_queued && self.waiting.is_some() {
            self.dropped += 1;
        }
        let thread = this_thread();
        if range.is_queued && thread != range.label.thread {
            self.handovers.push(RangeHandover { id, thread });
        }
    }

    /// Gives its depth, from 0.
    pub fn push(&mut self, domain: Handle, text: String) -> i32 {
        let id = self.start(domain, text);
        let stack = self.stacks.entry((this_thread(), domain)).or_default();
        stack.push(id);
        stack.len() as i32 - 1
    }

    /// Gives the depth that it had, or -1 if there was none.
    pub fn pop(&mut self, domain: Handle) -> i32 {
        let key = (this_thread(), domain);
        let mut stack = self.stacks.remove(&key).unwrap_or_default();
        let Some(id) = stack.pop() else {
            return -1;
        };
        self.end(id);
        let depth = stack.len() as i32;
        self.stacks.extend((depth > 0).then_some((key, stack)));
        depth
    }

    fn label(&self, domain: Handle, text: String) -> Label {
        Label::new(this_thread(), self.text_of(domain), text)
    }

    fn has_room(&self) -> bool {
        (self.waiting.as_ref()).is_some_and(|waiting| waiting.len() < MAX_WAITING)
    }

    /// There is always room for an end, without which a range would last for ever.
    fn queue_end(&mut self, id: u32, range: &OpenRange) {
        if range.is_queued {
            self.queue(self.clock.now(), id, EventKind::RangeEnd);
        }
    }

    /// Does nothing between windows.
    fn queue(&mut self, time: u64, id: u32, kind: EventKind) {
        if let Some(waiting) = &mut self.waiting {
            waiting.push(Event::instant(time, id, kind));
        }
    }
}

/// `gettid` is a system call, which is slow in some containers, so each thread makes it once.
fn this_thread() -> u32 {
    if THREAD_ID.get() == 0 {
        THREAD_ID.set(gettid().as_raw() as u32);
    }
    THREAD_ID.get()
}
