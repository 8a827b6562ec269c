//! What rounds have to share to be added up.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result};
use cupti_safe::{Device, Library};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::process::{field_of, stdout_of};

/// Four cores are for launching threads, and two for a profiler.
const CORES: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setup {
    gpu: String,
    cupti: String,
    driver: String,
    cpu: String,
    pub cores: String,
    pub shorten: u32,
    /// The releases of nsys, PyTorch and Triton, as far as they are installed.
    peers: Vec<String>,
    /// A checksum of cuprof, the count-only client and this program, which holds the workloads.
    build: String,
}

impl Setup {
    pub fn here<'a>(
        cores: Option<String>,
        builds: impl Iterator<Item = &'a PathBuf>,
        nsys: Option<&Path>,
        shorten: u32,
    ) -> Result<Self> {
        let cores = cores.map_or_else(last_cores, Ok)?;
        stdout_of(Command::new("taskset").args(["--cpu-list", "--", &cores, "true"]))
            .with_context(|| format!("cannot run on the cores {cores:?}"))?;

        let mut checksum = crc32fast::Hasher::new();
        for file in builds {
            checksum.update(&fs::read(file).with_context(|| format!("cannot read {file:?}"))?);
        }
        let gpu = Device::get(0).context("the benchmark needs a GPU")?;
        Ok(Self {
            gpu: gpu.name().to_owned(),
            cupti: Library::load()?.version().to_string(),
            driver: (cupti_safe::driver_version().context("there is no driver")?).to_string(),
            cpu: field_of("/proc/cpuinfo", "model name").unwrap_or("unknown CPU".into()),
            peers: peers(nsys),
            cores,
            shorten,
            build: format!("{:08x}", checksum.finalize()),
        })
    }
}

fn peers(nsys: Option<&Path>) -> Vec<String> {
    let release = |name: &str, command: &mut Command| {
        let answer = String::from_utf8(stdout_of(command).ok()?).ok()?;
        Some(format!("{name} {}", answer.split_whitespace().last()?))
    };
    let of_package = |name| {
        let code = format!("from importlib.metadata import version; print(version('{name}'))");
        release(name, Command::new("python3").args(["-c", &code]))
    };
    let nsys = nsys.and_then(|nsys| release("nsys", Command::new(nsys).arg("--version")));
    let peers = [nsys, of_package("torch"), of_package("triton")];
    peers.into_iter().flatten().collect()
}

/// Returns the last cores that we may use, since the first take most of the system's own work.
fn last_cores() -> Result<String> {
    let allowed = sched_getaffinity(Pid::this())?;
    let cores: Vec<_> = (0..CpuSet::count())
        .filter(|&core| allowed.is_set(core) == Ok(true))
        .collect();
    let last = &cores[cores.len().saturating_sub(CORES)..];
    Ok(last
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join(","))
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (gpu, cupti, driver) = (&self.gpu, &self.cupti, &self.driver);
        write!(f, "{gpu}, CUPTI {cupti}, driver for CUDA {driver}")?;
        self.peers
            .iter()
            .try_for_each(|peer| write!(f, ", {peer}"))?;
        let (cpu, cores, build) = (&self.cpu, &self.cores, &self.build);
        write!(f, "; cores {cores} of {cpu}; build {build}")?;
        match self.shorten {
            1 => Ok(()),
            factor => write!(f, "; shortened {factor} times"),
        }
    }
}
