//! The time that the host spent in CUDA's functions.

use std::cmp::Reverse;
use std::rc::Rc;

use super::model;
use crate::format::Role;
use crate::scan::rows::add;
use crate::scan::top_rows::{self, TopRows};

#[derive(Debug, Default)]
pub struct Row {
    /// `None` until a call has counted.
    role: Option<Role>,
    count: u64,
    total: u64,
    longest: u64,
}

impl top_rows::Row for Row {
    fn weight(&self) -> u64 {
        self.total
    }
}

#[derive(Debug)]
pub struct Calls {
    pub rows: TopRows<Rc<str>, Row>,
}

impl Calls {
    pub fn new(table_bytes: usize) -> Self {
        let rows = TopRows::new(table_bytes);
        Self { rows }
    }

    pub fn add(&mut self, name: &Rc<str>, role: Role, duration: u64) {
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
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}
