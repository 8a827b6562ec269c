//! How long does this kernel take? Times short kernels by the GPU's own clock, beside what
//! CUDA's events and the host's clock say of the same work.
//!
//! ```text
//! cargo run --example kernel_timing
//! cargo run --example kernel_timing -- --runs 1000
//! ```

use std::hint;
use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Parser, value_parser};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{self as cuda, PushKernelArg};
use cupti_safe::timing::{L2Flush, Timer, Times};
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};

const PTX: &str = include_str!("../kernels/kernel_timing.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=kernel_timing`";

/// Compares three clocks on kernels that take microseconds.
#[derive(Parser, Serialize)]
struct Args {
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// The medians for one piece of work.
#[derive(Serialize)]
struct Row {
    name: String,
    /// This is the time by CUPTI.
    gpu_ns: u128,
    events_ns: u128,
    host_ns: u128,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let measurements = capture::run_or_replay_with(&args, || measure(&args))?;
    let rows = measurements.map(|measurement| Row {
        name: measurement.name,
        gpu_ns: measurement.by_cupti.median().as_nanos(),
        events_ns: median(measurement.others.events_ns),
        host_ns: median(measurement.others.host_ns),
    });

    if args.json {
        writeln!(stdout(), "{:#}", serde_json::json!({"rows": rows}))?;
    } else {
        writeln!(
            stdout(),
            "work                         CUPTI (µs)   events (µs)   host clock (µs)"
        )?;
        for row in rows {
            let [cupti, events, host] =
                [row.gpu_ns, row.events_ns, row.host_ns].map(|ns| ns as f64 / 1e3);
            writeln!(
                stdout(),
                "{:<28} {cupti:>10.1} {events:>13.1} {host:>17.1}",
                row.name
            )?;
        }
    }
    Ok(())
}

fn median(mut times: Vec<u128>) -> u128 {
    times.sort();
    times[times.len() / 2]
}

/// Each run of one piece of work, by each clock.
#[derive(Serialize, Deserialize)]
struct Measurement {
    name: String,
    by_cupti: Times,
    others: OtherClocks,
}

fn measure(args: &Args) -> Result<[Measurement; 5]> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => cuda::CudaContext::new(gpu?.ordinal())?,
    };
    let (program, runs) = (Program::new(&context)?, usize::from(args.runs));

    let time = |name: &str, flush_l2, work: &dyn Fn() -> Result<()>| {
        // ANCHOR: timer
        // 1. Say how to run the work, and hand over a closure that launches it.
        let timer = Timer::new(&context).runs(runs).flush_l2(flush_l2);
        let times = timer.measure(work)?;
        // ANCHOR_END: timer

        anyhow::Ok(Measurement {
            name: name.to_owned(),
            by_cupti: times,
            others: by_other_clocks(&context, runs, flush_l2, work)?,
        })
    };
    // ANCHOR: work
    let slow_host = || {
        busy_wait(Duration::from_micros(200));
        program.spin(5_000)
    };
    let measurements = [
        time("spin for 5 µs", false, &|| program.spin(5_000))?,
        time("the same, from a slow host", false, &slow_host)?,
        time("spin for 500 µs", false, &|| program.spin(500_000))?,
        time("read 16 MiB, L2 warm", false, &|| program.search())?,
        time("read 16 MiB, L2 flushed", true, &|| program.search())?,
    ];
    // ANCHOR_END: work
    Ok(measurements)
}

#[derive(Serialize, Deserialize)]
struct OtherClocks {
    events_ns: Vec<u128>,
    host_ns: Vec<u128>,
}

// ANCHOR: others
/// 2. Times the work in the usual ways, with no trace running: by an event before and
///    after, and by the host's clock and a wait.
fn by_other_clocks(
    context: &Arc<cuda::CudaContext>,
    runs: usize,
    flush_l2: bool,
    work: &dyn Fn() -> Result<()>,
) -> Result<OtherClocks> {
    let stream = context.default_stream();
    let event = || context.new_event(Some(CU_EVENT_DEFAULT));
    let (before, after) = (event()?, event()?);
    let by_events = || {
        before.record(&stream)?;
        work()?;
        after.record(&stream)?;
        Ok((f64::from(before.elapsed_ms(&after)?) * 1e6) as u128)
    };
    let by_host = || {
        let start = Instant::now();
        work()?;
        stream.synchronize()?;
        Ok(start.elapsed().as_nanos())
    };
    // ANCHOR_END: others

    let flush = flush_l2.then(|| L2Flush::new(context)).transpose()?;
    let repeat = |measure: &dyn Fn() -> Result<u128>| {
        let mut times = Vec::new();
        for _ in 0..runs {
            flush.iter().try_for_each(L2Flush::run)?;
            times.push(measure()?);
        }
        anyhow::Ok(times)
    };
    Ok(OtherClocks {
        events_ns: repeat(&by_events)?,
        host_ns: repeat(&by_host)?,
    })
}

/// Stands for what a framework does before a launch. A sleep would be less exact.
fn busy_wait(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        hint::spin_loop();
    }
}

/// The kernels under observation.
struct Program {
    stream: Arc<cuda::CudaStream>,
    spin: cuda::CudaFunction,
    search: cuda::CudaFunction,
    values: cuda::CudaSlice<f32>,
    found: cuda::CudaSlice<u32>,
}

impl Program {
    fn new(context: &Arc<cuda::CudaContext>) -> Result<Self> {
        let (module, stream) = (context.load_module(PTX.into())?, context.default_stream());
        Ok(Self {
            spin: module.load_function("spin")?,
            search: module.load_function("search")?,
            values: stream.clone_htod(&vec![1.0; 4 << 20])?,
            found: stream.alloc_zeros(1)?,
            stream,
        })
    }

    fn spin(&self, nanoseconds: u32) -> Result<()> {
        let mut launch = self.stream.launch_builder(&self.spin);
        launch.arg(&nanoseconds);
        // SAFETY: the argument matches the kernel's, which touches no memory.
        unsafe { launch.launch(cuda::LaunchConfig::for_num_elems(1)) }?;
        Ok(())
    }

    fn search(&self) -> Result<()> {
        let fours = self.values.len() as u32 / 4;
        let mut launch = self.stream.launch_builder(&self.search);
        launch.arg(&self.values).arg(&fours).arg(&self.found);
        // SAFETY: the arguments match the kernel's, and the kernel stays below `fours`.
        unsafe { launch.launch(cuda::LaunchConfig::for_num_elems(fours / 4)) }?;
        Ok(())
    }
}
