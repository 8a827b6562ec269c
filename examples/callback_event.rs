//! How do you count events in code that knows nothing of the profiler? Reads raw
//! counters around each launch, from its callbacks, in whatever context it is in.
//!
//! ```text
//! cargo run --example callback_event
//! cargo run --example callback_event -- --metrics inst_executed,active_cycles
//! ```

use std::io::{Write, stdout};
use std::sync::{Arc, mpsc};

use anyhow::{Result, bail};
use clap::Parser;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::callback::{Callbacks, ResourceAction};
use cupti_safe::metrics::{Catalogue, Plan, Readings};
use cupti_safe::range_profiler::LaunchProfiler;
use cupti_safe::{ContextId, Device, Dim3, Error};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/callback_event.ptx");
const CAPTURED: &str = "book/src/output/cupti-13/callback_event.txt";
const METRICS: &str = "sm_cta_launched, warps_launched, global_store, inst_executed";

/// Shows raw counters for each launch of a program that has several contexts.
#[derive(Parser)]
struct Args {
    /// What to measure: metrics, nvprof's names, or the sets memory, compute and occupancy
    #[arg(long, value_name = "A,B", default_value = METRICS)]
    metrics: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A launch with its counts, or the creation or destruction of a context.
struct Event {
    context: Option<ContextId>,
    kind: EventKind,
    readings: Option<Readings>,
}

enum EventKind {
    Launch {
        name: String,
        grid: Dim3,
        block: Dim3,
    },
    Context(ResourceAction),
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => gpu?,
    };
    let first_context = CudaContext::new(gpu.ordinal())?;

    // ANCHOR: profiler
    // 1. Refuse a wrong name now, and not in the middle of the program.
    let plan = Catalogue::for_chip(&gpu.chip()?)?.plan([&args.metrics])?;

    // 2. The handler runs inside each launch. It cannot return an error to the program, so
    //    errors go down the channel too.
    let (sender, events) = mpsc::channel();
    let launches = sender.clone();
    let profiler =
        LaunchProfiler::builder()
            .metrics([&args.metrics])
            .start(move |launch, readings| {
                let _ = launches.send(readings.map(|readings| Event {
                    context: Some(launch.context_id()),
                    kind: EventKind::Launch {
                        name: launch.name().to_string(),
                        grid: launch.grid(),
                        block: launch.block(),
                    },
                    readings: Some(readings),
                }));
            })?;
    // ANCHOR_END: profiler

    // ANCHOR: contexts
    // 3. Callbacks of your own can run beside the profiler's.
    let actions = [
        ResourceAction::CONTEXT_CREATED,
        ResourceAction::CONTEXT_DESTROYING,
    ];
    let callbacks = Callbacks::builder()
        .on_resource_actions(actions, move |event| {
            let _ = sender.send(Ok(Event {
                context: event.context_id(),
                kind: EventKind::Context(event.action()),
                readings: None,
            }));
        })
        .start()?;

    run_program(&first_context)?;

    // 4. Finishing drops the handlers, which closes the channel.
    profiler.finish()?;
    callbacks.finish()?;
    let events: Vec<Event> = events.into_iter().collect::<Result<_, _>>()?;
    // ANCHOR_END: contexts

    if args.json {
        print_json(&plan, &events)?;
    } else {
        print_table(&plan, &events)?;
    }
    Ok(())
}

fn print_table(plan: &Plan, events: &[Event]) -> Result<()> {
    let names = plan
        .quantities()
        .iter()
        .map(|quantity| format!("  {:>13}", quantity.name()));
    writeln!(
        stdout(),
        "context  {:<22}{}",
        "event",
        names.collect::<String>()
    )?;
    for event in events {
        let context = event.context.map_or("?".into(), |id| id.to_string());
        let text = match &event.kind {
            EventKind::Launch { name, grid, block } => format!("{name}<<<{grid}, {block}>>>"),
            EventKind::Context(action) => action.to_string(),
        };
        let readings = event.readings.iter().flat_map(Readings::iter);
        let cells =
            readings.map(|reading| format!("  {reading:>0$}", reading.name().len().max(13)));
        let line = format!("{context:>7}  {text:<22}{}", cells.collect::<String>());
        writeln!(stdout(), "{}", line.trim_end())?;
    }
    Ok(())
}

fn print_json(plan: &Plan, events: &[Event]) -> Result<()> {
    let events = events.iter().map(|event| {
        let values = event.readings.as_ref().map(values_json);
        let (kind, kernel) = match &event.kind {
            EventKind::Launch { name, grid, block } => {
                let kernel =
                    json!({"name": name, "blocks": grid.count(), "threads": block.count()});
                ("launch".into(), kernel)
            }
            EventKind::Context(action) => (action.to_string(), Value::Null),
        };
        let context = event.context.map(ContextId::get);
        json!({"context": context, "kind": kind, "kernel": kernel, "values": values})
    });
    let quantities = plan.quantities().iter();
    let units = quantities.map(|quantity| (quantity.name(), quantity.unit()));
    let report = json!({"events": events.collect::<Value>(), "units": units.collect::<Value>()});
    writeln!(stdout(), "{report:#}")?;
    Ok(())
}

fn values_json(readings: &Readings) -> Value {
    let readings = readings.iter();
    readings
        .map(|reading| (reading.name(), reading.value()))
        .collect()
}

// ANCHOR: program
/// Runs the program under observation.
fn run_program(first: &Arc<CudaContext>) -> Result<()> {
    launch(first, 100)?;
    launch(first, 200)?;
    let second = CudaContext::new_non_primary(first.ordinal(), 0)?;
    launch(&second, 30)?;
    launch(first, 400)?;
    launch(&second, 50)?;
    drop(second); // This context is destroyed while it has the counters.
    launch(first, 600)
}
// ANCHOR_END: program

fn launch(context: &Arc<CudaContext>, blocks: u32) -> Result<()> {
    let (threads, rounds) = (128, 10u32);
    let kernel = context.load_module(PTX.into())?.load_function("relax")?;
    let stream = context.default_stream();
    let values = stream.alloc_zeros::<f32>((blocks * threads) as usize)?;
    let config = LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (threads, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&kernel);
    // SAFETY: the arguments match the kernel's, and each thread has an element.
    unsafe { launch.arg(&values).arg(&rounds).launch(config) }?;
    Ok(stream.synchronize()?)
}
