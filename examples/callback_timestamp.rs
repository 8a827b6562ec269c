//! Where does the host's time go? Times each CUDA call with callbacks, and shows
//! that time beside the GPU time of the work that the call started.
//!
//! ```text
//! cargo run --example callback_timestamp
//! cargo run --example callback_timestamp -- --spin-ms 100
//! ```

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Parser, value_parser};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cupti_safe::activity::{Kind, Loss, Trace};
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::{CorrelationId, Device, Error, Functions};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/callback_timestamp.ptx");
const CAPTURED: &str = "book/src/output/cupti-13/callback_timestamp.txt";

/// Shows the time inside each CUDA call, beside the GPU time of its work.
#[derive(Parser)]
struct Args {
    /// How long the kernel runs
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(..=1000))]
    spin_ms: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One call, as its exit handler saw it.
struct Row {
    id: CorrelationId,
    name: &'static str,
    arguments: Description,
    in_call: Duration,
}

/// A call's arguments, as text for the table and as fields for JSON.
#[derive(Default)]
struct Description {
    text: String,
    fields: Value,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let stream = context.default_stream();
    let kernel = context.load_module(PTX.into())?.load_function("spin")?;
    run_and_wait(&stream, &kernel, 0)?; // The first call of each function is slow.

    // ANCHOR: callbacks
    // 1. Choose the functions to be called back for.
    let functions = Functions::launches()
        | Functions::copies()
        | Functions::memsets()
        | Functions::allocations()
        | Functions::waits();

    // 2. What the entry handler returns is given to that call's exit handler.
    static ENTRIES: AtomicUsize = AtomicUsize::new(0);
    let on_entry = |_: &Call| {
        ENTRIES.fetch_add(1, Ordering::Relaxed);
        Instant::now()
    };
    let (sender, rows) = mpsc::channel();
    let on_exit = move |call: &Call, entered: Instant| {
        let _ = sender.send(Row {
            in_call: entered.elapsed(),
            id: call.correlation_id(),
            name: call.name(),
            arguments: describe(call.arguments()),
        });
    };
    let callbacks = Callbacks::builder()
        .on_call(functions, on_entry, on_exit)
        .start()?;
    // ANCHOR_END: callbacks

    // ANCHOR: join
    // 3. Callbacks see only the host. For the GPU's side, run a trace as well.
    let kinds = [Kind::Kernel, Kind::Memcpy, Kind::Memset];
    let trace = Trace::builder().kinds(kinds).start()?;

    run_and_wait(&stream, &kernel, args.spin_ms)?;

    callbacks.finish()?;
    let log = trace.finish()?;

    // 4. A call and its work have the same correlation id.
    let mut on_gpu = HashMap::new();
    for record in log.records() {
        if let (Some(id), Some(duration)) = (record.correlation_id(), record.duration()) {
            *on_gpu.entry(id).or_default() += duration;
        }
    }
    // ANCHOR_END: join

    let rows: Vec<Row> = rows.into_iter().collect();
    let entries = ENTRIES.load(Ordering::Relaxed);
    if args.json {
        print_json(&rows, &on_gpu, entries, log.loss())?;
    } else {
        print_table(&rows, &on_gpu)?;
        writeln!(
            stdout(),
            "\n{entries} entries, {} exits. Lost: {}.",
            rows.len(),
            log.loss()
        )?;
    }
    Ok(())
}

// ANCHOR: describe
/// Copies the arguments, which belong to the caller and are gone when the handler returns.
fn describe(arguments: Option<Arguments>) -> Description {
    match arguments {
        Some(Arguments::Launch(launch)) => {
            let (name, grid, block) = (launch.name().to_string(), launch.grid(), launch.block());
            let fields = json!({"name": name, "blocks": grid.count(), "threads": block.count()});
            let text = format!("{name}<<<{grid}, {block}>>>");
            Description { text, fields }
        }
        Some(Arguments::Memcpy(copy)) => {
            let (bytes, direction) = (copy.bytes(), copy.direction().to_string());
            let fields = json!({"bytes": bytes, "direction": direction});
            let text = format!("{} MiB, {direction}", bytes >> 20);
            Description { text, fields }
        }
        Some(Arguments::Allocate(memory)) => {
            let (bytes, kind) = (memory.bytes(), memory.memory_kind().to_string());
            let fields = json!({"bytes": bytes, "memory_kind": kind});
            let text = format!("{} MiB, {kind}", bytes >> 20);
            Description { text, fields }
        }
        _ => Description::default(),
    }
}
// ANCHOR_END: describe

fn print_table(rows: &[Row], on_gpu: &HashMap<CorrelationId, Duration>) -> Result<()> {
    let micros = |time: &Duration| format!("{:.1}", time.as_secs_f64() * 1e6);
    writeln!(
        stdout(),
        "call                 in call (µs)  on GPU (µs)  arguments"
    )?;
    for row in rows {
        let (host, gpu) = (
            micros(&row.in_call),
            on_gpu.get(&row.id).map_or("-".into(), micros),
        );
        let (name, arguments) = (row.name, &row.arguments.text);
        let line = format!("{name:<20} {host:>12} {gpu:>12}  {arguments}");
        writeln!(stdout(), "{}", line.trim_end())?;
    }
    Ok(())
}

fn print_json(
    rows: &[Row],
    on_gpu: &HashMap<CorrelationId, Duration>,
    entries: usize,
    loss: Loss,
) -> Result<()> {
    let calls = rows.iter().map(|row| {
        json!({
            "name": row.name,
            "arguments": row.arguments.fields,
            "host_ns": row.in_call.as_nanos(),
            "gpu_ns": on_gpu.get(&row.id).map(Duration::as_nanos),
        })
    });
    let (calls, loss) = (calls.collect::<Value>(), loss.counts().collect::<Value>());
    let report = json!({"calls": calls, "entries": entries, "loss": loss});
    writeln!(stdout(), "{report:#}")?;
    Ok(())
}

// ANCHOR: workload
/// Runs the program under observation, whose host memory is an ordinary `Vec`.
fn run_and_wait(stream: &Arc<CudaStream>, spin: &CudaFunction, milliseconds: u64) -> Result<()> {
    let mut host = vec![1u8; 16 << 20];
    let mut device = stream.alloc_zeros(host.len())?;
    stream.memcpy_htod(&host, &mut device)?;

    let nanoseconds = milliseconds * 1_000_000;
    let mut launch = stream.launch_builder(spin);
    // SAFETY: the argument matches the kernel's, which touches no memory.
    unsafe {
        launch
            .arg(&nanoseconds)
            .launch(LaunchConfig::for_num_elems(1))
    }?;

    stream.memcpy_dtoh(&device, &mut host)?;
    drop(device);
    Ok(stream.synchronize()?)
}
// ANCHOR_END: workload
