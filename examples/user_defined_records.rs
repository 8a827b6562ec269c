//! What do you save by recording only the fields that you need? Traces kernels with four chosen
//! fields, and compares that with full records and with no trace. It needs CUPTI 13.3 or later.
//!
//! ```text
//! cargo run --example user_defined_records
//! ```

use std::env;
use std::io::{Write, stdout};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use cupti_safe::activity::{Kind, Loss, Trace};
use cupti_safe::user_defined::{FieldLog, FieldTrace, kernel};
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};

const PTX: &str = include_str!("../kernels/external_correlation.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=user_defined_records`";
/// A round is short enough for the driver's queue, so no launch waits for the GPU.
const LAUNCHES_PER_ROUND: u32 = 500;

/// Compares records of chosen fields with full records: their size, and the cost of a launch.
#[derive(Parser, Serialize)]
struct Args {
    /// How many rounds of 500 launches to time, for each way of tracing
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=400))]
    rounds: u32,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
    /// Measure one way, and print its JSON. The example starts itself with this option.
    #[arg(long, hide = true)]
    #[serde(skip)]
    only: Option<Way>,
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    NoTrace,
    FullRecords,
    ChosenFields,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    if let Some(way) = args.only {
        return Ok(serde_json::to_writer(
            stdout(),
            &measure(way, args.rounds)?,
        )?);
    }
    let (log, costs) = capture::run_or_replay_with(&args, || {
        anyhow::Ok((trace_three_kernels()?, measure_each_way(args.rounds)?))
    })?;

    check(log.loss())?;
    ensure!(
        log.records().count() == 3,
        "CUPTI did not record the three kernels"
    );
    let kernels = read(&log).context("a kernel's record lacks a chosen field")?;
    if args.json {
        let report = serde_json::json!({"kernels": kernels, "costs": costs});
        writeln!(stdout(), "{report:#}")?;
    } else {
        print_tables(&kernels, &costs)?;
    }
    Ok(())
}

// ANCHOR: choose
/// 1. Chooses the fields. Naming a field of a kernel is what turns kernels' records on.
fn start_trace() -> cupti_safe::Result<FieldTrace> {
    FieldTrace::builder()
        .field(kernel::NAME)
        .field(kernel::GRID_X)
        .field(kernel::START)
        .field(kernel::END)
        .start()
}

/// 2. Runs the work, waits for the GPU, and finishes the trace.
fn trace_three_kernels() -> Result<FieldLog> {
    let gpu = Gpu::new()?;
    let trace = start_trace()?;
    for (kernel, blocks) in gpu.kernels.iter().zip([10, 20, 30]) {
        gpu.launch(kernel, blocks)?;
    }
    gpu.stream.synchronize()?;
    Ok(trace.finish()?)
}
// ANCHOR_END: choose

// ANCHOR: read
/// 3. Reads the records. Each field has its own type, and one that was not chosen is `None`.
fn read(log: &FieldLog) -> Option<Vec<KernelRow>> {
    let mut rows = Vec::new();
    for record in log.records() {
        rows.push(KernelRow {
            name: record.get(kernel::NAME)?.short().into_owned(),
            blocks: record.get(kernel::GRID_X)?,
            gpu_ns: record.duration()?.as_nanos(),
        });
    }
    Some(rows)
}
// ANCHOR_END: read

// ANCHOR: measure
/// 4. Times the same launches under one way of tracing.
fn measure(way: Way, rounds: u32) -> Result<Cost> {
    let gpu = Gpu::new()?;
    gpu.time_launches(10)?; // Warm up.
    let (launch_ns, records, bytes) = match way {
        Way::NoTrace => (gpu.time_launches(rounds)?, 0, 0),
        Way::FullRecords => {
            let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
            let (launch_ns, log) = (gpu.time_launches(rounds)?, trace.finish()?);
            check(log.loss())?;
            (launch_ns, log.len() as u64, log.bytes())
        }
        Way::ChosenFields => {
            let trace = start_trace()?;
            let (launch_ns, log) = (gpu.time_launches(rounds)?, trace.finish()?);
            check(log.loss())?;
            (launch_ns, log.records().count() as u64, log.bytes())
        }
    };
    Ok(Cost {
        way,
        launch_ns,
        records,
        bytes_per_record: bytes.checked_div(records),
    })
}
// ANCHOR_END: measure

