//! Which node of a CUDA graph is each kernel, and from which launch? Traces a graph
//! node by node and then as a whole, and shows what each way costs.
//!
//! ```text
//! cargo run --example cuda_graphs_trace
//! cargo run --example cuda_graphs_trace -- --launches 10
//! ```

use std::collections::{BTreeMap, HashMap};
use std::io::{Write, stdout};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, value_parser};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cupti_safe::activity::{Kind, Record, Trace, TraceLog};
use cupti_safe::callback::{Callbacks, ResourceAction};
use cupti_safe::{Device, Error, GraphNodeId, capture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/cuda_graphs_trace.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=cuda_graphs_trace`";
/// The graph's nodes: a name, and how many nanoseconds each takes.
const LAYERS: [(&str, u32); 4] = [
    ("embed", 1000),
    ("attend", 12_000),
    ("mix", 8000),
    ("score", 4000),
];

/// The layer that the program is adding to its graph just now.
static LAYER: Mutex<&str> = Mutex::new("");

/// Ties each kernel of a graph to its node and its launch, and compares two ways to trace it.
#[derive(Parser, Serialize)]
struct Args {
    /// How many times to launch the graph
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    launches: u32,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let runs = capture::run_or_replay_with(&args, || record(&args))?;

    let launches = launches(&runs.kernels, &runs.names)?;
    let ways = [
        Way::new("not traced", runs.untraced, None)?,
        Way::new("node by node", runs.by_node, Some(&runs.kernels))?,
        Way::new("as a whole", runs.whole, Some(&runs.graphs))?,
    ];
    if args.json {
        print_json(&launches, &ways)?;
    } else {
        print_tables(&launches, &ways)?;
    }
    Ok(())
}

/// Three runs of the program: the time for each launch in each, and what the traces found.
#[derive(Serialize, Deserialize)]
struct Runs {
    untraced: Duration,
    by_node: Duration,
    whole: Duration,
    names: HashMap<GraphNodeId, String>,
    kernels: TraceLog,
    graphs: TraceLog,
}

fn record(args: &Args) -> Result<Runs> {
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => gpu?,
    };
    let run = || run_program(&gpu, args.launches);
    let untraced = run()?;

    // ANCHOR: by_node
    // 1. Get a callback as each node is created, and as it is cloned into the graph's instance.
    let (sender, events) = mpsc::channel();
    let callbacks = Callbacks::builder().on_resource(move |event| {
        if let ResourceAction::NODE_CREATED | ResourceAction::NODE_CLONED = event.action() {
            let layer = *LAYER.lock().expect("nothing panics with the lock");
            let _ = sender.send((event.graph_node_id(), event.original_graph_node_id(), layer));
        }
    });
    let callbacks = callbacks.start()?;

    // 2. A graph's kernels are traced like any others.
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let by_node = run()?;
    let kernels = trace.finish()?;
    callbacks.finish()?;

    // 3. Records name the clones, so each clone takes its original's name.
    let mut names = HashMap::new();
    for (node, original, layer) in events {
        let name = original.and_then(|original| names.get(&original)).cloned();
        let node = node.context("a node has no id")?;
        names.insert(node, name.unwrap_or(layer.to_owned()));
    }
    // ANCHOR_END: by_node

    // ANCHOR: whole
    // 5. Or ask for one record for each launch. This trace has to start before there is a context.
    let trace = Trace::builder().kinds([Kind::Graph]).start()?;
    let whole = run()?;
    let graphs = trace.finish()?;
    // ANCHOR_END: whole
    Ok(Runs {
        untraced,
        by_node,
        whole,
        names,
        kernels,
        graphs,
    })
}

// ANCHOR: launches
/// 4. Groups the kernels. Those of one launch share a correlation id, and those of one node
///    share a node id.
fn launches(log: &TraceLog, names: &HashMap<GraphNodeId, String>) -> Result<Launches> {
    let mut launches = Launches::new();
    for record in log.records() {
        if let Record::Kernel(kernel) = record
            && let Some(node) = kernel.graph_node_id()
        {
            let name = names.get(&node).context("a node has no name")?;
            let took = kernel.duration().context("a kernel has no times")?;
            let launch = launches.entry(kernel.correlation_id().get()).or_default();
            launch.insert(name.clone(), took.as_nanos());
        }
    }
    Ok(launches)
}
// ANCHOR_END: launches

/// The nanoseconds of each kernel, by its launch's correlation id and then its node's name.
type Launches = BTreeMap<u32, BTreeMap<String, u128>>;

/// What one way of tracing gave, and what it cost.
#[derive(Serialize)]
struct Way {
    name: &'static str,
    records: usize,
    per_launch_ns: u128,
}

impl Way {
    fn new(name: &'static str, per_launch: Duration, log: Option<&TraceLog>) -> Result<Self> {
        if let Some(loss) = log.map(TraceLog::loss) {
            ensure!(loss.is_nothing(), "the trace is incomplete: {loss}");
        }
        Ok(Self {
            name,
            records: log.map_or(0, TraceLog::len),
            per_launch_ns: per_launch.as_nanos(),
        })
    }
}

fn print_json(launches: &Launches, ways: &[Way]) -> Result<()> {
    let kernels = launches.iter().flat_map(|(id, nodes)| {
        let kernel = move |(node, ns)| json!({"correlation_id": id, "node": node, "gpu_ns": ns});
        nodes.iter().map(kernel)
    });
    let kernels: Value = kernels.collect();
    writeln!(stdout(), "{:#}", json!({"kernels": kernels, "ways": ways}))?;
    Ok(())
}

fn print_tables(launches: &Launches, ways: &[Way]) -> Result<()> {
    const SHOWN: usize = 5;
    let micros = |ns: u128| ns as f64 / 1e3;
    let names = LAYERS.map(|(name, _)| format!("{name:>9}"));
    writeln!(stdout(), "launch id{}   (µs)", names.concat())?;
    for (id, nodes) in launches.iter().take(SHOWN) {
        let cell = |(name, _)| {
            nodes
                .get(name)
                .map_or("missing".into(), |&ns| format!("{:.1}", micros(ns)))
        };
        writeln!(
            stdout(),
            "{id:>9}{}",
            LAYERS.map(|layer| format!("{:>9}", cell(layer))).concat()
        )?;
    }
    if launches.len() > SHOWN {
        writeln!(stdout(), "and {} more launches", launches.len() - SHOWN)?;
    }

    writeln!(
        stdout(),
        "\nthe graph      records   µs for each launch   slowed by"
    )?;
    for way in ways {
        let (name, records, us) = (way.name, way.records, micros(way.per_launch_ns));
        let percent = (us / micros(ways[0].per_launch_ns) - 1.0) * 100.0;
        writeln!(
            stdout(),
            "{name:<14} {records:>7} {us:>20.1} {percent:>10.0}%"
        )?;
    }
    Ok(())
}

/// Runs the program under observation, in a context of its own. It captures a graph and
/// launches it over and over. Returns the time for each launch, by the host's clock.
fn run_program(gpu: &Device, launches: u32) -> Result<Duration> {
    let context = CudaContext::new(gpu.ordinal())?;
    let kernel = context.load_module(PTX.into())?.load_function("layer")?;
    let stream = context.new_stream()?;

    // ANCHOR: capture
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    for (name, nanoseconds) in LAYERS {
        *LAYER.lock().expect("nothing panics with the lock") = name;
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&nanoseconds);
        // SAFETY: the argument matches the kernel's, which touches no memory.
        unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }?;
    }
    let graph = stream.end_capture(CUgraphInstantiate_flags(0))?;
    // ANCHOR_END: capture
    let graph = graph.context("nothing was captured")?;

    let start = Instant::now();
    (0..launches).try_for_each(|_| graph.launch())?;
    stream.synchronize()?;
    Ok(start.elapsed() / launches)
}
