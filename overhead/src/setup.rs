//! What rounds have to share to be added up.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result};
use cupti_safe::{Device, Library};
use serde::{Deserialize, Serialize};

use crate::cores;
use crate::process::{field_in, stdout_of};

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
        let cores = cores::list(cores.as_deref())?;
        let mut checksum = crc32fast::Hasher::new();
        for file in builds {
            checksum.update(&fs::read(file).with_context(|| format!("cannot read {file:?}"))?);
        }
        let gpu = Device::get(0).context("the benchmark needs a GPU")?;
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        Ok(Self {
            gpu: gpu.name().to_owned(),
            cupti: Library::load()?.version().to_string(),
            driver: (cupti_safe::driver_version().context("there is no driver")?).to_string(),
            cpu: field_in(&cpus, "model name").unwrap_or("unknown CPU".into()),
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
