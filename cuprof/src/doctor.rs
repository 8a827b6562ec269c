//! `cuprof doctor`: tries each thing that cuprof needs.

use std::process::ExitCode;
use std::{env, fmt};

use anyhow::{Context, Result, bail, ensure};
use cuprof_format::Recording;
use cupti_safe::{Device, Library, Version};
use serde::Serialize;

use crate::counter_sharing::Reservation;
use crate::{record, terminal};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Only start CUDA. This is the program that the doctor records
    #[arg(long, hide = true)]
    start_cuda: bool,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    works: bool,
    /// What was found, or what is wrong and what to do.
    detail: String,
}

/// Prints the checks. The exit status is a failure if nothing can be recorded here.
pub fn main(args: &Args) -> Result<ExitCode> {
    if args.start_cuda {
        Device::all()?;
        return Ok(ExitCode::SUCCESS);
    }
    let recording = check("record", record());
    let can_record = recording.works;
    let checks = [
        check("driver", driver()),
        check("gpus", gpus()),
        check("cupti", cupti()),
        check("injection", injection()),
        recording,
        check("counters", counters()),
        check("report", Ok("needs none of the above")),
    ];
    if args.json {
        terminal::print_json(&serde_json::json!({ "checks": checks }))?;
    } else {
        terminal::print(&checks.map(|check| check.to_string()).concat())?;
    }
    Ok(if can_record {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn check(name: &'static str, result: Result<impl fmt::Display>) -> Check {
    Check {
        name,
        works: result.is_ok(),
        detail: result.map_or_else(|error| format!("{error:#}"), |found| found.to_string()),
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.works { "yes" } else { "no" };
        let detail = terminal::paragraph(&self.detail);
        writeln!(
            f,
            "{:<10} {verdict:<4} {}",
            self.name,
            detail.replace('\n', "\n            ")
        )
    }
}

fn driver() -> Result<String> {
    let version = cupti_safe::driver_version().ok_or(cupti_safe::Error::NoDriver)?;
    Ok(format!("for CUDA {version}"))
}

fn gpus() -> Result<String> {
    ensure!(driver().is_ok(), "needs a driver");
    let names = Device::all()?.into_iter().map(|gpu| gpu.name().to_owned());
    Ok(names.collect::<Vec<_>>().join(", "))
}

fn cupti() -> Result<String> {
    let cupti = Library::load()?;
    let (version, path) = (cupti.version(), cupti.path());
    Ok(format!(
        "{version}, from {path:?}, unless a program brings its own"
    ))
}

fn injection() -> Result<&'static str> {
    cuprof_agent::check_loadable(&env::current_exe()?)?;
    Ok("cuprof's file loads as a library")
}

/// Records a test program, which is cuprof itself with `--start-cuda`.
fn record() -> Result<&'static str> {
    ensure!(gpus().is_ok(), "needs a GPU");
    ensure!(
        cupti().is_ok(),
        "only programs that bring a CUPTI, as PyTorch and JAX do"
    );
    let folder = tempfile::tempdir()?;
    let mut args = record::Args::default();
    args.output = Some(folder.path().join("doctor.cuprof"));
    args.command = vec![
        env::current_exe()?.into(),
        "doctor".into(),
        "--start-cuda".into(),
    ];
    let saved = record::record(&args, || {})?.saved;

    let recording = Recording::open(&saved.path)?;
    let process = recording.processes.values().next();
    let process = process.context("the driver did not load cuprof into a program")?;
    if let Some(problem) = process.problems.first() {
        bail!("{problem}");
    }
    ensure!(process.is_finished, "the test program crashed");
    Ok("a test program was traced")
}

fn counters() -> Result<&'static str> {
    let needed = Version::OLDEST_WITH_COUNTERS;
    let has_cupti = Library::load().is_ok_and(|cupti| cupti.version() >= needed);
    ensure!(has_cupti, "needs CUPTI {needed} or later");
    ensure!(gpus().is_ok(), "needs a GPU");
    let _reservation = Reservation::of_visible_gpus();
    record::try_counters(&Device::get(0)?)?;
    Ok("the first GPU's can be read; only --explain, --metrics, --sample and top need them")
}
