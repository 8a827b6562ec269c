//! What the program says through NVTX.
//!
//! CUPTI could record that too, but not well enough. A program may use NVTX, fork, and only
//! then start CUDA, and a child hangs in a CUPTI that its parent has started. And CUPTI knows
//! nothing of a range that was open when tracing began.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::{Mutex, MutexGuard};

use nix::unistd::gettid;

use super::lock;
use crate::clock::Clock;
use crate::format::{Detail, Event, Label};

/// Beyond these, more are dropped and counted.
const MAX_WAITING: usize = 200_000;
const MAX_OPEN: usize = 65_536;
/// CUPTI's own ids for ranges stay below this.
const FIRST_ID: u32 = 1 << 31;

/// Stands for a domain or a registered string. 0 is the default domain.
pub type Handle = usize;

#[derive(Debug)]
pub struct Ranges {
    clock: Clock,
    /// What each handle stands for, and the other way round.
    texts: Vec<String>,
    handles: HashMap<String, Handle>,
    last_id: u32,
    open: BTreeMap<u32, Label>,
    /// The ids that each thread has pushed in each domain.
    stacks: HashMap<(u32, Handle), Vec<u32>>,
    /// Until CUDA starts, and in a window. `None` otherwise.
    waiting: Option<Vec<Event>>,
    dropped: u64,
    has_cuda_started: bool,
}

static RANGES: Mutex<Option<Ranges>> = Mutex::new(None);

/// It may be repeated.
pub fn begin(clock: Clock) {
    lock(&RANGES).get_or_insert_with(|| Ranges {
        clock,
        texts: vec![String::new()],
        handles: HashMap::new(),
        last_id: 0,
        open: BTreeMap::new(),
        stacks: HashMap::new(),
        waiting: Some(Vec::new()),
        dropped: 0,
        has_cuda_started: false,
    });
}

/// Before [`begin`], it does nothing.
pub fn with<T: Default>(work: impl FnOnce(&mut Ranges) -> T) -> T {
    lock(&RANGES).as_mut().map(work).unwrap_or_default()
}

thread_local! {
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
        ranges.open.clear();
        ranges.stacks.clear();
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
            self.texts.len() - 1
        })
    }

    pub fn text_of(&self, handle: Handle) -> String {
        self.texts.get(handle).cloned().unwrap_or_default()
    }

    pub fn mark(&mut self, domain: Handle, text: String) {
        self.add(FIRST_ID, Detail::Mark(self.label(domain, text)));
    }

    pub fn name_thread(&mut self, thread: u32, text: String) {
        self.add(
            FIRST_ID,
            Detail::ThreadName(Label {
                thread,
                ..self.label(0, text)
            }),
        );
    }

    /// Gives its id.
    pub fn start(&mut self, domain: Handle, text: String) -> u32 {
        self.last_id = self.last_id.wrapping_add(1) | FIRST_ID;
        let label = self.label(domain, text);
        if self.open.len() < MAX_OPEN && self.add(self.last_id, Detail::RangeStart(label.clone())) {
            self.open.insert(self.last_id, label);
        } else {
            self.dropped += 1;
        }
        self.last_id
    }

    pub fn end(&mut self, id: u32) {
        if self.open.remove(&id).is_some() {
            self.add(id, Detail::RangeEnd);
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
        Label {
            thread: this_thread(),
            domain: self.text_of(domain),
            text,
        }
    }

    /// False if there is no room. There always is for an end, without which a range would last for ever.
    fn add(&mut self, id: u32, detail: Detail) -> bool {
        let Some(waiting) = &mut self.waiting else {
            return true;
        };
        if waiting.len() >= MAX_WAITING && detail != Detail::RangeEnd {
            self.dropped += u64::from(!matches!(detail, Detail::RangeStart(_)));
            return false;
        }
        waiting.push(Event {
            start: self.clock.now(),
            duration: Some(0),
            id,
            detail,
        });
        true
    }
}

/// What the recorder does.
impl Ranges {
    pub fn note_cuda(&mut self) {
        self.has_cuda_started = true;
    }

    /// Ranges that are open seem to start now, unless their starts are still waiting.
    pub fn resume(&mut self) {
        if self.waiting.is_none() {
            (self.waiting, self.dropped) = (Some(Vec::new()), 0);
            for (id, label) in self.open.clone() {
                self.add(id, Detail::RangeStart(label));
            }
        }
    }

    pub fn take(&mut self) -> Vec<Event> {
        self.waiting.as_mut().map(mem::take).unwrap_or_default()
    }

    /// Gives what was waiting, and how many were dropped.
    pub fn pause(&mut self) -> (Vec<Event>, u64) {
        (self.waiting.take().unwrap_or_default(), self.dropped)
    }
}

fn this_thread() -> u32 {
    gettid().as_raw() as u32
}
