//! Telling the runs of a graph that came after their window.
//!
//! CUPTI can go on recording a graph that was made while it traced. It no longer sees the
//! launches, so all later runs get the id of the last. A node that comes twice gives them away.

use cupti_safe::GraphNodeId;
use cupti_safe::activity::Record;

use crate::scan::rows::{MAX_ROWS, Recent};

#[derive(Debug, Default)]
pub struct Leftovers {
    /// Until then, a node that comes twice is in a loop.
    pub has_window_ended: bool,
    /// By the graph's id.
    latest: Recent<u32, Run, MAX_ROWS>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    launch: u32,
    first_kernel: Option<u64>,
    is_over: bool,
}

impl Leftovers {
    /// Ask for each record in turn.
    pub fn has(&mut self, record: Record) -> bool {
        let (graph, node) = match record {
            Record::Kernel(it) => (it.graph_id(), it.graph_node_id()),
            Record::Memcpy(it) => (it.graph_id(), None),
            Record::Memset(it) => (it.graph_id(), None),
            Record::PeerCopy(it) => (it.graph_id(), None),
            _ => return false,
        };
        let run = graph.and_then(|graph| Some((graph.get(), record.correlation_id()?.get())));
        run.is_some_and(|(graph, launch)| self.has_node(graph, launch, node.map(GraphNodeId::get)))
    }

    fn has_node(&mut self, graph: u32, launch: u32, kernel: Option<u64>) -> bool {
        let known = self.latest.get(&graph).filter(|it| it.launch == launch);
        let first = known.and_then(|it| it.first_kernel);
        let is_again = self.has_window_ended && first.is_some() && first == kernel;
        let run = Run {
            launch,
            first_kernel: first.or(kernel),
            is_over: is_again || known.is_some_and(|it| it.is_over),
        };
        if known != Some(&run) {
            self.latest.insert(graph, run);
        }
        run.is_over
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_second_run_of_one_launch_after_the_window_is_left_over() {
        let mut leftovers = Leftovers::default();
        let mut run = |has_window_ended, launch| {
            leftovers.has_window_ended = has_window_ended;
            [Some(7), None, Some(8)].map(|node| leftovers.has_node(1, launch, node))
        };
        assert_eq!(
            [run(false, 1), run(false, 1), run(true, 2)],
            [[false; 3]; 3]
        );
        assert_eq!([run(true, 2), run(true, 2), run(false, 2)], [[true; 3]; 3]);
        assert_eq!(run(false, 3), [false; 3]);
    }
}
