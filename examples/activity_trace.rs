//! What did the GPU do, and when? Traces two jobs on two streams, ties each copy,
//! memset and kernel to the call that started it, and draws how they overlap.
//!
//! ```text
//! cargo run --example activity_trace
//! cargo run --example activity_trace -- --one-stream
//! ```

use std::collections::{BTreeMap, HashMap};
use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{self as cuda, PushKernelArg};
use cupti_safe::activity::{CopyDirection, Kind, Record, Trace, TraceLog};
use cupti_safe::{Device, Error, Timestamp, capture};
use serde::Serialize;
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/activity_trace.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=activity_trace`";

/// Traces copies, memsets and kernels on two streams, and draws their overlap.
#[derive(Parser, Serialize)]
struct Args {
    /// Put both jobs on one stream, so that nothing overlaps
    #[arg(long)]
    one_stream: bool,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let log = capture::run_or_replay_with(&args, || record(&args))?;
    let (rows, loss) = (timeline(&log), log.loss());
    if args.json {
        let loss: Value = loss.counts().collect();
        writeln!(stdout(), "{:#}", json!({"timeline": rows, "loss": loss}))?;
    } else {
        print_table(&rows)?;
        print_picture(&rows)?;
        writeln!(stdout(), "\n{} records in all. Lost: {loss}.", log.len())?;
    }
    Ok(())
}

fn record(args: &Args) -> Result<TraceLog> {
    let mut jobs = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => Job::pair(&gpu?, args.one_stream)?,
    };

    // ANCHOR: trace
    // 1. Say what to record. From here on, CUPTI fills buffers with records.
    let kinds = [Kind::Kernel, Kind::Memcpy, Kind::Memset, Kind::DriverApi];
    let trace = Trace::builder().kinds(kinds).start()?;

    // 2. Run the program, and wait for it: a record is complete when its work is.
    jobs.iter_mut().try_for_each(Job::enqueue)?;
    jobs.iter().try_for_each(|job| job.stream.synchronize())?;

    // 3. Stop, and take the buffers back.
    let log = trace.finish()?;
    // ANCHOR_END: trace

    jobs.iter().try_for_each(Job::check)?;
    Ok(log)
}

// ANCHOR: timeline
/// 4. Pairs each piece of GPU work with the call that has the same correlation id.
fn timeline(log: &TraceLog) -> Vec<Row> {
    let mut calls = HashMap::new();
    for record in log.records() {
        if let Record::ApiCall(call) = record {
            calls.insert(call.correlation_id(), call);
        }
    }
    let mut pairs = Vec::new();
    for work in log.records() {
        if let Some(stream) = work.stream_id()
            && let Some(id) = work.correlation_id()
            && let Some(call) = calls.get(&id)
        {
            pairs.push((call, stream, work));
        }
    }

    let zero = pairs.iter().filter_map(|(call, ..)| call.start()).min();
    let mut rows = Vec::new();
    for (call, stream, work) in pairs {
        if let Some(on_host) = Span::since(zero, call.start(), call.end())
            && let Some(on_gpu) = Span::since(zero, work.start(), work.end())
            && let Some(work) = describe(work)
        {
            rows.push(Row {
                correlation_id: call.correlation_id().get(),
                call: call.name().unwrap_or("unknown"),
                on_host,
                stream: stream.get(),
                on_gpu,
                work,
            });
        }
    }
    rows.sort_by_key(|row| row.correlation_id); // Records come in no useful order.
    rows
}
// ANCHOR_END: timeline

// ANCHOR: describe
/// 5. Describes the work. Each kind of record has fields of its own.
fn describe(record: Record) -> Option<Work> {
    match record {
        Record::Memset(memset) => Some(Work::MemsetBytes(memset.bytes())),
        Record::Memcpy(copy) => match copy.direction() {
            CopyDirection::HOST_TO_DEVICE => Some(Work::UploadBytes(copy.bytes())),
            CopyDirection::DEVICE_TO_HOST => Some(Work::DownloadBytes(copy.bytes())),
            _ => Some(Work::CopyBytes(copy.bytes())),
        },
        Record::Kernel(kernel) => Some(Work::Kernel {
            name: kernel.name().short().into_owned(),
            blocks: kernel.grid().count(),
            threads: kernel.block().count(),
        }),
        _ => None,
    }
}
// ANCHOR_END: describe

/// One piece of GPU work and its call.
#[derive(Serialize)]
struct Row {
    correlation_id: u32,
    call: &'static str,
    on_host: Span,
    stream: u32,
    on_gpu: Span,
    work: Work,
}

/// A start and an end, counted from the start of the first call.
#[derive(Serialize)]
struct Span {
    start_ns: i64,
    end_ns: i64,
}

impl Span {
    /// Returns `None` if a time is unknown.
    fn since(
        zero: Option<Timestamp>,
        start: Option<Timestamp>,
        end: Option<Timestamp>,
    ) -> Option<Self> {
        let zero = zero?.as_nanos() as i64;
        Some(Self {
            start_ns: start?.as_nanos() as i64 - zero,
            end_ns: end?.as_nanos() as i64 - zero,
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    MemsetBytes(u64),
    UploadBytes(u64),
    DownloadBytes(u64),
    CopyBytes(u64),
    Kernel {
        name: String,
        blocks: u64,
        threads: u64,
    },
}

impl Work {
    fn symbol_and_text(&self) -> (char, String) {
        match self {
            Self::MemsetBytes(bytes) => ('=', format!("memset {} MiB", bytes >> 20)),
            Self::UploadBytes(bytes) => ('>', format!("upload {} MiB", bytes >> 20)),
            Self::DownloadBytes(bytes) => ('<', format!("download {} MiB", bytes >> 20)),
            Self::CopyBytes(bytes) => ('~', format!("copy {} MiB", bytes >> 20)),
            Self::Kernel {
                name,
                blocks,
                threads,
            } => ('#', format!("{name} {blocks}x{threads}")),
        }
    }
}

fn print_table(rows: &[Row]) -> Result<()> {
    writeln!(
        stdout(),
        "    -------- on the host (µs) -------   ---------- on the GPU (µs) -----------"
    )?;
    writeln!(
        stdout(),
        " id call                start    took   stream   start    took   work"
    )?;
    for row in rows {
        let micros = |ns: i64| format!("{:>7.1}", ns as f64 / 1e3);
        let times = |span: &Span| {
            let took = span.end_ns - span.start_ns;
            format!("{} {}", micros(span.start_ns), micros(took))
        };
        let (host, gpu) = (times(&row.on_host), times(&row.on_gpu));
        let (id, call, stream) = (row.correlation_id, row.call, row.stream);
        let (symbol, text) = row.work.symbol_and_text();
        writeln!(
            stdout(),
            "{id:>3} {call:<17} {host}   {stream:>6} {gpu} {symbol} {text}"
        )?;
    }
    Ok(())
}

fn print_picture(rows: &[Row]) -> Result<()> {
    const WIDTH: usize = 68;
    let end = rows.iter().map(|row| row.on_gpu.end_ns).fold(0, i64::max) as f64;
    let column = |ns: i64| ((ns as f64 / end * WIDTH as f64) as usize).min(WIDTH - 1);

    let mut lanes = BTreeMap::new();
    for row in rows {
        let (symbol, _) = row.work.symbol_and_text();
        let stream = format!("stream {}", row.stream);
        for (name, span) in [("host".into(), &row.on_host), (stream, &row.on_gpu)] {
            let lane = lanes.entry(name).or_insert(['.'; WIDTH]);
            lane[column(span.start_ns)..=column(span.end_ns)].fill(symbol);
        }
    }
    writeln!(stdout(), "\n{:10} 0{:>2$.0} µs", "", end / 1e3, WIDTH - 4)?;
    for (name, lane) in lanes {
        writeln!(stdout(), "{name:<10} {}", lane.iter().collect::<String>())?;
    }
    Ok(())
}

/// The program under observation: clear the sums, upload, add up, download.
struct Job {
    stream: Arc<cuda::CudaStream>,
    kernel: cuda::CudaFunction,
    host: cuda::PinnedHostSlice<f32>,
    input: cuda::CudaSlice<f32>,
    sums: cuda::CudaSlice<f32>,
}

impl Job {
    const ROUNDS: u32 = 2000;

    fn pair(gpu: &Device, one_stream: bool) -> Result<[Self; 2]> {
        let context = cuda::CudaContext::new(gpu.ordinal())?;
        let module = context.load_module(PTX.into())?;
        let job = |stream: Arc<cuda::CudaStream>, count| {
            // SAFETY: the memory is filled before anything reads it.
            let mut host = unsafe { context.alloc_pinned_with_flags(count, 0) }?;
            host.as_mut_slice()?.fill(1.0);
            anyhow::Ok(Self {
                kernel: module.load_function("_Z10accumulatePKfPfjj")?,
                input: stream.alloc_zeros(count)?,
                sums: stream.alloc_zeros(count)?,
                host,
                stream,
            })
        };
        let first = context.new_stream()?;
        let second = if one_stream {
            first.clone()
        } else {
            context.new_stream()?
        };
        let jobs = [job(first, 8 << 20)?, job(second, 6 << 20)?];
        context.synchronize()?;
        Ok(jobs)
    }

    // ANCHOR: enqueue
    fn enqueue(&mut self) -> Result<()> {
        let count = self.input.len() as u32;
        self.stream.memset_zeros(&mut self.sums)?;
        self.stream.memcpy_htod(&self.host, &mut self.input)?;
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch.arg(&self.input).arg(&mut self.sums);
        launch.arg(&count).arg(&Self::ROUNDS);
        // SAFETY: the arguments match the kernel's, and the kernel stays below `count`.
        unsafe { launch.launch(cuda::LaunchConfig::for_num_elems(count)) }?;
        Ok(self.stream.memcpy_dtoh(&self.sums, &mut self.host)?)
    }
    // ANCHOR_END: enqueue

    fn check(&self) -> Result<()> {
        let is_right = |sum: &f32| *sum == Self::ROUNDS as f32;
        ensure!(self.host.as_slice()?.iter().all(is_right), "wrong sums");
        Ok(())
    }
}
