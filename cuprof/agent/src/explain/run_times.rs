//! The GPU time of each kernel since the last new kernel appeared.
//!
//! While a program warms up, it keeps running kernels for the first time. So the stretch since the
//! last new one is the best guess, at any moment, of the steady state.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuprof_format::{Explained, MILLISECOND, SECOND};

/// In a shorter stretch than this, a kernel also needs 1% of all the time so far.
const SHORT_STRETCH: u64 = 20 * MILLISECOND;

/// A kernel's runs of about one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    /// The base-2 logarithm of the grid's threads.
    pub size: u32,
    pub is_in_graph: bool,
}

/// One of the heaviest kernels, in the use that has most of its time.
#[derive(Clone, Copy, Debug)]
pub struct Heavy {
    /// The kernel's number.
    pub kernel: usize,
    pub main_use: Use,
    pub mean_duration: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Runs {
    count: u64,
    total: u64,
}

#[derive(Debug, Default)]
pub struct RunTimes {
    /// The runs in the stretch, by the kernel's number.
    kernels: BTreeMap<usize, BTreeMap<Use, Runs>>,
    stretch_total: u64,
    total: u64,
}

impl RunTimes {
    pub fn start_stretch(&mut self) {
        self.kernels.clear();
        self.stretch_total = 0;
    }

    pub fn add(&mut self, kernel: usize, how: Use, duration: u64) {
        let runs = self
            .kernels
            .entry(kernel)
            .or_default()
            .entry(how)
            .or_default();
        runs.count += 1;
        runs.total += duration;
        self.stretch_total += duration;
        self.total += duration;
    }

    /// Returns whether the stretch looks like a program's loop. An autotuner's trial is a short burst
    /// of one or two kernels.
    pub fn is_loop(&self) -> bool {
        self.kernels.len() >= 3 || self.stretch_total >= SECOND
    }

    /// Returns the heaviest kernels. With `takes_all`, every kernel of the stretch is among them.
    pub fn heaviest(&self, takes_all: bool) -> Vec<Heavy> {
        let mut least = self.stretch_total * Explained::MIN_HEAVY_PERCENT / 100;
        if self.stretch_total < SHORT_STRETCH {
            least = least.max(self.total / 100);
        }
        let mut kernels = Vec::new();
        for (&kernel, uses) in &self.kernels {
            let total: u64 = uses.values().map(|runs| runs.total).sum();
            if let Some((&main_use, runs)) = uses.iter().max_by_key(|(_, runs)| runs.total)
                && (takes_all || total >= least)
            {
                let heavy = Heavy {
                    kernel,
                    main_use,
                    mean_duration: runs.total / runs.count,
                };
                kernels.push((total, heavy));
            }
        }
        kernels.sort_by_key(|&(total, _)| Reverse(total));
        if !takes_all {
            kernels.truncate(Explained::MAX_HEAVIEST);
        }
        kernels.into_iter().map(|(_, heavy)| heavy).collect()
    }
}
