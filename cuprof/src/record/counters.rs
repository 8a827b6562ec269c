//! The flags that ask for counters, and the checks that the counters can be read.

use std::time::Duration;

use anyhow::{Context, Result};
use cuprof_agent::protocol::Measuring;
use cuprof_analysis::bound;
use cuprof_format::Explained;
use cupti_safe::metrics::Catalogue;
use cupti_safe::pm_sampling::PmSampler;
use cupti_safe::{Device, Error, diagnosis};
use regex_lite::Regex;

use super::sampling::GpuSampler;
use crate::counter_sharing::Reservation;
use crate::options::parse_time;
use crate::terminal::say;

const WARNING: &str = "--metrics runs each measured kernel alone and several times, so the program is slow and its timeline is distorted\n\
    A kernel that waits for another then hangs. Choose kernels with --kernel or --skip. ";

#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Counters")]
#[command(group = clap::ArgGroup::new("measuring").args(["explain", "metrics"]))]
pub struct CounterArgs {
    /// Say why the heaviest kernels are slow, and on which of their lines
    #[arg(long)]
    pub(super) explain: bool,
    /// Read these counters for each kernel, and say what bounds it: metrics, nvprof's names, or
    /// the sets memory, compute and occupancy
    #[arg(long, value_name = "LIST", value_parser = parse_list)]
    metrics: Vec<String>,
    /// Measure only kernels with a match in their name or declaration
    #[arg(long, value_name = "REGEX", requires = "measuring")]
    kernel: Option<Regex>,
    /// Do not measure kernels with such a match
    #[arg(long, value_name = "REGEX", requires = "measuring")]
    skip: Option<Regex>,
    /// Measure the first so many launches of each kernel at each size of grid and block
    #[arg(long, value_name = "COUNT", requires = "metrics", default_value_t = 3)]
    #[arg(conflicts_with = "explain")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    launch_limit: u32,
    /// Measure collectives too, such as NCCL's. They wait for other ranks, and so are likely to hang
    #[arg(long, requires = "measuring")]
    collectives: bool,
    /// Sample these counters over time on every visible GPU. Kernels run as usual
    #[arg(long, value_name = "LIST", value_parser = parse_list, conflicts_with = "measuring")]
    sample: Vec<String>,
    /// The time between samples
    #[arg(long, value_name = "TIME", requires = "sample", default_value = "1ms")]
    #[arg(value_parser = parse_time, conflicts_with = "measuring")]
    sample_interval: u64,
}

impl CounterArgs {
    /// Has `cuprof top` yield the counters, if this run needs them.
    pub fn reserve(&self) -> Option<Reservation> {
        let needs_counters = self.explain || !self.metrics.is_empty() || !self.sample.is_empty();
        needs_counters.then(Reservation::of_visible_gpus)
    }

    /// Returns what agents are to measure. Fails if they could not measure it.
    pub fn measuring(&self) -> Result<Option<Measuring>> {
        let metrics = if self.explain {
            check_explain()?;
            vec![diagnosis::METRICS.into()]
        } else if self.metrics.is_empty() {
            return Ok(None);
        } else {
            self.check_and_warn()?;
            [&bound::METRICS.map(String::from)[..], &self.metrics].concat()
        };
        Ok(Some(Measuring {
            metrics,
            explains: self.explain,
            kernel: self.kernel.as_ref().map(Regex::to_string),
            skip: self.skip.as_ref().map(Regex::to_string),
            launch_limit: self.launch_limit,
            collectives: self.collectives,
        }))
    }

    pub fn explained(&self) -> Option<Explained> {
        let is_filtered = self.kernel.is_some() || self.skip.is_some();
        self.explain.then_some(if is_filtered {
            Explained::Filtered
        } else {
            Explained::Heaviest
        })
    }

    fn check_and_warn(&self) -> Result<()> {
        match check_metrics(&self.metrics) {
            // The program may bring a CUPTI, or use another GPU.
            Err(error @ (Error::Load(_) | Error::TooOld { .. } | Error::CountersBusy(_))) => {
                say(format_args!("--metrics may not work: {error}"))
            }
            checked => checked.context("cannot use --metrics, so the command was not started")?,
        }
        let of_nccl = if self.collectives {
            "NCCL's are measured too."
        } else {
            "NCCL's are skipped."
        };
        say(format_args!("{WARNING}{of_nccl}"));
        Ok(())
    }

    pub fn samplers(&self) -> Result<Vec<GpuSampler>> {
        if self.sample.is_empty() {
            return Ok(Vec::new());
        }
        GpuSampler::start_all(&self.sample, Duration::from_nanos(self.sample_interval))
            .context("cannot use --sample, so the command was not started")
    }
}

fn parse_list(text: &str) -> Result<String, &'static str> {
    let has_name = text.contains(char::is_alphanumeric);
    has_name
        .then(|| text.into())
        .ok_or("name a metric or a set, such as memory")
}

/// Fails if the first GPU's counters are forbidden or busy. A run with no counters would explain nothing.
fn check_explain() -> Result<()> {
    match check_metrics(&[diagnosis::METRICS.into()]) {
        // The program may bring a CUPTI.
        Err(error @ (Error::Load(_) | Error::TooOld { .. })) => {
            say(format_args!("--explain may not work: {error}"))
        }
        checked => checked.context("cannot use --explain, so the command was not started")?,
    }
    Ok(())
}

fn check_metrics(metrics: &[String]) -> cupti_safe::Result<()> {
    let gpu = Device::get(0)?;
    Catalogue::for_chip(&gpu.chip()?)?.plan(metrics)?;
    match try_counters(&gpu) {
        Err(error @ (Error::CountersForbidden(_) | Error::CountersBusy(_))) => Err(error),
        // Some GPUs can measure kernels, and cannot sample.
        _ => Ok(()),
    }
}

/// Checks that the GPU's counters can be read. This starts a sampler, which needs the same
/// permission as a profiler, and no context.
pub fn try_counters(gpu: &Device) -> cupti_safe::Result<()> {
    let sampler = PmSampler::builder(gpu).metrics(["sm__cycles_elapsed"]);
    sampler.start().map(drop)
}
