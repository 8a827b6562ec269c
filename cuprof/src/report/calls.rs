//! The time that the host spent in CUDA's functions.

use std::cmp::Reverse;

use super::model;
use crate::format::Role;
use crate::scan::rows::{Rows, add};

#[derive(Debug, Default)]
struct Row {
    /// `None` until a call has counted.
    role: Option<Role>,
    count: u64,
    total: u64,
    longest: u64,
}

#[derive(Debug, Default)]
pub struct Calls(Rows<Row>);

/// Whether the GPU has nothing left of the caller's when this returns.
pub fn waits_for_gpu(name: &str, role: Role) -> bool {
    role == Role::Wait || name.contains("Memcpy") && !name.contains("Async")
}

impl Calls {
    pub fn row_of(&mut self, name: &str) -> usize {
        self.0.index(name)
    }

    pub fn add(&mut self, row: usize, role: Role, duration: u64) {
        let row = self.0.at(row);
        row.role = Some(role);
        row.count += 1;
        row.longest = row.longest.max(duration);
        add(&mut row.total, duration);
    }

    pub fn finish(self) -> Vec<model::Calls> {
        let rows = self.0.into_rows().into_iter().filter_map(|(name, row)| {
            Some(model::Calls {
                name,
                role: row.role?,
                count: row.count,
                total_ns: row.total,
                longest_ns: row.longest,
            })
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
