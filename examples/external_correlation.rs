//! Which of a framework's operations does each kernel belong to? Tags CUDA's calls with
//! the framework's own ids, and carries those through to the work on the GPU.
//!
//! ```text
//! cargo run --example external_correlation
//! ```

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{CudaContext, CudaModule, CudaStream, LaunchConfig};
use cupti_safe::activity::{ExternalScope, ExternalSlot, Kind, Record, Trace, TraceLog};
use cupti_safe::{Device, Error, Functions, capture};
use serde::Serialize;

const PTX: &str = include_str!("../kernels/external_correlation.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=external_correlation`";
/// PyTorch's profiler uses the first two custom slots, so this example uses the third.
const SLOT: ExternalSlot = ExternalSlot::CUSTOM_2;

/// Shows the operation that each kernel was launched for, in a small framework.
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

    let lost = log.loss();
    ensure!(lost.is_nothing(), "the trace is incomplete: {lost}");
    let rows = join(&log)?;
    if args.json {
        writeln!(stdout(), "{:#}", serde_json::json!({"kernels": rows}))?;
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
    let executor = Executor::new(&context)?;

    // ANCHOR: trace
    // 2. Only a call that is traced gets a record of its tag, so ask for the launches too.
    let trace = Trace::builder()
        .kinds([Kind::ExternalCorrelation, Kind::Kernel])
        .functions(Functions::launches())
        .start()?;
    executor.execute(&ATTENTION)?;
    executor.execute(&LOSS)?;
    context.synchronize()?;
    let log = trace.finish()?;
    // ANCHOR_END: trace
    Ok(log)
}

// ANCHOR: join
/// 3. Joins kernels to operations. A tag's record has our id and the call's correlation id,
///    which the kernel's record has too.
fn join(log: &TraceLog) -> Result<Vec<Row>> {
    let mut operations = HashMap::new();
    for record in log.records() {
        if let Record::ExternalCorrelation(tag) = record
            && tag.slot() == SLOT
        {
            operations.insert(tag.correlation_id(), tag.external_id());
        }
    }

    let mut rows = Vec::new();
    for record in log.records() {
        if let Record::Kernel(kernel) = record {
            let took = kernel.duration().context("a kernel has no times")?;
            let operation_id = operations.get(&kernel.correlation_id()).copied();
            rows.push(Row {
                operation_id,
                operation: operation_id.and_then(name_of),
                correlation_id: kernel.correlation_id().get(),
                name: kernel.name().short().into_owned(),
                blocks: kernel.grid().count(),
                gpu_ns: took.as_nanos(),
            });
        }
    }
    rows.sort_by_key(|row| (row.operation_id, row.correlation_id));
    Ok(rows)
}
// ANCHOR_END: join

#[derive(Serialize)]
struct Row {
    operation_id: Option<u64>,
    operation: Option<&'static str>,
    correlation_id: u32,
    name: String,
    blocks: u64,
    gpu_ns: u128,
}

fn print_table(rows: &[Row]) -> Result<()> {
    writeln!(
        stdout(),
        "our id   operation   call id   kernel        blocks   took (µs)"
    )?;
    for row in rows {
        let id = row.operation_id.map_or("none".into(), |id| id.to_string());
        write!(
            stdout(),
            "{id:>6}   {:<9} {:>9}",
            row.operation.unwrap_or("-"),
            row.correlation_id
        )?;
        let micros = row.gpu_ns as f64 / 1e3;
        writeln!(
            stdout(),
            "   {:<11} {:>8} {micros:>11.1}",
            row.name,
            row.blocks
        )?;
    }
    Ok(())
}

/// The framework under observation has operations, which are made of kernels and of
/// other operations.
struct Operation {
    id: u64,
    name: &'static str,
    steps: &'static [Step],
}

enum Step {
    Kernel(&'static str),
    Inner(&'static Operation),
    OnAnotherThread(&'static str),
}

const ATTENTION: Operation = Operation {
    id: 100,
    name: "attention",
    steps: &[
        Step::Kernel("matmul"),
        Step::Inner(&SOFTMAX),
        Step::Kernel("matmul"),
    ],
};
const SOFTMAX: Operation = Operation {
    id: 101,
    name: "softmax",
    steps: &[Step::Kernel("reduce"), Step::Kernel("elementwise")],
};
const LOSS: Operation = Operation {
    id: 200,
    name: "loss",
    steps: &[
        Step::Kernel("elementwise"),
        Step::OnAnotherThread("elementwise"),
        Step::Kernel("reduce"),
    ],
};

fn name_of(id: u64) -> Option<&'static str> {
    let operation = [ATTENTION, SOFTMAX, LOSS]
        .into_iter()
        .find(|operation| operation.id == id);
    operation.map(|operation| operation.name)
}

/// Runs operations on one stream.
struct Executor {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

impl Executor {
    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        Ok(Self {
            stream: context.new_stream()?,
            module: context.load_module(PTX.into())?,
        })
    }

    // ANCHOR: execute
    fn execute(&self, operation: &Operation) -> Result<()> {
        // 1. Until `_scope` is dropped, this thread's calls are tagged with the operation's id.
        let _scope = ExternalScope::enter(SLOT, operation.id)?;
        operation.steps.iter().try_for_each(|step| match step {
            // The number of blocks is the id, so that you can check the table.
            Step::Kernel(name) => self.launch(name, operation.id as u32),
            Step::Inner(inner) => self.execute(inner),
            Step::OnAnotherThread(name) => thread::scope(|threads| {
                let launching = threads.spawn(|| self.launch(name, 1));
                launching.join().expect("the thread does not panic")
            }),
        })
    }
    // ANCHOR_END: execute

    fn launch(&self, name: &str, blocks: u32) -> Result<()> {
        let kernel = self.module.load_function(name)?;
        let config = LaunchConfig::for_num_elems(blocks * 1024);
        // SAFETY: the kernel takes no arguments, and touches no memory.
        unsafe { self.stream.launch_builder(&kernel).launch(config) }?;
        Ok(())
    }
}
