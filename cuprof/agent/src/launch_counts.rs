//! Counting the launches that were not traced.
//!
//! The driver numbers each context's launches, traced or not. So the gaps in the numbers say what
//! share of the work the windows hold. Their share of the time would not, as tracing slows a program.

use cupti_safe::ContextId;
use cupti_safe::activity::Kernel;
use rustc_hash::FxHashMap;

use cuprof_format::LaunchCounts;

#[derive(Clone, Debug, Default)]
pub struct LaunchCounter {
    contexts: FxHashMap<ContextId, Numbers>,
    in_graphs: u64,
}

/// One context's.
#[derive(Clone, Debug, Default)]
struct Numbers {
    /// The highest of an earlier window.
    earlier: Option<u64>,
    /// The lowest and the highest of this one.
    window: Option<(u64, u64)>,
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
        let mut tally = LaunchCounts {
            in_graphs: std::mem::take(&mut self.in_graphs),
            ..LaunchCounts::default()
        };
        for (traced, skipped) in self.contexts.values_mut().filter_map(Numbers::end_window) {
            tally.traced = tally.traced.saturating_add(traced);
            tally.skipped = tally.skipped.saturating_add(skipped);
        }
        tally
    }
}

impl Numbers {
    fn add(&mut self, number: u64) {
        let (lowest, highest) = self.window.unwrap_or((number, number));
        self.window = Some((lowest.min(number), highest.max(number)));
    }

    /// How many launches it had, and how many came between it and the one before.
    fn end_window(&mut self) -> Option<(u64, u64)> {
        let (lowest, highest) = self.window.take()?;
        let earlier = self.earlier.replace(highest);
        let skipped = earlier.map_or(0, |it| lowest.saturating_sub(it).saturating_sub(1));
        Some(((highest - lowest).saturating_add(1), skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaps_between_windows_are_counted_in_any_order() {
        let mut numbers = Numbers::default();
        let mut window = |launches: &[u64]| {
            launches.iter().for_each(|&it| numbers.add(it));
            numbers.end_window()
        };
        assert_eq!(window(&[12, 10, 11]), Some((3, 0)));
        assert_eq!(window(&[]), None);
        assert_eq!(window(&[101, 100]), Some((2, 87)));
        assert_eq!(window(&[102]), Some((1, 0)));
    }
}
