//! The file of results: a line of JSON for each round.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::kit::Kit;
use crate::run::Run;
use crate::setup::Setup;
use crate::tool::Tool;
use crate::workload::Workload;

/// One process of a workload under each tool. The processes have taken turns with each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    /// A round that is in two files counts once.
    pub id: u64,
    pub setup: Setup,
    pub workload: Workload,
    pub runs: BTreeMap<Tool, Run>,
    pub failed: BTreeSet<Tool>,
}

impl Round {
    pub fn new(workload: Workload, kit: &Kit) -> Self {
        Self {
            id: fastrand::u64(..),
            setup: kit.setup.clone(),
            workload,
            runs: BTreeMap::new(),
            failed: BTreeSet::new(),
        }
    }

    /// Returns how many records a tool lost. PyTorch does not say how many kernels it launched, so
    /// the count-only client is the reference.
    pub fn lost_by(&self, tool: Tool) -> Option<u64> {
        let kernels = |tool| self.runs.get(&tool)?.kernels;
        let lost = self.runs.get(&tool)?.lost?;
        let fewer = match (kernels(Tool::CountOnly), kernels(tool)) {
            (Some(all), Some(seen)) if tool.traces_throughout() => all.saturating_sub(seen),
            _ => 0,
        };
        Some(lost.max(fewer))
    }
}

#[derive(Debug)]
pub struct Results {
    path: PathBuf,
    file: File,
}

impl Results {
    /// Opens the file to add to. One that holds anything but rounds is refused, and left as it is.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        let mut file = file.with_context(|| format!("cannot write {path:?}"))?;
        read(&[path.to_owned()])?;
        if fs::read(path)?.last().is_some_and(|&last| last != b'\n') {
            file.write_all(b"\n")?;
        }
        let path = path.to_owned();
        Ok(Self { path, file })
    }

    pub fn add(&mut self, round: &Round) -> Result<()> {
        let line = serde_json::to_string(round)? + "\n";
        (self.file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {:?}", self.path))
    }
}

pub fn read(files: &[PathBuf]) -> Result<Vec<Round>> {
    let (mut rounds, mut ids) = (Vec::new(), BTreeSet::new());
    for file in files {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {file:?}"))?;
        let lines = (1..).zip(text.lines());
        for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
            let round: Round = serde_json::from_str(line)
                .with_context(|| format!("line {number} of {file:?} is not a round's results"))?;
            if ids.insert(round.id) {
                rounds.push(round);
            }
        }
    }
    Ok(rounds)
}
