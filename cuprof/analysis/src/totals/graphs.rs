//! CUDA graphs, by their process and id.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::top_rows::{self, OTHERS, TopRows};
use crate::model::Graph;
use crate::sums::add;
use cuprof_format::Task;

/// The id of the row for a process's graphs that have none of their own. CUDA's ids start at 1.
pub const OTHERS_ID: u32 = 0;

/// The index of a recording, and a process's number in that recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessKey {
    pub recording: usize,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GraphKey {
    pub process: ProcessKey,
    pub id: u32,
}

impl top_rows::Key for GraphKey {}

impl top_rows::Row for Graph {
    fn weight(&self) -> u64 {
        self.gpu_ns
    }

    /// A graph belongs to one process, so this row is new and empty.
    fn merge(&mut self, later: Self) {
        *self = later;
    }
}

#[derive(Clone, Debug)]
pub struct Graphs {
    pub rows: TopRows<GraphKey, Graph>,
    others_by_process: BTreeMap<ProcessKey, Graph>,
}

impl Graphs {
    pub fn new(rows: TopRows<GraphKey, Graph>) -> Self {
        Self {
            rows,
            others_by_process: BTreeMap::new(),
        }
    }

    /// Adds a piece of a graph's work. `is_new_launch` is true for one piece of each launch.
    pub fn add(&mut self, key: GraphKey, task: Task, duration: u64, is_new_launch: bool) {
        let graph = match self.rows.get(&key) {
            Some(graph) => graph,
            None => self.others_by_process.entry(key.process).or_default(),
        };
        graph.launches += u64::from(is_new_launch);
        if task != Task::Graph {
            *graph.kernels.get_or_insert(0) += u64::from(matches!(task, Task::Kernel(_)));
        }
        add(&mut graph.gpu_ns, duration);
    }

    pub fn merge(&mut self, later: Self) {
        self.rows.merge(later.rows);
        self.others_by_process.extend(later.others_by_process);
    }

    pub fn limit_met(&self) -> Option<String> {
        (!self.others_by_process.is_empty()).then(|| {
            format!("there are too many graphs for one table. Those that took the least time share the row {OTHERS}")
        })
    }

    /// Returns the rows by their GPU time. `processes` has the report's processes, in order.
    pub fn finish(self, processes: &[ProcessKey]) -> Vec<Graph> {
        let others = self.others_by_process.into_iter().map(|(process, graph)| {
            let id = OTHERS_ID;
            (GraphKey { process, id }, graph)
        });
        let rows = self.rows.into_rows().into_iter().chain(others);
        let mut rows: Vec<_> = rows
            .map(|(GraphKey { process, id }, graph)| Graph {
                process: processes.partition_point(|&other| other < process),
                id,
                ..graph
            })
            .collect();
        rows.sort_by_key(|graph| (Reverse(graph.gpu_ns), graph.process, graph.id));
        rows
    }
}
