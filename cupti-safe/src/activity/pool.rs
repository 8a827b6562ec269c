//! One trace's buffers, and what is dropped at its memory limit.

use std::collections::VecDeque;
use std::sync::mpsc::SyncSender;

use super::buffer::Buffer;
use super::call_filter::CallFilter;
use super::{Batch, Loss};
use crate::faults::Fault;
use crate::{Timestamp, Version};

pub(super) const SMALLEST_BUFFER: usize = 16 << 10;
pub(super) const SMALLEST_LIMIT: usize = 4 * SMALLEST_BUFFER;

/// Returns the size of each buffer under a memory limit of `limit` bytes.
///
/// From CUPTI 13.0 on, each thread that calls CUDA holds a buffer of its own, so there have to be
/// many. But changing buffers takes the program's time: a graph's nodes are traced 7% faster with
/// the largest size, and no faster beyond it.
fn buffer_size(limit: usize) -> usize {
    if limit >= 256 << 20 {
        256 << 10
    } else if limit >= 16 << 20 {
        64 << 10
    } else {
        SMALLEST_BUFFER
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    pub trace: u64,
    started: Timestamp,
    pub call_filter: CallFilter,
    buffer_size: usize,
    max_buffers: usize,
    may_decline: bool,
    /// How many buffers exist, wherever they are.
    count: usize,
    peak_count: usize,
    spare: Vec<Buffer>,
    /// The batches that are completed and not yet read, oldest first.
    pub unread: VecDeque<Batch>,
    /// CUPTI has this many of the pool's buffers.
    pub in_flight: usize,
    /// Whether CUPTI has so many buffers that it should be made to return some.
    pub wants_flush: bool,
    pub has_declined: bool,
    pub discarded_records: u64,
    /// How many records CUPTI had dropped when it was last asked. This is `None` if CUPTI did not
    /// answer.
    dropped_by_cupti: Option<u64>,
    pub waiter: Option<Waiter>,
}

/// A thread that waits until the handler has had the batches that are unread now.
#[derive(Debug)]
pub(super) struct Waiter {
    pub batches_left: usize,
    /// The reader sends the loss within its batches so far through this channel.
    pub reply: SyncSender<Loss>,
}

impl Pool {
    pub fn new(trace: u64, started: Timestamp, limit: usize, cupti: Version) -> Self {
        let buffer_size = buffer_size(limit);
        Self {
            trace,
            started,
            call_filter: CallFilter::default(),
            buffer_size,
            max_buffers: limit / buffer_size,
            may_decline: !Fault::RefusedBufferCrash.affects(cupti),
            count: 0,
            peak_count: 0,
            spare: Vec::new(),
            unread: VecDeque::new(),
            in_flight: 0,
            wants_flush: false,
            has_declined: false,
            discarded_records: 0,
            dropped_by_cupti: Some(0),
            waiter: None,
        }
    }

    /// Adds the records that CUPTI has dropped since it was last asked, and returns how many the
    /// trace has lost on their way to its reader.
    pub fn count_dropped(&mut self, since_asked: Option<u64>) -> Option<u64> {
        let counts = self.dropped_by_cupti.zip(since_asked);
        self.dropped_by_cupti = counts.map(|(before, more)| before + more);
        // If CUPTI went without a buffer and counted nothing, its count is wrong.
        let by_cupti = (self.dropped_by_cupti).filter(|&count| count > 0 || !self.has_declined);
        by_cupti.map(|count| count + self.discarded_records)
    }

    /// Returns a buffer for CUPTI, or `None` to decline. This method never waits: CUPTI asks from
    /// within the program's own CUDA calls.
    pub fn next_buffer(&mut self) -> Option<Buffer> {
        self.wants_flush |= self.in_flight >= self.max_buffers / 2;
        let buffer = if let Some(spare) = self.spare.pop() {
            spare
        } else if self.count < self.max_buffers {
            self.allocate()
        } else if let Some(newest) = self.take_newest_unread() {
            self.discarded_records += newest.len() as u64;
            newest.into_buffer()
        } else if self.may_decline {
            self.has_declined = true;
            return None;
        } else {
            self.allocate()
        };
        self.in_flight += 1;
        Some(buffer)
    }

    /// Queues a buffer that CUPTI has completed.
    pub fn receive(&mut self, mut batch: Batch) {
        if batch.trace() == self.trace {
            self.in_flight -= 1;
        } else {
            // CUPTI kept this buffer through the end of the trace that allocated it.
            batch.forget_records_before(self.started);
        }
        self.call_filter.apply(&mut batch);
        self.unread.push_back(batch);
    }

    /// Makes a buffer that has been read available again, or frees it if the pool is over its
    /// limit.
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

    fn take_newest_unread(&mut self) -> Option<Batch> {
        let newest = (self.unread.iter()).rposition(|batch| batch.trace() == self.trace)?;
        self.unread.remove(newest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(limit: usize, cupti: Version) -> Pool {
        Pool::new(1, Timestamp::if_known(1).unwrap(), limit, cupti)
    }

    #[test]
    fn each_limit_serves_hundreds_of_threads() {
        for limit in [4, 5, 16, 63, 64, 255, 256, 1024].map(|mib| mib << 20) {
            let mut pool = pool(limit, Version::NEWEST);
            let in_flight: Vec<Buffer> = std::iter::from_fn(|| pool.next_buffer()).collect();
            let bytes: usize = in_flight.iter().map(Buffer::size).sum();
            assert!(
                in_flight.len() >= 256 && bytes <= limit,
                "{} buffers for {limit}",
                in_flight.len()
            );
        }
    }

    #[test]
    fn buffers_above_the_limit_are_freed_once_read() {
        let mut pool = pool(SMALLEST_LIMIT, Version::OLDEST);
        let in_flight: Vec<_> = (0..10).map_while(|_| pool.next_buffer()).collect();
        for buffer in in_flight {
            pool.recycle(buffer);
        }
        assert_eq!(
            (pool.spare.len(), pool.peak_bytes()),
            (4, 10 * SMALLEST_BUFFER)
        );
    }
}
