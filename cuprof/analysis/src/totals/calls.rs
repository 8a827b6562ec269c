//! The time that the host spent in CUDA's functions.

use std::cmp::Reverse;

use super::top_rows::{self, TopRows};
use crate::model;
use crate::name::Name;
use crate::sums::add;
use cuprof_format::Role;

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The role is `None` until a call has counted.
    role: Option<Role>,
    count: u64,
    total: u64,
    longest: u64,
}

impl top_rows::Row for Row {
    fn weight(&self) -> u64 {
        self.total
    }

    fn merge(&mut self, later: Self) {
        self.role = later.role.or(self.role);
        self.count += later.count;
        self.longest = self.longest.max(later.longest);
        add(&mut self.total, later.total);
    }
}

#[derive(Clone, Debug)]
pub struct Calls {
    pub rows: TopRows<Name, Row>,
}

impl Calls {
    pub fn new(rows: TopRows<Name, Row>) -> Self {
        Self { rows }
    }

    pub fn add(&mut self, name: &Name, role: Role, duration: u64) {
        let row = self.rows.get_or_others(name);
        row.role = Some(role);
        row.count += 1;
        row.longest = row.longest.max(duration);
        add(&mut row.total, duration);
    }

    pub fn finish(self) -> Vec<model::Calls> {
        let rows = self
            .rows
            .into_rows_and_others()
            .into_iter()
            .filter_map(|(name, row)| {
                Some(model::Calls {
                    name: name.to_string(),
                    role: row.role?,
                    count: row.count,
                    total_ns: row.total,
                    longest_ns: row.longest,
                })
            });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
