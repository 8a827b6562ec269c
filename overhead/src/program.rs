//! The program that runs a workload.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cores::Cores;
use crate::kit::Kit;
use crate::process::stdout_of;
use crate::workload::{KERNELS_IN_GRAPH, Workload};

const LAUNCHES: &str = include_str!("../programs/launches.cu");
const SCRIPTS: [(&str, &str); 3] = [
    ("generation.py", include_str!("../programs/generation.py")),
    ("training.py", include_str!("../programs/training.py")),
    ("worker.py", include_str!("../programs/worker.py")),
];

#[derive(Debug)]
pub struct Program {
    pub workload: Workload,
    pub words: Vec<OsString>,
    pub cores: Cores,
    pub iterations_in_turn: u64,
}

impl Program {
    pub fn prepare(workload: Workload, kit: &Kit) -> Result<Self> {
        let words = match workload {
            Workload::Graph => launches(kit, KERNELS_IN_GRAPH),
            Workload::LaunchBound | Workload::LongTraining => pytorch(kit, "training 256 8 64"),
            Workload::GpuBound => pytorch(kit, "training 1024 16 512"),
            Workload::Generation => pytorch(kit, "generation 1024 512"),
            _ => launches(kit, 0),
        };
        let name = workload.name();
        let iterations = workload.iterations_in_turn() / u64::from(kit.setup.shorten);
        Ok(Self {
            workload,
            words: words.with_context(|| format!("cannot prepare the workload {name}"))?,
            cores: Cores::divide(&kit.setup.cores, workload.launching_threads())?,
            iterations_in_turn: iterations.max(1),
        })
    }
}

fn launches(kit: &Kit, kernels_in_graph: u64) -> Result<Vec<OsString>> {
    let program = kit.folder().join("launches");
    if !program.exists() {
        let source = program.with_extension("cu");
        fs::write(&source, LAUNCHES)?;
        let mut nvcc = Command::new("nvcc");
        nvcc.args(["-O2", "-std=c++17", "-arch=native", "-o"]);
        stdout_of(nvcc.args([&program, &source]))?;
    }
    Ok(vec![program.into(), kernels_in_graph.to_string().into()])
}

fn pytorch(kit: &Kit, arguments: &str) -> Result<Vec<OsString>> {
    let script = kit.folder().join("worker.py");
    if !script.exists() {
        // The first import can take a minute, which no process's time limit should have to cover.
        stdout_of(Command::new("python3").args(["-c", "import torch"]))?;
        for (name, text) in SCRIPTS {
            fs::write(kit.folder().join(name), text)?;
        }
    }
    let mut words = vec!["python3".into(), script.into()];
    words.extend(arguments.split(' ').map(OsString::from));
    Ok(words)
}
