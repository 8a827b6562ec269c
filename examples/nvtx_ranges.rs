//! Which part of the program did the GPU work for? Adds up the GPU's time for each NVTX
//! range, on two threads and in two domains, though the ranges end before their kernels run.
//!
//! ```text
//! cargo run --example nvtx_ranges
//! ```

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::sync::{Arc, LazyLock};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{CudaContext, CudaModule, CudaStream, LaunchConfig, PushKernelArg};
use cupti_safe::activity::{Kernel, Kind, Marker, MarkerEdge, Object, Record, Trace, TraceLog};
use cupti_safe::{Device, Error, Functions, Library, Name, Timestamp, capture, nvtx};
use serde::Serialize;

const PTX: &str = include_str!("../kernels/nvtx_ranges.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=nvtx_ranges`";

/// Shows the GPU's time for each nested NVTX range, beside the host's.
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
    let rows = rows(&log, &ranges(&log))?;
    if args.json {
        writeln!(stdout(), "{:#}", serde_json::json!({"ranges": rows}))?;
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
    let (trainer, loader) = (Worker::new(&context)?, Worker::new(&context)?);

    // ANCHOR: trace
    // 1. By default, a new thread can get the id of one that has ended.
    Library::load()?.use_system_thread_ids()?;

    // 2. Record the ranges, the threads' names, the launches and the kernels.
    let trace = Trace::builder()
        .kinds([Kind::Marker, Kind::ObjectName, Kind::Kernel])
        .functions(Functions::launches())
        .start()?;
    thread::scope(|scope| {
        let loading = scope.spawn(|| loader.load());
        trainer.train()?;
        loading.join().expect("the thread does not panic")
    })?;
    context.synchronize()?;
    let log = trace.finish()?;
    // ANCHOR_END: trace
    Ok(log)
}

// ANCHOR: ranges
struct Range<'a> {
    start: Marker<'a>,
    end: Option<Timestamp>,
    /// The path has the names of the enclosing ranges, and then the name of this range.
    path: Vec<String>,
    kernels: Vec<Kernel<'a>>,
}

/// 3. Replays what the host did. A kernel belongs to the ranges that were open on its
///    thread when it was *launched*.
fn ranges(log: &TraceLog) -> Vec<Range<'_>> {
    let mut kernels = HashMap::<_, Vec<_>>::new(); // A graph's launch has many kernels.
    for record in log.records() {
        if let Record::Kernel(kernel) = record {
            let launch = kernel.correlation_id();
            kernels.entry(launch).or_default().push(kernel);
        }
    }
    let mut records: Vec<_> = log.records().collect();
    records.sort_by_key(Record::start);

    let (mut open, mut closed) = (Vec::<Range>::new(), Vec::new());
    for record in records {
        match record {
            Record::Marker(start) if start.edge() == MarkerEdge::START => {
                // Each thread has a stack of ranges for each domain.
                let stack = (start.object(), start.domain());
                let is_below =
                    |range: &&Range| (range.start.object(), range.start.domain()) == stack;
                let below = open
                    .iter()
                    .filter(is_below)
                    .map(|range| text(range.start.name()));
                let path = below.chain([text(start.name())]).collect();
                open.push(Range {
                    start,
                    end: None,
                    path,
                    kernels: Vec::new(),
                });
            }
            Record::Marker(end) if end.edge() == MarkerEdge::END => {
                for mut range in open.extract_if(.., |range| range.start.id() == end.id()) {
                    range.end = end.timestamp();
                    closed.push(range);
                }
            }
            Record::ApiCall(launch) => {
                let thread = Some(Object::Thread(launch.thread_id()));
                let launched = kernels.remove(&launch.correlation_id()).unwrap_or_default();
                for range in &mut open {
                    if range.start.object() == thread {
                        range.kernels.extend(&launched);
                    }
                }
            }
            _ => {}
        }
    }
    closed.sort_by_key(|range| range.start.timestamp());
    closed
}
// ANCHOR_END: ranges

/// All the ranges of one thread and domain that have the same path.
#[derive(Default, Serialize)]
struct Row {
    thread: Option<String>,
    domain: Option<String>,
    path: Vec<String>,
    count: usize,
    host_ns: u128,
    gpu_ns: u128,
    kernels: Vec<String>,
    /// This many of the kernels started after their range had ended.
    late: usize,
}

