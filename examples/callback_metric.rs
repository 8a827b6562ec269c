//! Which kernels waste memory traffic? Sums up counters by kernel name, works out
//! the sectors that each load request takes, and judges each kernel by that.
//!
//! ```text
//! cargo run --example callback_metric
//! cargo run --example callback_metric -- --metrics dram_read_bytes,ipc
//! ```

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::sync::{Arc, mpsc};

use anyhow::{Result, bail};
use clap::Parser;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::metrics::{Catalogue, Quantity, Readings};
use cupti_safe::range_profiler::LaunchProfiler;
use cupti_safe::{Device, Error};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/callback_metric.ptx");
const CAPTURED: &str = "book/src/output/cupti-13/callback_metric.txt";

// ANCHOR: metrics
/// A warp's load is one request, and is served in sectors of 32 bytes.
const SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
const REQUESTS: &str = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum";
const TIME: &str = "gpu__time_duration.sum";
// ANCHOR_END: metrics

/// Shows which kernels read memory coalesced, and which strided.
#[derive(Parser)]
struct Args {
    /// What else to measure: metrics, nvprof's names, or the sets memory, compute and occupancy
    #[arg(long, value_name = "A,B", default_value = TIME)]
    metrics: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => gpu?,
    };
    let context = CudaContext::new(gpu.ordinal())?;
    let extra = Catalogue::for_chip(&gpu.chip()?)?.plan([&args.metrics])?;

    // ANCHOR: collect
    // 1. Ask for the two counts, not for their ratio.
    let (sender, launches) = mpsc::channel();
    let profiler = LaunchProfiler::builder()
        .metrics([SECTORS, REQUESTS, TIME, &args.metrics])
        .start(move |launch, readings| {
            let _ = sender.send((launch.name().to_string(), readings));
        })?;
    run_program(&context)?;
    profiler.finish()?; // This drops the handler, which closes the channel.

    // 2. Group the launches by name.
    let mut kernels = BTreeMap::<String, Launches>::new();
    for (name, readings) in launches {
        kernels.entry(name).or_default().0.push(readings?);
    }
    // ANCHOR_END: collect

    if args.json {
        print_json(&kernels, extra.quantities())
    } else {
        print_table(&kernels, extra.quantities())
    }
}

/// Every launch of one kernel.
#[derive(Default)]
struct Launches(Vec<Readings>);

// ANCHOR: combine
impl Launches {
    fn sum(&self, name: &str) -> cupti_safe::Result<f64> {
        self.0.iter().map(|launch| launch.value(name)).sum()
    }

    /// Returns the ratio of the sums, in which a launch weighs as much as it has requests.
    fn sectors_per_request(&self) -> cupti_safe::Result<f64> {
        Ok(self.sum(SECTORS)? / self.sum(REQUESTS)?)
    }

    /// Adds up a count, and averages any other quantity, weighted by each launch's time.
    /// Returns `None` if a value is not available.
    fn combine(&self, quantity: &Quantity) -> Option<f64> {
        if quantity.is_additive() {
            return self.sum(quantity.name()).ok();
        }
        let weighted = self
            .0
            .iter()
            .map(|launch| Some(launch.value(quantity.name()).ok()? * launch.value(TIME).ok()?));
        Some(weighted.sum::<Option<f64>>()? / self.sum(TIME).ok()?)
    }
}

/// 32 threads that read neighbouring floats need 4 sectors, and can need up to 32.
fn verdict(sectors_per_request: f64) -> &'static str {
    match sectors_per_request {
        ..=5.0 => "coalesced",
        ..16.0 => "partly strided",
        16.0.. => "strided",
        _ => "no loads",
    }
}
// ANCHOR_END: combine

fn print_table(kernels: &BTreeMap<String, Launches>, extra: &[Quantity]) -> Result<()> {
    writeln!(
        stdout(),
        "kernel       launches   requests    sectors  sectors/request  verdict"
    )?;
    for (name, launches) in kernels {
        let (requests, sectors) = (launches.sum(REQUESTS)?, launches.sum(SECTORS)?);
        let (count, ratio) = (launches.0.len(), launches.sectors_per_request()?);
        let verdict = verdict(ratio);
        writeln!(
            stdout(),
            "{name:<12} {count:>8} {requests:>10} {sectors:>10} {ratio:>16.2}  {verdict}"
        )?;
    }
    for quantity in extra {
        let how = if quantity.is_additive() {
            "added up"
        } else {
            "weighted by time"
        };
        let unit = quantity.unit().unwrap_or("no unit");
        writeln!(stdout(), "\n{} ({unit}), {how}", quantity.name())?;
        for (name, launches) in kernels {
            let value = launches.combine(quantity);
            let value = value.map_or("not available".into(), |value| format!("{value:.2}"));
            writeln!(stdout(), "  {name:<12} {value:>16}")?;
        }
    }
    Ok(())
}

fn print_json(kernels: &BTreeMap<String, Launches>, extra: &[Quantity]) -> Result<()> {
    let mut rows = Vec::new();
    for (name, launches) in kernels {
        let values = extra
            .iter()
            .map(|quantity| (quantity.name(), launches.combine(quantity)));
        let ratio = launches.sectors_per_request()?;
        rows.push(json!({
            "name": name,
            "count": launches.0.len(),
            "requests": launches.sum(REQUESTS)?,
            "sectors": launches.sum(SECTORS)?,
            "sectors_per_request": ratio,
            "verdict": verdict(ratio),
            "values": values.collect::<Value>(),
        }));
    }
    let units: Value = extra
        .iter()
        .map(|quantity| (quantity.name(), quantity.unit()))
        .collect();
    writeln!(stdout(), "{:#}", json!({"kernels": rows, "units": units}))?;
    Ok(())
}

// ANCHOR: program
/// The program under observation makes these launches.
#[rustfmt::skip]
const LAUNCHES: [Launch; 6] = [
    Launch { name: "copy_row", blocks: 8192, stride: 1 },
    Launch { name: "copy_row", blocks: 8192, stride: 1 },
    Launch { name: "copy_column", blocks: 8192, stride: 8 },
    Launch { name: "copy_column", blocks: 8192, stride: 8 },
    Launch { name: "copy_either", blocks: 15360, stride: 1 },
    Launch { name: "copy_either", blocks: 1024, stride: 8 },
];
// ANCHOR_END: program

struct Launch {
    name: &'static str,
    blocks: u32,
    stride: u32,
}

fn run_program(context: &Arc<CudaContext>) -> Result<()> {
    let (module, stream) = (context.load_module(PTX.into())?, context.default_stream());
    for planned in LAUNCHES {
        let (name, blocks, stride) = (planned.name, planned.blocks, planned.stride);
        let config = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (256, 1, 1),
            shared_mem_bytes: 0,
        };
        let threads = blocks as usize * 256;
        let input = stream.alloc_zeros::<f32>(threads * stride as usize)?;
        let mut output = stream.alloc_zeros::<f32>(threads)?;
        let kernel = module.load_function(name)?;
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&mut output).arg(&input).arg(&stride);
        // SAFETY: the arguments match the kernel's, which stays inside both buffers.
        unsafe { launch.launch(config) }?;
    }
    Ok(stream.synchronize()?)
}
