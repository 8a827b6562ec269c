//! Which batch was this range for? Attaches named values to NVTX ranges and marks, and reads them
//! back from a trace, beside the GPU's time for each range. This needs CUPTI 13.0 or later.
//!
//! ```text
//! cargo run --example nvtx_payloads
//! ```

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::activity::{Kind, Record, Trace, TraceLog};
use cupti_safe::join::Join;
use cupti_safe::nvtx::{Domain, FieldType, Payload, Schema};
use cupti_safe::{Device, Error, Functions, capture};
use serde::Serialize;

const PTX: &str = include_str!("../kernels/nvtx_payloads.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=nvtx_payloads`";

/// Shows the values that a program has attached to its NVTX ranges and marks.
#[derive(Parser)]
struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let log = capture::run_or_replay(record)?;

    let loss = log.loss();
    ensure!(loss.is_nothing(), "the trace is incomplete: {loss}");
    let rows = rows(&log);
    if args.json {
        writeln!(stdout(), "{:#}", serde_json::json!({"markers": rows}))?;
    } else {
        print_table(&rows)?;
    }
    Ok(())
}

fn record() -> Result<TraceLog> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    // ANCHOR: trace
    // 1. A marker's payload comes in a record of its own.
    let trace = Trace::builder()
        .kinds([Kind::Marker, Kind::MarkerData, Kind::Kernel])
        .functions(Functions::launches())
        .start()?;
    run_program(&context)?;
    let log = trace.finish()?;
    // ANCHOR_END: trace
    Ok(log)
}

// ANCHOR: rows
/// A mark or a range that has a payload.
#[derive(Serialize)]
struct Row<'a> {
    name: String,
    gpu_ns: u128,
    payload: &'a Payload,
}

fn rows(log: &TraceLog) -> Vec<Row<'_>> {
    // 2. A marker and its data have the same id.
    let mut payloads = HashMap::new();
    for record in log.records() {
        if let Record::MarkerData(data) = record
            && let Some(payload) = data.structured_payload()
        {
            payloads.insert(data.id(), payload);
        }
    }

    // 3. The join says which ranges each kernel was launched in.
    let mut gpu_ns = HashMap::<_, u128>::new();
    let mut join = Join::new(|work| {
        let took = work.record().duration().unwrap_or_default();
        for range in work.ranges().unwrap_or_default() {
            *gpu_ns.entry(range.id()).or_default() += took.as_nanos();
        }
    });
    join.add(log.records());
    join.finish();

    let mut rows = Vec::new();
    for record in log.records() {
        if let Record::Marker(marker) = record
            && let (Some(name), Some(payload)) = (marker.name(), payloads.get(&marker.id()))
        {
            let (name, gpu_ns) = (name.to_string(), *gpu_ns.get(&marker.id()).unwrap_or(&0));
            rows.push(Row {
                name,
                gpu_ns,
                payload,
            });
        }
    }
    rows
}
// ANCHOR_END: rows

fn print_table(rows: &[Row]) -> Result<()> {
    writeln!(stdout(), "marker   GPU (µs)   schema       values")?;
    for Row {
        name,
        gpu_ns,
        payload,
    } in rows
    {
        let fields = payload.fields();
        let fields: Vec<_> = fields
            .map(|(name, value)| format!("{}={value}", name.escape_debug()))
            .collect();
        let (schema, fields) = (
            payload.schema_name().escape_debug().to_string(),
            fields.join(" "),
        );
        writeln!(
            stdout(),
            "{name:<8} {:>8}   {schema:<12} {fields}",
            gpu_ns / 1000
        )?;
    }
    Ok(())
}

// ANCHOR: program
/// Runs the program under observation.
fn run_program(context: &Arc<CudaContext>) -> Result<()> {
    use FieldType::*;
    let domain = Domain::new("trainer");
    let fields = [("tokens", U32), ("split", Text(8)), ("offset", I64)];
    let batch = Schema::new(domain, "batch", fields)?;
    let checkpoint = Schema::new(domain, "checkpoint", [("bytes", U64), ("loss", F64)])?;

    let batches = [
        (128u32, "train", 0),
        (512, "train", 128),
        (64, "validate", -64),
    ];
    for (tokens, split, offset) in batches {
        let _range = batch.range("step", &[tokens.into(), split.into(), offset.into()])?;
        launch_for(context, tokens)?;
    }
    checkpoint.mark("saved", &[u64::MAX.into(), (0.1 + 0.2).into()])?;
    Ok(context.synchronize()?)
}
// ANCHOR_END: program

/// Launches a kernel that takes a microsecond for each token.
fn launch_for(context: &Arc<CudaContext>, tokens: u32) -> Result<()> {
    let kernel = context.load_module(PTX.into())?.load_function("train")?;
    let stream = context.default_stream();
    let mut launch = stream.launch_builder(&kernel);
    // SAFETY: the argument matches the kernel's, and the kernel touches no memory.
    unsafe { launch.arg(&tokens).launch(LaunchConfig::for_num_elems(1)) }?;
    // The kernel's module is unloaded when this function returns.
    Ok(stream.synchronize()?)
}
