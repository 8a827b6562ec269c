//! Gives a measured kernel its true time.
//!
//! The kernel's record has no time, or that of one of its passes. The counters have the true time.
//! Either the record or the counters may come first, and each waits here for the other.

use std::collections::HashMap;

use cuprof_format::{Event, EventKind, GpuActivity, Task};

#[derive(Debug)]
enum Replay {
    Expected,
    Traced(Event),
    Measured { start: u64, duration: Option<u64> },
}

/// The kernels that are being measured, by the correlation ids of their launches.
#[derive(Debug, Default)]
pub struct Replays(HashMap<u32, Replay>);

impl Replays {
    pub fn expect(&mut self, id: u32) {
        self.0.insert(id, Replay::Expected);
    }

    pub fn is_expected(&self, id: u32) -> bool {
        self.0.contains_key(&id)
    }

    /// Takes each event of the trace, and returns it unless it has to wait.
    pub fn traced(&mut self, event: Event) -> Option<Event> {
        let is_kernel = matches!(
            event.kind,
            EventKind::Gpu(GpuActivity {
                task: Task::Kernel(_),
                ..
            })
        );
        if !is_kernel || self.0.is_empty() {
            return Some(event);
        }
        let id = event.correlation_id;
        match self.0.get_mut(&id) {
            Some(replay @ Replay::Expected) => {
                *replay = Replay::Traced(event);
                None
            }
            Some(&mut Replay::Measured { start, duration }) => {
                self.0.remove(&id);
                Some(Event::new(start, duration, id, event.kind))
            }
            _ => Some(event),
        }
    }

    /// Takes a kernel's true time. Returns the kernel's event, if that was waiting. A
    /// kernel that was not expected keeps the times of its record.
    pub fn measured(&mut self, id: u32, start: u64, duration: Option<u64>) -> Option<Event> {
        if !self.0.contains_key(&id) {
            return None;
        }
        match self.0.insert(id, Replay::Measured { start, duration }) {
            Some(Replay::Traced(event)) => self.traced(event),
            _ => None,
        }
    }

    /// Returns the kernels that are still being measured as the trace ends, with no durations.
    pub fn take_unmeasured(&mut self) -> Vec<Event> {
        let waiting = self.0.drain().filter_map(|(_, replay)| match replay {
            Replay::Traced(event) => Some(Event::new(
                event.start,
                None,
                event.correlation_id,
                event.kind,
            )),
            _ => None,
        });
        waiting.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cuprof_format::Kernel;

    fn kernel(id: u32, start: u64, duration: Option<u64>) -> Event {
        let kind = EventKind::Gpu(GpuActivity::new(
            0,
            7,
            None,
            Task::Kernel(Kernel::default()),
        ));
        Event::new(start, duration, id, kind)
    }

    #[test]
    fn the_record_and_the_counters_meet_in_either_order() {
        let mut replays = Replays::default();
        replays.expect(1);
        replays.expect(2);
        assert_eq!(replays.traced(kernel(1, 5, None)), None);
        let unmeasured = kernel(3, 5, Some(9));
        assert_eq!(replays.traced(unmeasured.clone()), Some(unmeasured));
        let first = replays.measured(1, 100, Some(7));
        assert_eq!(first, Some(kernel(1, 100, Some(7))));

        assert_eq!(replays.measured(2, 200, Some(8)), None);
        let second = replays.traced(kernel(2, 5, Some(999)));
        assert_eq!(second, Some(kernel(2, 200, Some(8))));
        assert!(replays.0.is_empty());

        replays.expect(4);
        assert_eq!(replays.traced(kernel(4, 5, Some(999))), None);
        assert_eq!(replays.take_unmeasured(), [kernel(4, 5, None)]);
    }
}
