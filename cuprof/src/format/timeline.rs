//! A process's events in the order of time, without holding them all.
//!
//! Blocks overlap, since CUPTI hands records over late and by thread. So this merges them, and
//! loads each only when its earliest event is due.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{Seek, SeekFrom};
use std::{mem, slice};

use anyhow::Result;

use super::{Block, Detail, Event, Process, Recording, columns};
use crate::clock::MILLISECOND;

/// The GPU's clock is matched to the host's only so well, and work must not come before its call.
const WORK_DELAY: u64 = MILLISECOND;
/// At this much, events come out of order. Only a made-up file has so many blocks that overlap.
const MAX_LOADED_BYTES: usize = 128 << 20;

fn due(event: &Event) -> u64 {
    match event.detail {
        Detail::Work(_) => event.start.saturating_add(WORK_DELAY),
        _ => event.start,
    }
}

/// Work comes in the order of its starts, and so does all else.
pub struct Timeline<'a> {
    recording: &'a Recording,
    progress: &'a dyn Fn(u64),
    faults: &'a Cell<u64>,
    unread: slice::Iter<'a, (u64, u64)>,
    /// When each loaded block's next event is due, and its index.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// Each block's events, last first, and the memory that they take.
    loaded: Vec<(Vec<Event>, usize)>,
    loaded_bytes: usize,
}

impl Recording {
    /// `faults` counts the blocks that could not be read, or not in their turn.
    pub fn timeline<'a>(
        &'a self,
        process: &'a Process,
        progress: &'a dyn Fn(u64),
        faults: &'a Cell<u64>,
    ) -> Timeline<'a> {
        Timeline {
            recording: self,
            progress,
            faults,
            unread: process.blocks.iter(),
            queue: BinaryHeap::new(),
            loaded: Vec::new(),
            loaded_bytes: 0,
        }
    }
}

impl Timeline<'_> {
    fn load_what_is_due(&mut self) {
        while let Some(&(earliest, offset)) = self.unread.as_slice().first()
            && (self.queue.peek()).is_none_or(|Reverse((next, _))| earliest <= *next)
            && self.loaded_bytes < MAX_LOADED_BYTES
        {
            self.unread.next();
            if self.load(offset).is_err() || self.loaded_bytes >= MAX_LOADED_BYTES {
                self.faults.set(self.faults.get() + 1);
            }
        }
    }

    fn load(&mut self, offset: u64) -> Result<()> {
        let mut file = &self.recording.file;
        file.seek(SeekFrom::Start(offset))?;
        let block = Block::read(&mut file)?;
        (self.progress)(block.header.length.into());

        let plain = block.inflate()?;
        let mut events = columns::decode(&plain)?;
        events.sort_by_key(due);
        events.reverse();
        if let Some(first) = events.last() {
            let bytes = plain.len() + size_of_val(&events[..]);
            self.queue.push(Reverse((due(first), self.loaded.len())));
            self.loaded.push((events, bytes));
            self.loaded_bytes += bytes;
        }
        Ok(())
    }
}

impl Iterator for Timeline<'_> {
    type Item = Event;

    // ANCHOR: merge
    fn next(&mut self) -> Option<Event> {
        self.load_what_is_due();
        let Reverse((_, index)) = self.queue.pop()?;
        let event = self.loaded[index].0.pop();
        match self.loaded[index].0.last() {
            Some(next) => self.queue.push(Reverse((due(next), index))),
            None => self.loaded_bytes -= mem::take(&mut self.loaded[index]).1,
        }
        event
    }
    // ANCHOR_END: merge
}
