//! How do you trace a program that runs for hours? Several threads launch a million
//! kernels while a handler adds their records up, in a few megabytes of memory.
//!
//! ```text
//! cargo run --example activity_trace_async
//! cargo run --example activity_trace_async -- --memory-mib 1 --stall-ms 1
//! ```

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::sync::{Arc, Mutex};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Parser, value_parser};
use cudarc::driver::{CudaContext, CudaModule, LaunchConfig};
use cupti_safe::activity::{Batch, Kind, Record, Summary, Trace};
use cupti_safe::{Device, Error, capture};
use serde::Serialize;
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/activity_trace_async.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=activity_trace_async`";

/// Streams the records of many launching threads to a handler, in bounded memory.
#[derive(Parser, Serialize)]
struct Args {
    /// How many kernels to launch in all
    #[arg(long, default_value_t = 1_000_000)]
    launches: u64,
    /// How many threads launch them
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u64).range(1..=1024))]
    threads: u64,
    /// The most memory that buffers may take
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    memory_mib: u16,
    /// Make the handler this much slower for each batch, to see records dropped
    #[arg(long, default_value_t = 0)]
    stall_ms: u64,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();

    // ANCHOR: handler
    // 1. Write a handler. It gets each buffer of records, on a thread of its own.
    let totals = Arc::new(Mutex::new(Totals::new()));
    let (shared, stall) = (totals.clone(), Duration::from_millis(args.stall_ms));
    let handler = move |batch: &Batch| {
        add_up(batch, &mut shared.lock().unwrap());
        thread::sleep(stall);
    };
    // ANCHOR_END: handler

    let summary =
        capture::stream_or_replay(&args, handler, |handler| record(handler, &totals, &args))?;
    report(&totals.lock().unwrap(), summary, &args)
}

fn record(
    handler: impl FnMut(&Batch) + Send + 'static,
    totals: &Mutex<Totals>,
    args: &Args,
) -> Result<Summary> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };

    // ANCHOR: stream
    // 2. Start a trace with that handler.
    let trace = Trace::builder()
        .kinds([Kind::Kernel])
        .memory_limit(usize::from(args.memory_mib) << 20)
        .stream(handler)?;

    // 3. Run the program. The totals can be read while the program runs.
    run_and_wait(&context, args, |elapsed| {
        if !args.json {
            let (seconds, so_far) = (elapsed.as_secs_f64(), count_in(&totals.lock().unwrap()));
            writeln!(stdout(), "{seconds:>5.1} s {so_far:>9} kernels so far")?;
        }
        Ok(())
    })?;

    // 4. Stop. When `finish` returns, the handler has had the last record.
    let summary = trace.finish()?;
    // ANCHOR_END: stream
    Ok(summary)
}

// ANCHOR: add_up
type Totals = BTreeMap<String, Total>;

#[derive(Default)]
struct Total {
    count: u64,
    gpu_ns: u64,
}

/// Keeps sums, not records, since CUPTI gets the buffer again when the handler returns.
fn add_up(batch: &Batch, totals: &mut Totals) {
    // A `Name` is cheap to compare and slow to demangle, so group by `Name` first.
    let mut in_batch = BTreeMap::<_, Total>::new();
    for record in batch.records() {
        if let Record::Kernel(kernel) = record {
            let total = in_batch.entry(kernel.name()).or_default();
            total.count += 1;
            total.gpu_ns += kernel.duration().map_or(0, |time| time.as_nanos() as u64);
        }
    }
    for (name, more) in in_batch {
        let total = totals.entry(name.to_string()).or_default();
        total.count += more.count;
        total.gpu_ns += more.gpu_ns;
    }
}
// ANCHOR_END: add_up

fn count_in(totals: &Totals) -> u64 {
    totals.values().map(|total| total.count).sum()
}

fn report(totals: &Totals, summary: Summary, args: &Args) -> Result<()> {
    let loss = summary.loss();
    if args.json {
        let kernels = totals.iter().map(|(name, Total { count, gpu_ns })| {
            json!({"name": name, "count": count, "gpu_ns": gpu_ns})
        });
        let report = json!({
            "kernels": kernels.collect::<Value>(),
            "launches": args.launches,
            "records": summary.record_count(),
            "loss": loss.counts().collect::<Value>(),
            "peak_buffer_bytes": summary.peak_bytes(),
        });
        return Ok(writeln!(stdout(), "{report:#}")?);
    }
    writeln!(stdout(), "\nkernel      runs   GPU time   each")?;
    for (name, Total { count, gpu_ns }) in totals {
        let (ms, each) = (*gpu_ns as f64 / 1e6, gpu_ns / count);
        writeln!(stdout(), "{name:<6} {count:>9} {ms:>7.1} ms {each:>6} ns")?;
    }
    let peak_mib = summary.peak_bytes() as f64 / f64::from(1 << 20);
    writeln!(
        stdout(),
        "\nLaunches  {}, from {} threads",
        args.launches,
        args.threads
    )?;
    writeln!(stdout(), "Records   {}", summary.record_count())?;
    writeln!(stdout(), "Lost      {loss}")?;
    writeln!(
        stdout(),
        "Buffers   {peak_mib:.1} MiB at most, of {} allowed",
        args.memory_mib
    )?;
    Ok(())
}

/// Runs the program under observation, and calls `on_progress` twice a second.
fn run_and_wait(
    context: &Arc<CudaContext>,
    args: &Args,
    on_progress: impl Fn(Duration) -> Result<()>,
) -> Result<()> {
    const PERIOD: Duration = Duration::from_millis(500);
    let module = &context.load_module(PTX.into())?;
    thread::scope(|scope| {
        // Thread `first` takes every launch whose number leaves that remainder.
        let share = |first| {
            (first..args.launches)
                .step_by(args.threads as usize)
                .count()
        };
        let spawn = |first| scope.spawn(move || launch_many(context, module, share(first)));
        let workers: Vec<_> = (0..args.threads).map(spawn).collect();

        let (started, mut next) = (Instant::now(), PERIOD);
        while !workers.iter().all(ScopedJoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(10));
            if started.elapsed() >= next {
                on_progress(next)?;
                next += PERIOD;
            }
        }
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap())
    })
}

/// Launches three ticks for each tock, on a stream of this thread's own.
fn launch_many(context: &Arc<CudaContext>, module: &Arc<CudaModule>, count: usize) -> Result<()> {
    let stream = context.new_stream()?;
    let (tick, tock) = (module.load_function("tick")?, module.load_function("tock")?);
    let one_thread = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (1, 1, 1),
        shared_mem_bytes: 0,
    };
    for kernel in [&tick, &tick, &tick, &tock].into_iter().cycle().take(count) {
        // SAFETY: the kernels take no arguments and touch no memory.
        unsafe { stream.launch_builder(kernel).launch(one_thread) }?;
    }
    Ok(stream.synchronize()?)
}