/// A process cannot have both kinds of trace, so each way gets a process of its own.
fn measure_each_way(rounds: u32) -> Result<Vec<Cost>> {
    let mut costs = Vec::new();
    for way in ["no-trace", "full-records", "chosen-fields"] {
        let mut child = Command::new(env::current_exe()?);
        child.args(["--only", way, "--rounds", &rounds.to_string()]);
        let output = child.stderr(Stdio::inherit()).output()?;
        ensure!(
            output.status.success(),
            "cannot measure {way}: {}",
            output.status
        );
        costs.push(serde_json::from_slice(&output.stdout)?);
    }
    Ok(costs)
}

fn check(lost: Loss) -> Result<()> {
    ensure!(lost.is_nothing(), "the trace is incomplete: {lost}");
    Ok(())
}

#[derive(Serialize)]
struct KernelRow {
    name: String,
    blocks: u32,
    gpu_ns: u128,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    way: Way,
    /// The host's time for one launch, in the median round.
    launch_ns: u64,
    records: u64,
    bytes_per_record: Option<u64>,
}

fn print_tables(kernels: &[KernelRow], costs: &[Cost]) -> Result<()> {
    let mut out = stdout().lock();
    writeln!(out, "kernel        blocks   took (µs)")?;
    for row in kernels {
        let micros = row.gpu_ns as f64 / 1e3;
        writeln!(out, "{:<11} {:>8} {micros:>11.1}", row.name, row.blocks)?;
    }
    writeln!(out, "\nway             records   bytes each   launch (ns)")?;
    for cost in costs {
        let way = match cost.way {
            Way::NoTrace => "no trace",
            Way::FullRecords => "full records",
            Way::ChosenFields => "chosen fields",
        };
        let bytes = cost
            .bytes_per_record
            .map_or("-".into(), |bytes| bytes.to_string());
        let (records, launch_ns) = (cost.records, cost.launch_ns);
        writeln!(out, "{way:<13} {records:>9} {bytes:>12} {launch_ns:>13}")?;
    }
    Ok(())
}

/// A stream, and three kernels that do nothing.
struct Gpu {
    stream: Arc<CudaStream>,
    kernels: Vec<CudaFunction>,
}

impl Gpu {
    fn new() -> Result<Self> {
        let context = match Device::get(0) {
            Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
            gpu => CudaContext::new(gpu?.ordinal())?,
        };
        let module = context.load_module(PTX.into())?;
        let kernels = ["matmul", "reduce", "elementwise"].map(|name| module.load_function(name));
        Ok(Self {
            stream: context.default_stream(),
            kernels: kernels.into_iter().collect::<Result<_, _>>()?,
        })
    }

    fn launch(&self, kernel: &CudaFunction, blocks: u32) -> Result<()> {
        let config = LaunchConfig::for_num_elems(blocks * 1024);
        // SAFETY: the kernel takes no arguments, and touches no memory.
        unsafe { self.stream.launch_builder(kernel).launch(config) }?;
        Ok(())
    }

    /// Returns the host's nanoseconds for one launch in the median round, and leaves the GPU idle.
    fn time_launches(&self, rounds: u32) -> Result<u64> {
        let mut times = Vec::new();
        for _ in 0..rounds {
            let start = Instant::now();
            for _ in 0..LAUNCHES_PER_ROUND {
                self.launch(&self.kernels[0], 1)?;
            }
            times.push(start.elapsed() / LAUNCHES_PER_ROUND);
            self.stream.synchronize()?;
        }
        times.sort();
        Ok(times[times.len() / 2].as_nanos() as u64)
    }
}
