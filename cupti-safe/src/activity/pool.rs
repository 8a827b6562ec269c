//! One trace's buffers, and what gives when its memory limit is reached.

use std::collections::VecDeque;

use super::buffer::Buffer;
use crate::Version;

/// From 13.0 on, each thread that calls CUDA holds a buffer of its own, so a limit
/// is spread over this many where it can be.
const BUFFERS_IN_LIMIT: usize = 256;
pub(super) const SMALLEST_BUFFER: usize = 16 << 10;
const LARGEST_BUFFER: usize = 1 << 20;
pub(super) const SMALLEST_LIMIT: usize = 4 * SMALLEST_BUFFER;

/// An older CUPTI can crash if it asks for a buffer and gets none.
const MAY_DECLINE: Version = Version::new(12, 9);

/// The answer to CUPTI's request for a buffer.
pub(super) enum Offer {
    Empty(Buffer),
    /// It holds records that nobody has read, which are to be counted as lost.
    Unread(Buffer),
    Nothing,
}

#[derive(Debug)]
pub(super) struct Pool {
    pub trace: u64,
    buffer_size: usize,
    max_buffers: usize,
    may_decline: bool,
    /// How many buffers exist, wherever they are.
    count: usize,
    peak_count: usize,
    spare: Vec<Buffer>,
    /// Returned and not yet read, oldest first.
    pub unread: VecDeque<Buffer>,
    /// How many of ours CUPTI has.
    pub lent: usize,
    /// Whether CUPTI has so many that it should be made to return some.
    pub wants_flush: bool,
    pub has_declined: bool,
    pub discarded_records: u64,
}

impl Pool {
    pub fn new(trace: u64, limit: usize, cupti: Version) -> Self {
        let share = limit / BUFFERS_IN_LIMIT / SMALLEST_BUFFER * SMALLEST_BUFFER;
        let buffer_size = share.clamp(SMALLEST_BUFFER, LARGEST_BUFFER);
        Self {
            trace,
            buffer_size,
            max_buffers: limit / buffer_size,
            may_decline: cupti >= MAY_DECLINE,
            count: 0,
            peak_count: 0,
            spare: Vec::new(),
            unread: VecDeque::new(),
            lent: 0,
            wants_flush: false,
            has_declined: false,
            discarded_records: 0,
        }
    }

    /// It never waits: CUPTI asks from within the program's own CUDA calls.
    pub fn offer(&mut self) -> Offer {
        self.wants_flush |= self.lent >= self.max_buffers / 2;
        let offer = if let Some(spare) = self.spare.pop() {
            Offer::Empty(spare)
        } else if self.count < self.max_buffers {
            Offer::Empty(self.allocate())
        } else if let Some(newest) = self.take_newest_unread() {
            Offer::Unread(newest)
        } else if self.may_decline {
            self.has_declined = true;
            return Offer::Nothing;
        } else {
            Offer::Empty(self.allocate())
        };
        self.lent += 1;
        offer
    }

    /// Takes back a cleared buffer. One that is over the limit is freed.
    pub fn recycle(&mut self, buffer: Buffer) {
        if self.count > self.max_buffers {
            self.count -= 1;
        } else {
            self.spare.push(buffer);
        }
    }

    pub fn peak_bytes(&self) -> usize {
        self.peak_count * self.buffer_size
    }

    fn allocate(&mut self) -> Buffer {
        self.count += 1;
        self.peak_count = self.peak_count.max(self.count);
        Buffer::new(self.buffer_size, self.trace)
    }

    fn take_newest_unread(&mut self) -> Option<Buffer> {
        let newest = self
            .unread
            .iter()
            .rposition(|buffer| buffer.trace == self.trace)?;
        self.unread.remove(newest)
    }
}
