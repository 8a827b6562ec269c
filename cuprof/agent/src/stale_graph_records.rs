//! Finds the runs of a graph that came after their window.
//!
//! After `cuptiActivityDisable`, CUPTI 13.0 can go on recording a graph that was made in the trace.
//! CUPTI no longer sees the launches, so all later runs get the id of the last launch. A node that
//! comes twice shows such a run. A loop inside a graph looks the same, so a record is judged only
//! if it starts after the window, or has no time by then.

use cupti_safe::GraphNodeId;
use cupti_safe::activity::Record;
use rustc_hash::FxHashMap;

/// With more graphs than this, most have been destroyed, and the older half is forgotten.
const MAX_GRAPHS: usize = 20_000;

pub const LOOP_IS_CUT: &str = "a graph ran on after a window had ended. If it was in a loop, the rest of that run is left out\n\
    CUPTI's records do not tell a loop's rounds from later launches of the graph.";

#[derive(Debug, Default)]
pub struct StaleGraphRecords {
    /// The end of a window that waits for its work while the program runs on.
    pub window_end: Option<u64>,
    /// Each graph's latest run, by the graph's id.
    latest: FxHashMap<u32, Run>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    launch: u32,
    first_kernel: Option<u64>,
    is_over: bool,
}

impl StaleGraphRecords {
    /// Takes each record in turn, and returns whether it is from a run after the window.
    pub fn is_stale(&mut self, record: Record, start: Option<u64>) -> bool {
        let (graph, node) = match record {
            Record::Kernel(kernel) => (kernel.graph_id(), kernel.graph_node_id()),
            Record::Memcpy(copy) => (copy.graph_id(), None),
            Record::Memset(memset) => (memset.graph_id(), None),
            Record::PeerCopy(copy) => (copy.graph_id(), None),
            _ => return false,
        };
        let (Some(graph), Some(launch)) = (graph, record.correlation_id()) else {
            return false;
        };
        self.is_node_stale(graph.get(), launch.get(), node.map(GraphNodeId::get), start)
    }

    fn is_node_stale(
        &mut self,
        graph: u32,
        launch: u32,
        kernel: Option<u64>,
        start: Option<u64>,
    ) -> bool {
        let known = self.latest.get(&graph).filter(|run| run.launch == launch);
        let first = known.and_then(|run| run.first_kernel);
        let is_late = (self.window_end).is_some_and(|end| start.is_none_or(|start| start > end));
        let is_again = is_late && first.is_some() && first == kernel;
        let run = Run {
            launch,
            first_kernel: first.or(kernel),
            is_over: is_again || known.is_some_and(|run| run.is_over),
        };
        if known != Some(&run) {
            self.latest.insert(graph, run);
            if self.latest.len() > MAX_GRAPHS {
                self.forget_older_half();
            }
        }
        run.is_over
    }

    /// Forgets the graphs whose launches have the lowest correlation ids, and so are the oldest.
    fn forget_older_half(&mut self) {
        let mut runs: Vec<(u32, Run)> = self.latest.drain().collect();
        runs.sort_unstable_by_key(|(_, run)| run.launch);
        self.latest.extend(runs.split_off(MAX_GRAPHS / 2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_second_run_of_one_launch_after_the_window_is_stale() {
        let mut records = StaleGraphRecords::default();
        let mut run = |window_end, launch, start| {
            records.window_end = window_end;
            [Some(7), None, Some(8)].map(|node| records.is_node_stale(1, launch, node, start))
        };
        // A loop's records come before the window's end, and after it.
        for (window_end, start) in [(None, Some(1)), (None, None), (Some(5), Some(3))] {
            assert_eq!(run(window_end, 1, start), [false; 3]);
        }
        // This launch was queued in the window.
        assert_eq!(run(Some(5), 2, Some(6)), [false; 3]);
        assert_eq!(run(Some(5), 2, Some(7)), [true; 3]);
        // The next window is open.
        assert_eq!(run(None, 2, Some(8)), [true; 3]);
        assert_eq!(run(None, 3, Some(9)), [false; 3]);
        assert_eq!(run(Some(10), 3, None), [true; 3]);
    }
}
