//! CUDA graphs, by their process and id.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::model::Graph;
use crate::format::Task;
use crate::scan::rows::add;
use crate::scan::top_rows::{self, OTHERS, TopRows};

/// The id of the row for a process's graphs that have none of their own. CUDA's ids start at 1.
pub const OTHERS_ID: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GraphKey {
    pub process: usize,
    pub id: u32,
}

impl top_rows::Key for GraphKey {}

impl top_rows::Row for Graph {
    fn weight(&self) -> u64 {
        self.gpu_ns
    }
}

#[derive(Debug)]
pub struct Graphs {
    pub rows: TopRows<GraphKey, Graph>,
    others_by_process: BTreeMap<usize, Graph>,
}

impl Graphs {
    pub fn new(table_bytes: usize) -> Self {
        Self {
            rows: TopRows::new(table_bytes),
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

    pub fn limit_met(&self) -> Option<String> {
        (!self.others_by_process.is_empty()).then(|| {
            format!("there are too many graphs for one table. Those that took the least time share the row {OTHERS}")
        })
    }

    /// Returns the rows by their GPU time.
    pub fn finish(self) -> Vec<Graph> {
        let others = self.others_by_process.into_iter().map(|(process, graph)| {
            let id = OTHERS_ID;
            (GraphKey { process, id }, graph)
        });
        let rows = self.rows.into_rows().into_iter().chain(others);
        let mut rows: Vec<_> = rows
            .map(|(GraphKey { process, id }, graph)| Graph {
                process,
                id,
                ..graph
            })
            .collect();
        rows.sort_by_key(|graph| (Reverse(graph.gpu_ns), graph.process, graph.id));
        rows
    }
}
