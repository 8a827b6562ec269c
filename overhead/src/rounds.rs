//! Interleaving the tools, so that a machine that drifts affects them alike.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::kit::Kit;
use crate::results::{Results, Round};
use crate::run::Run;
use crate::tool::Tool;
use crate::workload::{Program, Workload};

/// The rounds of one workload.
#[derive(Debug)]
pub struct Plan {
    pub workload: Workload,
    pub program: Program,
    pub tools: Vec<Tool>,
    pub time: Duration,
    /// The time limit of a single run.
    pub timeout: Duration,
    pub rounds: u32,
}

impl Plan {
    /// Runs the rounds, and returns whether every run worked. A tool that fails is then left out.
    pub fn run(mut self, kit: &Kit, results: &mut Results) -> Result<bool> {
        let (start, tools) = (Instant::now(), self.tools.len());
        for number in 1..=self.rounds {
            let round_start = Instant::now();
            let round = self.round(number, kit);
            results.add(&round)?;
            self.tools.retain(|tool| !round.failed.contains(tool));
            if self.tools.is_empty() || start.elapsed() + round_start.elapsed() > self.time {
                break;
            }
        }
        Ok(self.tools.len() == tools)
    }

    fn round(&mut self, number: u32, kit: &Kit) -> Round {
        let (unit, scale) = self.workload.unit();
        let (mut runs, mut failed) = (BTreeMap::new(), BTreeSet::new());
        fastrand::shuffle(&mut self.tools);
        for &tool in &self.tools {
            let name = format!("{}, round {number}, {}", self.workload.name(), tool.name());
            match Run::of(&self.program, tool, kit, self.timeout) {
                Ok(run) => {
                    eprintln!("{name}: {:.3} {unit}", run.seconds_each * scale);
                    runs.insert(tool, run);
                }
                Err(error) => {
                    eprintln!("{name} failed: {error:#}");
                    failed.insert(tool);
                }
            }
        }
        Round {
            id: fastrand::u64(..),
            setup: kit.setup.clone(),
            workload: self.workload,
            runs,
            failed,
        }
    }
}
