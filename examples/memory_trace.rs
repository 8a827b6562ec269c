//! Where does the GPU's memory go? Follows each allocation and the pool behind it over
//! time, and finds the peak and what was never freed.
//!
//! ```text
//! cargo run --example memory_trace
//! cargo run --example memory_trace -- --no-leak
//! ```

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{CudaContext, CudaStream};
use cupti_safe::activity::{Kind, MemoryAction, MemoryKind, PoolAction, Record, Trace, TraceLog};
use cupti_safe::{Device, Error, Timestamp, capture};
use serde::Serialize;

const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=memory_trace`";
const MIB: usize = 1 << 20;

/// Shows a program's GPU memory over time, its peak and its leaks.
#[derive(Parser, Serialize)]
struct Args {
    /// Run the program with its leak mended
    #[arg(long)]
    no_leak: bool,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    // ANCHOR: run_or_replay
    let log = capture::run_or_replay_with(&args, || record(&args))?;
    // ANCHOR_END: run_or_replay

    // One lost free would look like a leak.
    let loss = log.loss();
    ensure!(loss.is_nothing(), "the trace is incomplete: {loss}");
    let report = running_totals(&log)?;
    if args.json {
        writeln!(stdout(), "{:#}", serde_json::json!(report))?;
    } else {
        print_report(&report)?;
    }
    Ok(())
}

fn record(args: &Args) -> Result<TraceLog> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };

    // ANCHOR: trace
    // 1. Start before the first allocation: the trace knows nothing of older allocations.
    let trace = Trace::builder()
        .kinds([Kind::MemoryOperation, Kind::MemoryPool])
        .start()?;
    run_program(&context.default_stream(), !args.no_leak)?;
    // 2. Finish while the context lives. Destroying a context frees everything, leaked or not.
    context.synchronize()?;
    let log = trace.finish()?;
    // ANCHOR_END: trace
    Ok(log)
}

// ANCHOR: totals
/// 3. Goes through the records in order of time, and keeps running totals.
fn running_totals(log: &TraceLog) -> Result<Report> {
    let mut records: Vec<_> = log.records().collect();
    records.sort_by_key(Record::start);
    let zero = records.first().and_then(Record::start);
    let nanos = |time: Option<Timestamp>| Some(time?.duration_since(zero?)?.as_nanos());

    // Live allocations and pools are both found by their address.
    let (mut live, mut pools) = (BTreeMap::new(), BTreeMap::new());
    let (mut events, mut in_use) = (Vec::new(), 0);
    for record in records {
        let at_ns = nanos(record.start()).context("a record has no time")?;
        let (kind, bytes) = match record {
            Record::MemoryOperation(operation) if operation.memory_kind() == MemoryKind::DEVICE => {
                pools.extend(operation.pool_address().zip(operation.pool_bytes()));
                let (address, bytes) = (operation.address(), operation.bytes());
                if operation.action() == MemoryAction::ALLOCATE {
                    live.insert(address, Leak { bytes, at_ns });
                    in_use += bytes;
                } else if let Some(allocation) = live.remove(&address) {
                    in_use -= allocation.bytes;
                }
                (operation.action().to_string(), Some(bytes))
            }
            Record::MemoryPool(pool) => {
                match pool.action() {
                    PoolAction::DESTROY => pools.remove(&pool.address()),
                    _ => pools.insert(pool.address(), pool.bytes()),
                };
                (format!("{} pool", pool.action()), None)
            }
            _ => continue,
        };
        events.push(Event {
            at_ns,
            kind,
            bytes,
            in_use_bytes: in_use,
            pooled_bytes: pools.values().sum(),
        });
    }
    let peak = events.iter().map(|event| event.in_use_bytes).max();
    Ok(Report {
        peak_bytes: peak.unwrap_or(0),
        leaks: live.into_values().collect(),
        events,
    })
}
// ANCHOR_END: totals

#[derive(Serialize)]
struct Report {
    events: Vec<Event>,
    peak_bytes: u64,
    leaks: Vec<Leak>,
}

/// One record, and the totals after it.
#[derive(Serialize)]
struct Event {
    at_ns: u128,
    kind: String,
    bytes: Option<u64>,
    in_use_bytes: u64,
    pooled_bytes: u64,
}

/// An allocation that has not been freed.
#[derive(Serialize)]
struct Leak {
    bytes: u64,
    at_ns: u128,
}

fn print_report(report: &Report) -> Result<()> {
    const WIDTH: u64 = 28;
    let most = report
        .events
        .iter()
        .map(|event| event.pooled_bytes.max(event.in_use_bytes))
        .max();
    let width = |bytes: u64| (bytes * WIDTH).div_ceil(most.unwrap_or(0).max(1)) as usize;
    let ms = |ns: u128| ns as f64 / 1e6;
    let mib = |bytes: u64| format!("{:.1}", bytes as f64 / MIB as f64);

    writeln!(stdout(), "at (ms)   event            MiB   in use   pooled")?;
    for event in &report.events {
        let (in_use, pooled) = (event.in_use_bytes, event.pooled_bytes);
        let size = event.bytes.map(mib).unwrap_or_default();
        let bar = format!("{:=<1$}", "#".repeat(width(in_use)), width(pooled));
        write!(
            stdout(),
            "{:>7.2}   {:<12} {size:>7}",
            ms(event.at_ns),
            event.kind
        )?;
        writeln!(
            stdout(),
            " {:>8} {:>8}   {bar:.<2$}",
            mib(in_use),
            mib(pooled),
            WIDTH as usize
        )?;
    }
    writeln!(stdout(), "\nThe peak was {} bytes.", report.peak_bytes)?;
    for Leak { bytes, at_ns } in &report.leaks {
        let at_ms = ms(*at_ns);
        writeln!(
            stdout(),
            "Never freed: {bytes} bytes, allocated at {at_ms:.2} ms."
        )?;
    }
    if report.leaks.is_empty() {
        writeln!(stdout(), "Everything was freed.")?;
    }
    Ok(())
}

// ANCHOR: program
/// Runs the program under observation: two steps of training, the second on a larger batch.
fn run_program(stream: &Arc<CudaStream>, leaks: bool) -> Result<()> {
    let _weights = stream.alloc_zeros::<u8>(40 * MIB)?;
    for batch in [1, 2] {
        let activations = stream.alloc_zeros::<u8>(batch * 50 * MIB)?;
        let statistics = stream.alloc_zeros::<u8>(3_000_000 + batch)?;
        let gradients = stream.alloc_zeros::<u8>(40 * MIB)?;
        drop((activations, gradients));
        if leaks && batch == 1 {
            mem::forget(statistics);
        } else {
            drop(statistics);
        }
        stream.synchronize()?;
    }
    Ok(())
}
// ANCHOR_END: program
