//! Lets a launch wait for the GPU, but never for long.
//!
//! Synchronizing has no timeout, and the GPU may be waiting for this very launch. So a wait asks again
//! and again whether it is over.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock::lock;

#[derive(Debug)]
pub struct Waits {
    time_left_for_records: Mutex<Duration>,
    idle_timeout: Mutex<Duration>,
}

impl Waits {
    pub fn new(limit: Duration) -> Self {
        Self {
            time_left_for_records: Mutex::new(limit),
            idle_timeout: Mutex::new(limit),
        }
    }

    /// Waits for records that would only improve a choice. All such waits share the limit.
    pub fn for_records(&self, have_come: impl Fn() -> bool) {
        let (start, time_left) = (Instant::now(), *lock(&self.time_left_for_records));
        wait_until(have_come, time_left);
        *lock(&self.time_left_for_records) = time_left.saturating_sub(start.elapsed());
    }

    /// Waits until the GPU is idle, and returns whether it is. Each failure halves the next timeout,
    /// so all failures together take twice the limit.
    pub fn for_idle_gpu(&self, is_idle: impl Fn() -> bool) -> bool {
        let timeout = *lock(&self.idle_timeout);
        let has_succeeded = wait_until(is_idle, timeout);
        if !has_succeeded {
            *lock(&self.idle_timeout) = timeout / 2;
        }
        has_succeeded
    }
}

fn wait_until(is_over: impl Fn() -> bool, timeout: Duration) -> bool {
    let start = Instant::now();
    while start.elapsed() < timeout {
        if is_over() {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn waits_that_succeed_or_are_for_records_leave_time_to_wait_for_an_idle_gpu() {
        let waits = Waits::new(Duration::from_millis(100));
        waits.for_records(|| false);
        waits.for_records(|| unreachable!("the time is used up"));
        let after_a_long_step = || {
            thread::sleep(Duration::from_millis(60));
            true
        };
        assert!((0..4).all(|_| waits.for_idle_gpu(after_a_long_step)));
    }

    #[test]
    fn a_gpu_that_is_never_idle_is_given_up_on() {
        let waits = Waits::new(Duration::from_millis(10));
        assert!((0..30).all(|_| !waits.for_idle_gpu(|| false)));
        assert!(!waits.for_idle_gpu(|| unreachable!("the timeout is zero")));
    }
}
