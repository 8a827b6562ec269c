//! Copies and memsets, by their kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::model::Copies;
use crate::format::Task;
use crate::scan::rows::add;

/// With the bytes of those that have a time.
#[derive(Debug, Default)]
pub struct Transfers(BTreeMap<(&'static str, bool), (Copies, u64)>);

impl Transfers {
    pub fn add(&mut self, task: Task, duration: Option<u64>) {
        let (kind, pageable, bytes) = match task {
            Task::Copy {
                direction,
                is_pageable,
                bytes,
            } => (direction.name(), is_pageable, bytes),
            Task::Memset { bytes } => ("memset", false, bytes),
            Task::Kernel(_) | Task::Graph => return,
        };
        let new = || {
            (
                Copies {
                    kind,
                    pageable,
                    ..Copies::default()
                },
                0,
            )
        };
        let (row, timed_bytes) = self.0.entry((kind, pageable)).or_insert_with(new);
        row.count += 1;
        add(&mut row.bytes, bytes);
        if let Some(duration) = duration {
            add(&mut row.total_ns, duration);
            add(timed_bytes, bytes);
        }
    }

    pub fn finish(self) -> Vec<Copies> {
        let mut rows = Vec::from_iter(self.0.into_values().map(|(row, timed_bytes)| Copies {
            bytes_per_second:
                (row.total_ns > 0).then(|| timed_bytes as f64 * 1e9 / row.total_ns as f64),
            ..row
        }));
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
