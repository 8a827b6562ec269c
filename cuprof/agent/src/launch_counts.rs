//! Counts the launches that were not traced.
//!
//! The driver numbers each context's launches, traced or not. So the gaps in the numbers say what
//! share of the work the windows hold. Their share of the time would not, as tracing slows a program.

use std::ops::RangeInclusive;

use cuprof_format::LaunchCounts;
use cupti_safe::ContextId;
use cupti_safe::activity::Kernel;
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default)]
pub struct LaunchCounter {
    contexts: FxHashMap<ContextId, LaunchNumbers>,
    in_graphs: u64,
}

/// The numbers of one context's launches.
#[derive(Clone, Debug, Default)]
struct LaunchNumbers {
    /// The highest number in an earlier window.
    earlier: Option<u64>,
    /// The numbers in this window.
    window: Option<RangeInclusive<u64>>,
}

impl LaunchCounter {
    pub fn add(&mut self, kernel: Kernel) {
        match kernel.graph_id() {
            Some(_) => self.in_graphs += 1,
            None => {
                (self.contexts.entry(kernel.context_id()).or_default()).add(kernel.launch_number())
            }
        }
    }

    pub fn end_window(&mut self) -> LaunchCounts {
        let mut counts = LaunchCounts {
            in_graphs: std::mem::take(&mut self.in_graphs),
            ..LaunchCounts::default()
        };
        for numbers in self.contexts.values_mut() {
            let context = numbers.end_window();
            counts.traced = counts.traced.saturating_add(context.traced);
            counts.skipped = counts.skipped.saturating_add(context.skipped);
        }
        counts
    }
}

impl LaunchNumbers {
    fn add(&mut self, number: u64) {
        let window = self.window.get_or_insert(number..=number);
        *window = number.min(*window.start())..=number.max(*window.end());
    }

    /// Returns how many launches the window had, and how many came between the previous window and it.
    fn end_window(&mut self) -> LaunchCounts {
        let mut counts = LaunchCounts::default();
        if let Some(window) = self.window.take() {
            let (lowest, highest) = window.into_inner();
            counts.traced = (highest - lowest).saturating_add(1);
            if let Some(earlier) = self.earlier.replace(highest) {
                counts.skipped = lowest.saturating_sub(earlier).saturating_sub(1);
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaps_between_windows_are_counted_in_any_order() {
        let mut numbers = LaunchNumbers::default();
        let mut window = |launches: &[u64]| {
            launches.iter().for_each(|&number| numbers.add(number));
            let counts = numbers.end_window();
            (counts.traced, counts.skipped)
        };
        assert_eq!(window(&[12, 10, 11]), (3, 0));
        assert_eq!(window(&[]), (0, 0));
        assert_eq!(window(&[101, 100]), (2, 87));
        assert_eq!(window(&[102]), (1, 0));
    }
}
