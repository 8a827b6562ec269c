//! Encoding the pieces of an export on other cores, while the join goes on.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result};

/// Each piece that is under way takes up to about 20 MiB.
const MAX_UNDER_WAY: usize = 6;

/// Runs jobs side by side, and returns their results in order.
#[derive(Debug)]
pub struct Pipeline<T> {
    under_way: VecDeque<Receiver<Result<T>>>,
}

impl<T: Send + 'static> Pipeline<T> {
    pub fn new() -> Self {
        let under_way = VecDeque::new();
        Self { under_way }
    }

    /// Starts `job`. If enough jobs are under way, this method waits for the oldest, and returns
    /// that one's result.
    pub fn push(&mut self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Option<T>> {
        if !cuprof_analysis::has_threads() {
            return job().map(Some);
        }
        let (sender, result) = mpsc::sync_channel(1);
        rayon::spawn_fifo(move || drop(sender.send(job())));
        self.under_way.push_back(result);
        if self.under_way.len() > rayon::current_num_threads().min(MAX_UNDER_WAY) {
            return self.pop();
        }
        Ok(None)
    }

    /// Waits for the oldest job. Returns `None` if there is none.
    pub fn pop(&mut self) -> Result<Option<T>> {
        let oldest = self.under_way.pop_front();
        oldest
            .map(|result| result.recv().context("a thread has failed")?)
            .transpose()
    }
}
