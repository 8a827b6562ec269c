//! How are the GPUs connected, and how fast is each link? Reads the topology from
//! records, times a copy over every link, and sets the links' counters beside that.
//! With no NVLink, the same code measures the copies to and from the host.
//!
//! ```text
//! cargo run --example nvlink_bandwidth
//! cargo run --example nvlink_bandwidth -- --mib 16 --metrics dram_read_bytes
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::{Parser, value_parser};
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{CudaContext, DriverError, result, sys};
use cupti_safe::activity::{Kind, NvLink, Record, Trace, TraceLog};
use cupti_safe::range_profiler::{RangeMode, RangeProfiler};
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=nvlink_bandwidth`";
const METRICS: &str = "pcie__read_bytes, pcie__write_bytes, nvltx__bytes";

/// Shows how the GPUs are connected, and the bandwidth of each link.
#[derive(Parser, Serialize)]
struct Args {
    /// The size of each copy
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u16).range(1..=4096))]
    mib: u16,
    /// What to count on the GPU that does the copy [default: the links' bytes]
    #[arg(long, value_name = "A,B")]
    metrics: Option<String>,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// One end of a copy: a GPU, or `None` for the host.
type Place = Option<usize>;
type Values = BTreeMap<String, Option<f64>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    from: Place,
    to: Place,
}

struct Topology {
    /// Each link has a line for the table, and an entry in `links` for JSON.
    lines: Vec<String>,
    links: Vec<Value>,
    /// A copy can take each of these routes over one link.
    routes: BTreeSet<Route>,
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    from_gpu: Place,
    to_gpu: Place,
    bytes: u64,
    bytes_per_second: f64,
    bytes_per_second_by_events: f64,
    values: Values,
    warnings: Vec<String>,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let Run { gpus, log, copies } = capture::run_or_replay_with(&args, || measure(&args))?;
    let topology = read_topology(&log, gpus)?;
    if args.json {
        writeln!(
            stdout(),
            "{:#}",
            json!({"links": topology.links, "copies": copies})
        )?;
    } else {
        print_tables(&topology.lines, &copies, gpus)?;
    }
    Ok(())
}

/// The number of GPUs, the records of their links, and a copy over each link.
#[derive(Serialize, Deserialize)]
struct Run {
    gpus: usize,
    log: TraceLog,
    copies: Vec<Measurement>,
}

fn measure(args: &Args) -> Result<Run> {
    let gpus = match Device::all() {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpus => gpus?.len(),
    };
    let machine = Machine::new(gpus, usize::from(args.mib) << 20)?;
    let log = trace_links()?;
    let mut copies = Vec::new();
    for route in read_topology(&log, gpus)?.routes {
        let mut copy = trace_copy(&machine, route)?;
        match count_copy(&machine, route, args.metrics.as_deref()) {
            Err(error) if args.metrics.is_none() && is_denied(error.downcast_ref()) => {
                copy.warnings.push(format!("No counters: {error}"));
            }
            counted => (copy.values, copy.warnings) = counted?,
        }
        copies.push(copy);
    }
    Ok(Run { gpus, log, copies })
}

// ANCHOR: topology
/// 1. These records describe the machine, so nothing has to run.
fn trace_links() -> Result<TraceLog> {
    let kinds = [Kind::DeviceInfo, Kind::Pcie, Kind::NvLink];
    Ok(Trace::builder().kinds(kinds).start()?.finish()?)
}

fn read_topology(log: &TraceLog, gpus: usize) -> Result<Topology> {
    let gpu_with = |uuid| {
        log.records().find_map(|record| match record {
            Record::DeviceInfo(gpu) if Some(gpu.uuid()) == uuid => Some(gpu.id().get() as usize),
            _ => None,
        })
    };
    let (mut lines, mut links) = (Vec::new(), Vec::new());
    let (mut on_switch, mut pairs) = (Vec::new(), Vec::new());
    for record in log.records() {
        if let Record::Pcie(pcie) = record
            && let Some(gpu) = pcie.device_id()
        {
            let (generation, lanes) = (pcie.generation(), pcie.lane_count());
            lines.push(format!("GPU {gpu} - host: PCIe {generation} x{lanes}"));
            links.push(json!({
                "kind": "PCIe", "gpu": gpu.get(), "generation": generation, "lanes": lanes,
            }));
        } else if let Record::NvLink(link) = record {
            // 2. An NVLink's ends are UUIDs. An end may be a switch, or a hidden GPU.
            let [a, b] = link.device_uuids().map(gpu_with);
            let Some(gpu) = a.or(b) else { continue };
            let other = if let (Some(a), Some(b)) = (a, b) {
                pairs.extend(link.has_peer_access().then_some((Some(a), Some(b))));
                format!("GPU {b}")
            } else if link.has_switch() == Some(true) {
                pairs.extend(on_switch.iter().map(|&other| (Some(gpu), Some(other))));
                on_switch.push(gpu);
                "switch".into()
            } else {
                "another device".into()
            };
            let rate = link.bytes_per_second().context("a record is cut short")? / 1_000_000_000;
            let kind = format!("NVLink {} x{}", link.generation(), link.link_count());
            lines.push(format!("GPU {gpu} - {other}: {kind}, {rate} GB/s"));
            links.push(nvlink_json(link, gpu, a.and(b)));
        }
    }
    if pairs.is_empty() {
        lines.push("No NVLink joins two visible GPUs, so this measures PCIe.".into());
    }
    pairs.extend((0..gpus).map(|gpu| (None, Some(gpu))));
    let routes = pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    let routes = routes.map(|(from, to)| Route { from, to });
    let routes = routes.filter(|route| route.from != route.to).collect();
    Ok(Topology {
        lines,
        links,
        routes,
    })
}
// ANCHOR_END: topology

fn nvlink_json(link: NvLink, gpu: usize, peer_gpu: Option<usize>) -> Value {
    json!({
        "kind": "NVLink", "gpu": gpu, "peer_gpu": peer_gpu, "has_switch": link.has_switch(),
        "generation": link.generation(), "physical_links": link.link_count(),
        "bytes_per_second": link.bytes_per_second(),
    })
}

// ANCHOR: measure
/// 3. Traces a copy, whose record has its bytes and its time on the link.
fn trace_copy(machine: &Machine, route: Route) -> Result<Measurement> {
    let kinds = [Kind::Memcpy, Kind::PeerCopy];
    let trace = Trace::builder().kinds(kinds).start()?;
    machine.copy(route)?; // The first copy is slow to start.
    let seconds_by_events = machine.copy(route)?;
    let log = trace.finish()?;
    let (bytes, time) = match log.records().collect::<Vec<_>>()[..] {
        [_, Record::Memcpy(copy)] => (copy.bytes(), copy.duration()),
        [_, Record::PeerCopy(copy)] => (copy.bytes(), copy.duration()),
        _ => bail!("a copy to {} did not leave one record", name(route.to)),
    };
    Ok(Measurement {
        from_gpu: route.from,
        to_gpu: route.to,
        bytes,
        bytes_per_second: bytes as f64 / time.context("a copy has no time")?.as_secs_f64(),
        bytes_per_second_by_events: machine.bytes as f64 / seconds_by_events,
        values: Values::new(),
        warnings: Vec::new(),
    })
}

/// 4. Reads counters over a copy, and returns their values and any warnings. A copy is no
///    kernel, so only a named range can count it.
fn count_copy(
    machine: &Machine,
    route: Route,
    list: Option<&str>,
) -> Result<(Values, Vec<String>)> {
    let mut replay = RangeProfiler::builder(machine.copier(route))
        .metrics([list.unwrap_or(METRICS)])
        .skip_refused(list.is_none()) // Many chips have no NVLink counters.
        .start_user_replay(RangeMode::Named)?;
    while let Some(pass) = replay.next_pass()? {
        pass.range("copy", || machine.copy(route))?;
    }
    let profile = replay.finish()?;
    let readings = profile.ranges()[0].readings().iter();
    let values = readings
        .map(|reading| (reading.name().into(), reading.value()))
        .collect();
    let skipped = profile.plan().skipped().iter();
    Ok((values, skipped.map(|why| format!("No {why}")).collect()))
}
// ANCHOR_END: measure

fn is_denied(error: Option<&Error>) -> bool {
    use Error::{CountersBusy, CountersForbidden};
    matches!(error, Some(CountersForbidden(_) | CountersBusy(_)))
}

fn name(place: Place) -> String {
    place.map_or("host".into(), |gpu| format!("GPU {gpu}"))
}

fn print_tables(topology: &[String], copies: &[Measurement], gpus: usize) -> Result<()> {
    let places: Vec<_> = [None].into_iter().chain((0..gpus).map(Some)).collect();
    let heads: String = places
        .iter()
        .map(|&to| format!("{:>9}", name(to)))
        .collect();
    writeln!(stdout(), "{}\n\nGB/s from/to{heads}", topology.join("\n"))?;
    for &from in &places {
        let cells = places.iter().map(|&to| {
            let copy = copies
                .iter()
                .find(|copy| (copy.from_gpu, copy.to_gpu) == (from, to));
            let rate = copy.map(|copy| format!("{:.1}", copy.bytes_per_second / 1e9));
            format!("{:>9}", rate.as_deref().unwrap_or("-"))
        });
        writeln!(stdout(), "{:<12}{}", name(from), cells.collect::<String>())?;
    }
    for copy in copies {
        let (from, to) = (name(copy.from_gpu), name(copy.to_gpu));
        let (bytes, rate) = (copy.bytes, copy.bytes_per_second_by_events / 1e9);
        writeln!(
            stdout(),
            "\n{from} to {to}: {bytes} bytes traced, {rate:.1} GB/s by CUDA events"
        )?;
        for (name, value) in &copy.values {
            let value = value.map_or("not available".into(), |value| value.to_string());
            writeln!(stdout(), "  {value:>15}  {name}")?;
        }
        for warning in &copy.warnings {
            writeln!(stdout(), "  {warning}")?;
        }
    }
    Ok(())
}

/// A buffer in pinned host memory and one on each GPU, which last until the process ends.
struct Machine {
    contexts: Vec<Arc<CudaContext>>,
    addresses: BTreeMap<Place, u64>,
    bytes: usize,
}

impl Machine {
    fn new(gpus: usize, bytes: usize) -> Result<Self, DriverError> {
        let contexts: Vec<_> = (0..gpus).map(CudaContext::new).collect::<Result<_, _>>()?;
        // SAFETY: the memory is only ever copied, so it needs no values.
        let host = unsafe { result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_PORTABLE) }?;
        let mut addresses = BTreeMap::from([(None, host as u64)]);
        for context in &contexts {
            context.bind_to_thread()?;
            // SAFETY: this memory too is only copied. Peer access does not cover cudarc's own,
            // pooled memory.
            let address = unsafe { result::malloc_sync(bytes) }?;
            addresses.insert(Some(context.ordinal()), address);
            for peer in contexts.iter().filter(|&peer| peer != context) {
                // SAFETY: both contexts are live. The call fails where there is no link to use.
                let _ = unsafe { sys::cuCtxEnablePeerAccess(peer.cu_ctx(), 0) };
            }
        }
        Ok(Self {
            contexts,
            addresses,
            bytes,
        })
    }

    /// Returns the context that does the copy: the source's, unless the source is the host.
    fn copier(&self, Route { from, to }: Route) -> &Arc<CudaContext> {
        &self.contexts[from.or(to).expect("one end is a GPU")]
    }

    /// Copies, waits, and returns the seconds between CUDA events around the copy.
    fn copy(&self, route: Route) -> Result<f64> {
        let stream = self.copier(route).default_stream();
        let (from, to) = (self.addresses[&route.from], self.addresses[&route.to]);
        let start = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        // SAFETY: both buffers have `self.bytes` bytes, and nothing else uses them.
        unsafe { sys::cuMemcpyAsync(to, from, self.bytes, stream.cu_stream()) }.result()?;
        let end = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        Ok(f64::from(start.elapsed_ms(&end)?) / 1e3)
    }
}
