//! A process's events in the order of time, without holding them all.
//!
//! Blocks overlap, since CUPTI hands records over late and by thread. So this module merges them,
//! and loads each only when its earliest event is due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::{mem, thread};

use super::process::{EventBlock, Process};
use crate::event::Event;
use crate::time::MILLISECOND;
use crate::wire::block::{Block, EVENTS_OF_FORMAT_1};
use crate::wire::columns::{self, Row, Table};

/// The GPU's clock is matched to the host's only so well, and work must not come before its call.
const GPU_DELAY: u64 = MILLISECOND;
/// At this much, events come out of order. Only a made-up file has so many blocks that overlap.
const MAX_LOADED_BYTES: usize = 128 << 20;
const BLOCKS_AHEAD: usize = 4;

/// An iterator over one process's events.
///
/// The host's events come in the order of their starts, and so does GPU activity. An activity comes
/// after the host's events of the next millisecond, and so after the call that launched it.
#[derive(Debug)]
pub struct Events {
    file: Arc<File>,
    /// How many of the process's blocks are known.
    known_blocks: usize,
    /// The blocks that have not been loaded, last first.
    unread: Vec<EventBlock>,
    /// The same blocks, if another thread is loading them. The mutex only makes this `Sync`.
    ahead: Option<Mutex<Receiver<Option<Loaded>>>>,
    loaded: Vec<Loaded>,
    /// When each loaded block's next event is due, and the block's index in `loaded`.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    loaded_bytes: usize,
    bytes_read: u64,
    damage: Damage,
}

/// What went wrong with a process's events, though their blocks' checksums are right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// How many blocks made no sense and were left out, or were read out of their turn.
    pub bad_blocks: u64,
    /// Whether events or columns were left out that only a later cuprof can read.
    pub needs_later_cuprof: bool,
}

/// A block's events, last first.
#[derive(Debug, Default)]
struct Loaded {
    table: Table,
    memory_bytes: usize,
    file_bytes: u32,
}

impl Events {
    pub(super) fn new(file: Arc<File>, process: &Process) -> Self {
        let mut events = Self {
            file,
            known_blocks: 0,
            unread: Vec::new(),
            ahead: None,
            loaded: Vec::new(),
            queue: BinaryHeap::new(),
            loaded_bytes: 0,
            bytes_read: 0,
            damage: Damage::default(),
        };
        events.follow(process);
        events
    }

    /// Takes in the events that [`Recording::refresh`](crate::Recording::refresh) has found for the
    /// same process. Returns the start of the earliest, which can be before those that have been
    /// read already.
    pub fn follow(&mut self, process: &Process) -> Option<u64> {
        let new = process.event_blocks.get(self.known_blocks..)?;
        self.ahead = None;
        self.known_blocks += new.len();
        self.unread.extend(new);
        self.unread.sort_by_key(|&block| Reverse(block));
        new.iter().map(|block| block.earliest).min()
    }

    /// Has another thread decode the blocks a little ahead of the iterator, if there are enough.
    pub fn read_ahead(mut self) -> Self {
        if self.unread.len() > BLOCKS_AHEAD {
            let (file, blocks) = (self.file.clone(), self.unread.clone());
            let (sender, receiver) = mpsc::sync_channel(BLOCKS_AHEAD);
            let load_all = move || {
                let mut loaded = blocks.into_iter().rev().map(|block| load(&file, block));
                let _ = loaded.try_for_each(|block| sender.send(block));
            };
            // If no thread can start, the iterator loads each block itself.
            let started = thread::Builder::new().spawn(load_all);
            self.ahead = started.ok().map(|_| Mutex::new(receiver));
        }
        self
    }

    /// Returns the next event, unless that is due later than `time`.
    #[inline]
    pub fn next_until(&mut self, time: u64) -> Option<Event> {
        while self.is_block_due(time) {
            self.load_next_block();
        }
        let mut first = self.queue.peek_mut()?;
        let Reverse((first_due, index)) = *first;
        if first_due > time {
            return None;
        }
        let table = &mut self.loaded[index].table;
        let event = table.rows.pop().map(|row| table.event(row));
        if let Some(next) = table.rows.last() {
            *first = Reverse((due(next), index));
        } else {
            PeekMut::pop(first);
            self.loaded_bytes -= mem::take(&mut self.loaded[index]).memory_bytes;
        }
        event
    }

    /// Returns what has gone wrong so far. Check this after the last event.
    pub fn damage(&self) -> Damage {
        self.damage
    }

    /// Returns how many of the file's bytes the events so far have come from.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    #[inline]
    fn is_block_due(&self, time: u64) -> bool {
        let next_due = self
            .queue
            .peek()
            .map_or(time, |&Reverse((due, _))| due.min(time));
        self.unread
            .last()
            .is_some_and(|block| block.earliest <= next_due)
            && self.loaded_bytes < MAX_LOADED_BYTES
    }

    fn load_next_block(&mut self) {
        let block = self.unread.pop();
        let ahead = self
            .ahead
            .as_mut()
            .and_then(|ahead| ahead.get_mut().ok()?.recv().ok());
        match ahead.unwrap_or_else(|| load(&self.file, block?)) {
            Some(loaded) => self.add(loaded),
            None => self.damage.bad_blocks += 1,
        }
    }

    fn add(&mut self, loaded: Loaded) {
        self.bytes_read += u64::from(loaded.file_bytes);
        self.damage.needs_later_cuprof |= loaded.table.needs_later_cuprof;
        if let Some(first) = loaded.table.rows.last() {
            self.queue.push(Reverse((due(first), self.loaded.len())));
            self.loaded_bytes += loaded.memory_bytes;
            self.loaded.push(loaded);
            self.damage.bad_blocks += u64::from(self.loaded_bytes >= MAX_LOADED_BYTES);
        }
    }
}

impl Iterator for Events {
    type Item = Event;

    #[inline]
    fn next(&mut self) -> Option<Event> {
        self.next_until(u64::MAX)
    }
}

#[inline]
fn due(row: &Row) -> u64 {
    let delay = if row.is_on_gpu { GPU_DELAY } else { 0 };
    row.start.saturating_add(delay)
}

fn load(file: &File, block: EventBlock) -> Option<Loaded> {
    let block = Block::read_at(file, block.offset)?;
    let plain = block.inflate()?;
    let mut table = if block.header.kind == EVENTS_OF_FORMAT_1 {
        columns::decode_format_1(&plain)?
    } else {
        columns::decode(&plain)?
    };
    table.rows.sort_by_key(due);
    table.rows.reverse();
    Some(Loaded {
        memory_bytes: plain.len() + table.bytes(),
        file_bytes: block.header.length,
        table,
    })
}
