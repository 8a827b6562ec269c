//! How do you count events in code that knows nothing of the profiler? Reads raw
//! counters around each launch, from its callbacks, in whatever context it is in.
//!
//! ```text
//! cargo run --example callback_event
//! cargo run --example callback_event -- --metrics inst_executed,active_cycles
//! ```

use std::io::{Write, stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use anyhow::{Result, bail};
use clap::Parser;
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::callback::{Arguments, Call, Callbacks, ResourceAction};
use cupti_safe::metrics::{Catalogue, Plan, Readings};
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{ContextId, Device, Dim3, Error, Functions};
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

// ANCHOR: state
/// A GPU's counters serve one context at a time: that of the latest launch.
static PROFILER: Mutex<Option<RangeProfiler>> = Mutex::new(None);
/// `main` sets this flag at the end, so that no further launch starts a profiler.
static IS_DONE: AtomicBool = AtomicBool::new(false);

/// This lock is held from a launch's entry to its exit, so other threads' launches wait.
type ProfilerGuard = MutexGuard<'static, Option<RangeProfiler>>;
// ANCHOR_END: state

// ANCHOR: entry
fn on_entry(call: &Call, metrics: &str) -> Result<(Option<ProfilerGuard>, EventKind)> {
    let Some(Arguments::Launch(launch)) = call.arguments() else {
        bail!("{} launches no kernel", call.name());
    };
    let kind = EventKind::Launch {
        name: launch.name().to_string(),
        grid: launch.grid(),
        block: launch.block(),
    };
    let mut guard = PROFILER.lock().expect("no handler runs after a panic");
    if IS_DONE.load(Ordering::Relaxed) {
        return Ok((None, kind));
    }
    match &mut *guard {
        Some(profiler) if Some(profiler.context_id()) == call.context_id() => profiler.resume()?,
        other => {
            *other = None; // The old context gives the counters up, if it still exists.
            let builder = RangeProfiler::builder(launch.context()?);
            *other = Some(builder.metrics([metrics]).max_ranges(1).start()?);
        }
    }
    Ok((Some(guard), kind))
}
// ANCHOR_END: entry

// ANCHOR: exit
fn on_exit(call: &Call, (mut guard, kind): (Option<ProfilerGuard>, EventKind)) -> Result<Event> {
    let profiler = guard.as_mut().and_then(|guard| guard.as_mut());
    let readings = match profiler.map(RangeProfiler::pause) {
        None | Some(Err(Error::NoRanges)) => None, // The kernel was not measured, or did not run.
        Some(profile) => Some(profile?.ranges()[0].readings().clone()),
    };
    let context = call.context_id();
    Ok(Event {
        context,
        kind,
        readings,
    })
}
// ANCHOR_END: exit

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => gpu?,
    };
    let first_context = CudaContext::new(gpu.ordinal())?;

    // ANCHOR: callbacks
    // 1. Refuse a wrong name now, and not in the middle of the program.
    let plan = Catalogue::for_chip(&gpu.chip()?)?.plan([&args.metrics])?;

    // 2. A handler cannot return an error to the program, so errors go down the channel too.
    let (launches, events) = mpsc::channel();
    let contexts = launches.clone();
    let callbacks = Callbacks::builder()
        .on_call(
            Functions::driver_launches(),
            move |call| on_entry(call, &args.metrics),
            move |call, entered| {
                let _ = launches.send(entered.and_then(|state| on_exit(call, state)));
            },
        )
        .on_resource(move |event| {
            if let ResourceAction::CONTEXT_CREATED | ResourceAction::CONTEXT_DESTROYING =
                event.action()
            {
                let _ = contexts.send(Ok(Event {
                    context: event.context_id(),
                    kind: EventKind::Context(event.action()),
                    readings: None,
                }));
            }
        })
        .start()?;

    run_program(&first_context)?;

    // 3. Wait for a launch that holds the lock, give the counters back, and stop.
    IS_DONE.store(true, Ordering::Relaxed);
    drop(PROFILER.lock().map(|mut profiler| profiler.take()));
    callbacks.finish()?;
    let events: Vec<Event> = events.into_iter().collect::<Result<_>>()?;
    // ANCHOR_END: callbacks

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
