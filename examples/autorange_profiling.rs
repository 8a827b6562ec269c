//! What did the hardware do for each kernel? Reads counters with every kernel as
//! a range. CUPTI runs each kernel as many times as the metrics need.
//!
//! ```text
//! cargo run --example autorange_profiling
//! cargo run --example autorange_profiling -- --metrics memory,ipc
//! ```

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE;
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, LaunchConfig, PushKernelArg};
use cupti_safe::range_profiler::{Profile, RangeProfiler};
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/autorange_profiling.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=autorange_profiling`";
const KERNELS: [&str; 2] = ["saxpy", "horner"];
const METRICS: &str = "sm__ctas_launched, smsp__warps_launched, flop_count_sp_fma, \
    dram_read_bytes, gpu__time_duration, dram__throughput, sm__throughput";

/// Shows hardware counters for each kernel of a program.
#[derive(Parser, Serialize)]
struct Args {
    /// What to measure: metrics, nvprof's names, or the sets memory, compute and occupancy
    #[arg(long, value_name = "A,B", default_value = METRICS)]
    metrics: String,
    /// Go on without the metrics that cannot be measured
    #[arg(long)]
    skip_refused: bool,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let run = capture::run_or_replay_with(&args, || measure(&args))?;
    for refusal in run.profile.plan().skipped() {
        eprintln!("Skipping {refusal}");
    }
    let (all, wrong) = (run.elements, run.wrong_results);
    if args.json {
        print_json(&run.profile, all, wrong)?;
    } else {
        print_table(&run.profile)?;
        let passes = run.profile.plan().pass_count();
        writeln!(
            stdout(),
            "\nPasses for each kernel: {passes}. Wrong results: {wrong} of {all}."
        )?;
    }
    Ok(())
}

/// The counters, and whether the program's results survived their passes.
#[derive(Serialize, Deserialize)]
struct Run {
    profile: Profile,
    elements: usize,
    wrong_results: usize,
}

fn measure(args: &Args) -> Result<Run> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let program = Program::new(&context)?;

    // ANCHOR: profile
    // 1. Name the metrics. `start` checks them, and schedules them into passes.
    let profiler = RangeProfiler::builder(&context)
        .metrics([&args.metrics])
        .skip_refused(args.skip_refused)
        .start()?;

    // 2. Launch as usual. Each launch returns when all of its passes have run.
    program.run()?;

    // 3. The profile has a range for each launch, in the order of the launches.
    let profile = profiler.finish()?;
    ensure!(
        profile.ranges().len() == KERNELS.len(),
        "a kernel is missing"
    );
    // ANCHOR_END: profile

    Ok(Run {
        profile,
        elements: program.y.len(),
        wrong_results: program.count_wrong_results()?,
    })
}

// ANCHOR: table
fn print_table(profile: &Profile) -> Result<()> {
    let quantities = profile.plan().quantities();
    let longest = quantities
        .iter()
        .map(|quantity| quantity.name().len())
        .max();
    let width = longest.unwrap_or(0);

    let heads = KERNELS.map(|kernel| format!(" {kernel:>17}"));
    writeln!(stdout(), "{:<width$}{}  unit", "metric", heads.concat())?;
    for quantity in quantities {
        write!(stdout(), "{:<width$}", quantity.name())?;
        let ranges = profile.ranges().iter();
        for reading in ranges.filter_map(|range| range.readings().get(quantity.name())) {
            write!(stdout(), " {reading:>17}")?; // This prints a number, or "not available".
        }
        writeln!(stdout(), "  {}", quantity.unit().unwrap_or("-"))?;
    }
    Ok(())
}
// ANCHOR_END: table

fn print_json(profile: &Profile, elements: usize, wrong: usize) -> Result<()> {
    let kernels = KERNELS.iter().zip(profile.ranges()).map(|(name, range)| {
        let readings = range.readings().iter();
        let values = readings.map(|reading| (reading.name(), reading.value()));
        json!({"name": name, "values": values.collect::<Value>()})
    });
    let plan = profile.plan();
    let quantities = plan.quantities().iter();
    let units = quantities.map(|quantity| (quantity.name(), quantity.unit()));
    let report = json!({
        "kernels": kernels.collect::<Value>(),
        "units": units.collect::<Value>(),
        "skipped": plan.skipped().iter().map(|refusal| refusal.name()).collect::<Value>(),
        "passes": plan.pass_count(),
        "elements": elements,
        "wrong_results": wrong,
    });
    writeln!(stdout(), "{report:#}")?;
    Ok(())
}

/// The program under observation. Both kernels overwrite their input, so running
/// either twice would show in the result.
struct Program {
    kernels: Vec<CudaFunction>,
    x: CudaSlice<f32>,
    y: CudaSlice<f32>,
}

impl Program {
    const BLOCK: u32 = 256;

    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        // The arrays are far larger than the L2 cache, so that they have to come from DRAM.
        let bytes = 4 * context.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize;
        let ones = vec![1.0; bytes.next_power_of_two() / size_of::<f32>()];
        let (module, stream) = (context.load_module(PTX.into())?, context.default_stream());
        let kernels = KERNELS.iter().map(|name| module.load_function(name));
        Ok(Self {
            kernels: kernels.collect::<Result<_, _>>()?,
            x: stream.clone_htod(&ones)?,
            y: stream.clone_htod(&ones)?,
        })
    }

    fn run(&self) -> Result<()> {
        let config = LaunchConfig {
            grid_dim: (self.y.len() as u32 / Self::BLOCK, 1, 1),
            block_dim: (Self::BLOCK, 1, 1),
            shared_mem_bytes: 0,
        };
        for kernel in &self.kernels {
            let mut launch = self.y.stream().launch_builder(kernel);
            // SAFETY: the arguments match the kernel's, and each thread has an element.
            unsafe { launch.arg(&self.y).arg(&self.x).launch(config) }?;
        }
        Ok(())
    }

    /// `saxpy` makes 3 + 1 of each element, and `horner` adds 256.
    fn count_wrong_results(&self) -> Result<usize> {
        let results = self.y.stream().clone_dtoh(&self.y)?;
        Ok(results.iter().filter(|&&result| result != 260.0).count())
    }
}