fn rows(log: &TraceLog, ranges: &[Range]) -> Result<Vec<Row>> {
    let mut threads = HashMap::new();
    for record in log.records() {
        if let Record::ObjectName(named) = record {
            threads.insert(named.object(), named.name());
        }
    }
    let mut rows = Vec::<Row>::new();
    for range in ranges {
        let thread = threads.get(&range.start.object()).map(Name::to_string);
        let domain = range.start.domain().map(|name| name.to_string());
        let is_its_row =
            |row: &Row| row.thread == thread && row.domain == domain && row.path == range.path;
        let at = rows.iter().position(is_its_row).unwrap_or(rows.len());
        if at == rows.len() {
            let path = range.path.clone();
            rows.push(Row {
                thread,
                domain,
                path,
                ..Row::default()
            });
        }
        let row = &mut rows[at];

        let on_host = || range.end?.duration_since(range.start.timestamp()?);
        row.count += 1;
        row.host_ns += on_host().context("a range has no times")?.as_nanos();
        for kernel in &range.kernels {
            let took = kernel.duration().context("a kernel has no times")?;
            row.gpu_ns += took.as_nanos();
            row.kernels.push(kernel.name().short().into_owned());
            row.late += usize::from(kernel.start() > range.end);
        }
    }
    rows.sort_by_key(|row| (row.thread.clone(), row.domain.clone()));
    Ok(rows)
}

fn text(name: Option<Name>) -> String {
    name.map_or("-".into(), |name| name.to_string())
}

fn print_table(rows: &[Row]) -> Result<()> {
    writeln!(
        stdout(),
        "thread    domain   range          count   host (µs)   GPU (µs)   kernels   late"
    )?;
    for row in rows {
        let (depth, kernels) = (row.path.len() - 1, row.kernels.len());
        let name = "  ".repeat(depth) + &row.path[depth];
        let [thread, domain] =
            [&row.thread, &row.domain].map(|name| name.as_deref().unwrap_or("-"));
        let [host, gpu] = [row.host_ns, row.gpu_ns].map(|ns| ns as f64 / 1e3);
        write!(
            stdout(),
            "{thread:<9} {domain:<8} {name:<14}{:>6}",
            row.count
        )?;
        writeln!(
            stdout(),
            " {host:>11.0} {gpu:>10.0} {kernels:>9} {:>6}",
            row.late
        )?;
    }
    Ok(())
}

/// One thread of the program under observation, with its own stream.
struct Worker {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

impl Worker {
    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let (stream, module) = (context.new_stream()?, context.load_module(PTX.into())?);
        Ok(Self { stream, module })
    }

    // ANCHOR: program
    fn train(&self) -> Result<()> {
        nvtx::name_thread("trainer");
        for _ in 0..3 {
            let _step = nvtx::range("step");
            {
                let _forward = nvtx::range("forward");
                self.multiply(1000)?;
                self.launch("relu", 200)?;
            }
            {
                let _backward = nvtx::range("backward");
                self.multiply(2500)?;
            }
            self.launch("update", 300)?;
        }
        Ok(())
    }

    /// A library has a domain of its own, so that its ranges do not mix with its user's.
    fn multiply(&self, microseconds: u32) -> Result<()> {
        static BLAS: LazyLock<nvtx::Domain> = LazyLock::new(|| nvtx::Domain::new("blas"));
        let _multiply = BLAS.range("multiply");
        self.launch("gemm", microseconds)
    }
    // ANCHOR_END: program

    fn load(&self) -> Result<()> {
        nvtx::name_thread("loader");
        for _ in 0..3 {
            let _batch = nvtx::range("batch");
            self.launch("augment", 700)?;
            self.multiply(400)?;
        }
        Ok(())
    }

    fn launch(&self, name: &str, microseconds: u32) -> Result<()> {
        let (kernel, nanoseconds) = (self.module.load_function(name)?, microseconds * 1000);
        let mut launch = self.stream.launch_builder(&kernel);
        launch.arg(&nanoseconds);
        // SAFETY: the argument matches the kernel's, which touches no memory.
        unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }?;
        Ok(())
    }
}
