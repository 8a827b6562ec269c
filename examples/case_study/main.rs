//! The book's case study: a slow program, three ways of looking at it, and the fix
//! that each of them leads to.
//!
//! ```text
//! cargo run --example case_study
//! cargo run --example case_study -- --look trace --fixes 0
//! cargo run --example case_study -- --look counters --fixes 1
//! cargo run --example case_study -- --look lines --fixes 2
//! ```

mod counters;
mod lines;
mod plate;
mod trace;

use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum, value_parser};
use cudarc::driver::CudaContext;
use cupti_safe::{Device, Error};

use plate::{Plate, VERSIONS};

const CAPTURED: &str = "book/src/output/cupti-13/case_study.txt";
const ROUNDS: usize = 7;

/// Times a slow program after each of three fixes, or looks at it with CUPTI.
#[derive(Parser)]
struct Args {
    /// Look at one version, in place of timing all of them
    #[arg(long)]
    look: Option<Look>,
    /// How many of the three fixes that version has
    #[arg(long, requires = "look", default_value_t = 0, value_parser = value_parser!(u8).range(..=3))]
    fixes: u8,
}

#[derive(Clone, ValueEnum)]
enum Look {
    /// What the GPU spends its time on
    Trace,
    /// What holds the kernel back
    Counters,
    /// Which of its lines take the time
    Lines,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let version = VERSIONS[usize::from(args.fixes)];
    match args.look {
        Some(Look::Trace) => trace::look_at(Plate::new(&context, version)?),
        Some(Look::Counters) => counters::look_at(Plate::new(&context, version)?, &context),
        Some(Look::Lines) => lines::look_at(version, &context),
        None => time_every_version(&context),
    }
}

/// Times each version by the host's clock, with no profiler. The versions take turns, so
/// that a change in the machine's load falls on all of them.
fn time_every_version(context: &Arc<CudaContext>) -> Result<()> {
    let mut results = VERSIONS.map(|_| (Vec::new(), Vec::new()));
    for _ in 0..ROUNDS {
        for (version, (times, readings)) in VERSIONS.into_iter().zip(&mut results) {
            let mut plate = Plate::new(context, version)?;
            let start = Instant::now();
            *readings = plate.run()?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }

    writeln!(
        stdout(),
        "version              median (ms)   least    most   speed-up   last reading (K)"
    )?;
    let mut first_median = None;
    for (version, (mut times, readings)) in VERSIONS.into_iter().zip(results) {
        times.sort_by(f64::total_cmp);
        let (least, median, most) = (times[0], times[ROUNDS / 2], times[ROUNDS - 1]);
        let speed_up = *first_median.get_or_insert(median) / median;
        let (name, kelvin) = (version.name, readings[readings.len() - 1]);
        writeln!(
            stdout(),
            "{name:<20} {median:>11.1} {least:>7.1} {most:>7.1} {speed_up:>10.1} {kelvin:>18.2}"
        )?;
    }
    Ok(())
}
