//! What is the GPU busy with, from moment to moment? Samples counters while a
//! program waits for memory, then idles, then computes, and draws them over time.
//!
//! ```text
//! cargo run --example event_sampling
//! cargo run --example event_sampling -- --metrics memory,occupancy
//! cargo run --example event_sampling -- --interval-us 100 --csv > samples.csv
//! ```

use std::io::{Write, stdout};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE;
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, LaunchConfig, PushKernelArg};
use cupti_safe::metrics::{Plan, Quantity, Reading};
use cupti_safe::pm_sampling::{Batch, PmSampler, Sample};
use cupti_safe::{Device, Error, Timestamp, capture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/event_sampling.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=event_sampling`";
const METRICS: &str = "dram_read_bytes, dram_write_bytes, compute";
const COLUMNS: usize = 72;

/// Draws hardware counters over time.
#[derive(Parser, Serialize)]
struct Args {
    /// What to sample: metrics, nvprof's names, or the sets memory, compute and occupancy
    #[arg(long, value_name = "A,B", default_value = METRICS)]
    metrics: String,
    /// The time between samples, in microseconds
    #[arg(long, default_value_t = 1000)]
    interval_us: u64,
    /// Print every sample as CSV
    #[arg(long, conflicts_with = "json")]
    #[serde(skip)]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// A part of the program's run, and how many bytes the GPU read in that part.
#[derive(Serialize, Deserialize)]
struct Phase {
    name: String,
    start: Timestamp,
    end: Timestamp,
    bytes: usize,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let Run {
        plan,
        phases,
        batches,
    } = capture::run_or_replay_with(&args, || sample(&args))?;

    // ANCHOR: lost
    // 3. If the buffer overflowed, the batches say for how long.
    let samples: Vec<_> = batches.iter().flat_map(Batch::samples).collect();
    let lost: Duration = batches.iter().map(Batch::lost_time).sum();
    // ANCHOR_END: lost
    ensure!(
        !samples.is_empty(),
        "every sample was lost; use a longer interval"
    );
    if !lost.is_zero() {
        eprintln!("Lost {lost:.1?} of samples; use a longer interval.");
    }
    match (args.csv, args.json) {
        (true, _) => print_csv(&plan, &samples)?,
        (_, true) => print_json(&plan, &samples, &phases, lost)?,
        _ => draw(&plan, &samples, &phases)?,
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Run {
    plan: Plan,
    phases: Vec<Phase>,
    batches: Vec<Batch>,
}

fn sample(args: &Args) -> Result<Run> {
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => gpu?,
    };
    let context = CudaContext::new(gpu.ordinal())?;
    let program = Program::new(&context)?;

    // ANCHOR: sample
    // 1. A sampler belongs to a GPU, not to a context.
    let mut sampler = PmSampler::builder(&gpu)
        .metrics([&args.metrics])
        .interval(Duration::from_micros(args.interval_us))
        .start()?;
    let plan = sampler.plan().clone();

    // 2. The GPU writes samples to a buffer. Empty the buffer while the program runs.
    let running = thread::spawn(move || program.run());
    let mut batches = Vec::new();
    while !running.is_finished() {
        thread::sleep(Duration::from_millis(10));
        batches.push(sampler.read()?);
    }
    batches.push(sampler.finish()?);
    // ANCHOR_END: sample

    let phases = running.join().expect("the program does not panic")?;
    Ok(Run {
        plan,
        phases,
        batches,
    })
}

fn draw(plan: &Plan, samples: &[&Sample], phases: &[Phase]) -> Result<()> {
    let (start, end) = (samples[0].start(), samples[samples.len() - 1].end());
    let since_start = |time: Timestamp| time.duration_since(start).unwrap_or_default();
    let length = since_start(end);
    let column_of = |time| (since_start(time).div_duration_f64(length) * COLUMNS as f64) as usize;

    // A long sample covers several columns, and a gap leaves some without any.
    let mut columns = vec![Vec::new(); COLUMNS];
    for sample in samples {
        let (first, last) = (column_of(sample.start()), column_of(sample.end()));
        let covered = columns.iter_mut().take(last.max(first + 1)).skip(first);
        for column in covered {
            column.push(*sample);
        }
    }
    for quantity in plan.quantities() {
        draw_row(quantity, samples, &columns)?;
    }
    let mut labels = String::new();
    for phase in phases {
        let column = column_of(phase.start.min(end));
        labels = format!("{labels:<column$}|{}", phase.name);
    }
    writeln!(
        stdout(),
        "  {labels}\n\n{} samples over {length:.0?}.",
        samples.len()
    )?;
    Ok(())
}

/// Draws each column as high as the mean of its samples. `?` marks a column with no samples.
fn draw_row(quantity: &Quantity, samples: &[&Sample], columns: &[Vec<&Sample>]) -> Result<()> {
    let value = |sample: &&Sample| sample.readings().value(quantity.name()).ok();
    let readings = samples.iter().flat_map(|sample| sample.readings().iter());
    let readings =
        readings.filter(|reading| reading.quantity() == quantity && reading.value().is_some());
    let height = |reading: &Reading| reading.value().unwrap_or(0.0);
    let (name, unit) = (quantity.name(), quantity.unit().unwrap_or(""));
    let Some(peak) = readings.max_by(|a, b| height(a).total_cmp(&height(b))) else {
        return Ok(writeln!(stdout(), "{name}: not available")?);
    };
    let bars = columns.iter().map(|column| {
        let values: Vec<_> = column.iter().filter_map(value).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let eighths = (8.0 * mean / height(&peak)).round() as usize;
        let bar = " ▁▂▃▄▅▆▇█".chars().nth(eighths);
        bar.filter(|_| !values.is_empty()).unwrap_or('?')
    });
    writeln!(stdout(), "{name}: at most {peak} {unit} in a sample")?;
    writeln!(stdout(), "  {}", bars.collect::<String>().trim_end())?;
    Ok(())
}

/// A value that is not available leaves its cell empty.
fn print_csv(plan: &Plan, samples: &[&Sample]) -> Result<()> {
    let names = plan
        .quantities()
        .iter()
        .map(|quantity| format!(",{}", quantity.name()));
    writeln!(stdout(), "start_ns,end_ns{}", names.collect::<String>())?;
    for sample in samples {
        let values = sample.readings().iter().map(|reading| reading.value());
        let cells = values.map(|value| value.map_or(",".into(), |value| format!(",{value}")));
        let (start, end) = (sample.start().as_nanos(), sample.end().as_nanos());
        writeln!(stdout(), "{start},{end}{}", cells.collect::<String>())?;
    }
    Ok(())
}

fn print_json(plan: &Plan, samples: &[&Sample], phases: &[Phase], lost: Duration) -> Result<()> {
    let samples = samples.iter().map(|sample| {
        let readings = sample.readings().iter();
        let values = readings.map(|reading| (reading.name(), reading.value()));
        let (start, end) = (sample.start().as_nanos(), sample.end().as_nanos());
        json!({"start_ns": start, "end_ns": end, "values": values.collect::<Value>()})
    });
    let phases = phases.iter().map(|phase| {
        let (start, end) = (phase.start.as_nanos(), phase.end.as_nanos());
        json!({"name": phase.name, "start_ns": start, "end_ns": end, "bytes": phase.bytes})
    });
    let quantities = plan.quantities().iter();
    let units = quantities.map(|quantity| (quantity.name(), quantity.unit()));
    let report = json!({
        "samples": samples.collect::<Value>(),
        "units": units.collect::<Value>(),
        "phases": phases.collect::<Value>(),
        "lost_ns": lost.as_nanos(),
    });
    writeln!(stdout(), "{report:#}")?;
    Ok(())
}

/// The program under observation.
struct Program {
    kernel: CudaFunction,
    values: CudaSlice<f32>,
}

impl Program {
    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        // The array is far larger than the L2 cache, so that it has to come from DRAM.
        let bytes = 4 * context.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize;
        let elements = bytes.next_power_of_two() / size_of::<f32>();
        let program = Self {
            kernel: context.load_module(PTX.into())?.load_function("relax")?,
            values: context.default_stream().alloc_zeros(elements)?,
        };
        program.launch(1)?; // The first launch is slow to start.
        Ok(program)
    }

    // ANCHOR: phases
    fn run(&self) -> Result<Vec<Phase>> {
        let mut phases = Vec::new();
        for (name, rounds) in [("memory", Some(1)), ("idle", None), ("compute", Some(2000))] {
            let (start, clock, mut bytes) = (Timestamp::now()?, Instant::now(), 0);
            while clock.elapsed() < Duration::from_millis(100) {
                match rounds {
                    Some(rounds) => bytes += self.launch(rounds)?,
                    None => thread::sleep(Duration::from_millis(1)),
                }
            }
            let end = Timestamp::now()?; // The samples use this clock too.
            phases.push(Phase {
                name: name.to_owned(),
                start,
                end,
                bytes,
            });
        }
        Ok(phases)
    }
    // ANCHOR_END: phases

    /// Returns how many bytes the kernel has read.
    fn launch(&self, rounds: u32) -> Result<usize> {
        let config = LaunchConfig::for_num_elems(self.values.len() as u32 / 4);
        let mut launch = self.values.stream().launch_builder(&self.kernel);
        // SAFETY: the arguments match the kernel's, and each thread has four elements.
        unsafe { launch.arg(&self.values).arg(&rounds).launch(config) }?;
        self.values.stream().synchronize()?;
        Ok(self.values.num_bytes())
    }
}
