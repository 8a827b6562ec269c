//! The limits on what NVTX can make the agent keep, and the counts that they apply to.

use std::mem;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// While this many events wait to be sent, marks are dropped and counted, and so are ranges that
/// end before there is room for their start.
pub static QUEUED_EVENTS: Limit = Limit::new(200_000);
/// With this many ranges open, the program has forgotten to end them. The oldest range is then
/// ended, and counted as dropped.
pub static OPEN_RANGES: Limit = Limit::new(65_536);
/// Names beyond this many, of threads or of streams, are dropped and counted until they are sent.
pub const MAX_NAMES: usize = 65_536;
/// Beyond this many pairs of a thread and a domain, a reader learns of a thread's ranges only as
/// they come.
pub const MAX_RANGE_THREADS: usize = 4096;

/// A count for the whole process, with its maximum.
#[derive(Debug)]
pub struct Limit {
    count: AtomicIsize,
    max: isize,
}

impl Limit {
    const fn new(max: isize) -> Self {
        let count = AtomicIsize::new(0);
        Self { count, max }
    }

    pub fn add(&self, change: isize) {
        self.count.fetch_add(change, Relaxed);
    }

    pub fn is_reached(&self) -> bool {
        self.count.load(Relaxed) >= self.max
    }

    pub fn reset(&self) {
        self.count.store(0, Relaxed);
    }
}

/// One thread's view of a [`Limit`]. It adds the thread's changes in batches, so that threads do not
/// contend for the count. The process can thus exceed a limit by less than a batch for each thread.
#[derive(Debug)]
pub struct LocalCount {
    limit: &'static Limit,
    unflushed: isize,
}

impl LocalCount {
    const BATCH: isize = 64;

    pub fn new(limit: &'static Limit) -> Self {
        let unflushed = 0;
        Self { limit, unflushed }
    }

    pub fn add(&mut self, change: isize) {
        self.unflushed += change;
        if self.unflushed.abs() >= Self::BATCH {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.limit.add(mem::take(&mut self.unflushed));
    }

    pub fn is_at_limit(&self) -> bool {
        self.limit.count.load(Relaxed) + self.unflushed >= self.limit.max
    }
}
