//! Describing the threads that open ranges, for the reader's choice of whose
//! ranges a launch belongs to.

use std::cell::Cell;

use nix::sys::prctl;

use super::{FIRST_ID, Handle, Ranges, this_thread};
use cuprof_format::AUTOGRAD_THREAD_PREFIX;
use cuprof_format::{EventKind, Label, RangeThread};

/// Beyond this many pairs of a thread and a domain, a reader learns of a thread's ranges only as
/// they come.
const MAX_RANGE_THREADS: usize = 4096;

impl Ranges {
    /// Tells a reader what it needs to decide whose ranges this thread's work belongs to.
    pub(super) fn describe_thread(&mut self, domain: Handle, label: &Label) {
        let key = (label.thread, domain);
        if !self.is_autograd_thread()
            && self.range_threads.len() < MAX_RANGE_THREADS
            && !self.range_threads.contains(&key)
            && label.operator_name().is_none()
        {
            self.range_threads.insert(key);
            self.unsent_range_threads.push(RangeThread {
                thread: label.thread,
                domain: label.domain.to_string(),
            });
        }
    }

    pub(super) fn is_autograd_thread(&mut self) -> bool {
        thread_local!(static IS_AUTOGRAD: Cell<Option<bool>> = const { Cell::new(None) });
        let is_autograd = IS_AUTOGRAD.get().unwrap_or_else(|| self.name_if_autograd());
        IS_AUTOGRAD.set(Some(is_autograd));
        is_autograd
    }

    /// PyTorch's autograd threads are known by the system's name for them. Returns whether this is one.
    fn name_if_autograd(&mut self) -> bool {
        let name = prctl::get_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let is_autograd = name.starts_with(AUTOGRAD_THREAD_PREFIX);
        if is_autograd && self.has_room() {
            // The name has to come before the thread's first range.
            self.queue(
                self.clock.now(),
                FIRST_ID,
                EventKind::ThreadName(self.label(0, name)),
            );
        } else if is_autograd {
            self.name_thread(this_thread(), name);
        }
        is_autograd
    }
}
