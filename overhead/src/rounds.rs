//! Interleaving the tools, so that a machine that drifts affects them alike.

use std::collections::BTreeMap;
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
    pub rounds: u32,
}

impl Plan {
    /// Says whether every run worked. A tool that fails is left out from then on.
    pub fn carry_out(mut self, kit: &Kit, results: &mut Results) -> Result<bool> {
        let (start, tools) = (Instant::now(), self.tools.len());
        for number in 1..=self.rounds {
            let round_start = Instant::now();
            let runs = self.round(number, kit);
            if runs.is_empty() {
                break;
            }
            results.add(&Round {
                id: fastrand::u64(..),
                setup: kit.setup.clone(),
                workload: self.workload,
                runs,
            })?;
            if start.elapsed() + round_start.elapsed() > self.time {
                break;
            }
        }
        Ok(self.tools.len() == tools)
    }

    fn round(&mut self, number: u32, kit: &Kit) -> BTreeMap<Tool, Run> {
        let (unit, scale) = self.workload.unit();
        let mut runs = BTreeMap::new();
        fastrand::shuffle(&mut self.tools);
        self.tools.retain(|&tool| {
            let name = format!("{}, round {number}, {}", self.workload.name(), tool.name());
            match Run::of(&self.program, tool, kit, self.time) {
                Ok(run) => {
                    eprintln!("{name}: {:.3} {unit}", run.seconds_each * scale);
                    runs.insert(tool, run);
                }
                Err(error) => eprintln!("{name} failed: {error:#}"),
            }
            runs.contains_key(&tool)
        });
        runs
    }
}
