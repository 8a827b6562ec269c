//! What does unified memory cost? Counts the page faults and migrations of one
//! kernel, first on demand, then with prefetching, then with advice as well.
//!
//! ```text
//! cargo run --example unified_memory
//! cargo run --example unified_memory -- --mib 4
//! ```

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Parser, value_parser};
use cudarc::driver::sys::{CUmem_advise, CUmemLocation, CUmemLocationType};
use cudarc::driver::{self as cuda, DevicePtr, PushKernelArg};
use cupti_safe::activity::{Kind, MarkerEdge, PageEvent, Record, Trace, TraceLog};
use cupti_safe::{Device, Error, capture, nvtx};
use serde::Serialize;
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/unified_memory.ptx");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=unified_memory`";

/// Shows unified memory's page faults and migrations, and how to avoid them.
#[derive(Parser, Serialize)]
struct Args {
    /// The size of the buffer
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u32).range(1..=64))]
    mib: u32,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// What the program tells the driver. Each hint includes the hints before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Hints {
    None,
    Prefetch,
    Advice,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let log = capture::run_or_replay_with(&args, || record(&args))?;

    let (phases, loss) = (phases(&log), log.loss());
    if args.json {
        let loss: Value = loss.counts().collect();
        writeln!(stdout(), "{:#}", json!({"phases": phases, "loss": loss}))?;
    } else {
        print_table(&phases)?;
        writeln!(stdout(), "\nThe buffer has {} MiB. Lost: {loss}.", args.mib)?;
    }
    Ok(())
}

fn record(args: &Args) -> Result<TraceLog> {
    let gpu = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => gpu?,
    };

    // ANCHOR: trace
    // 1. Trace the driver's paging, the kernels, and the NVTX ranges that name the phases.
    let kinds = [Kind::UnifiedMemory, Kind::Kernel, Kind::Marker];
    let trace = Trace::builder().kinds(kinds).start()?;

    // 2. Do the same work three ways.
    let workload = Workload::new(&gpu, args.mib)?;
    workload.run("on demand", Hints::None)?;
    workload.run("prefetched", Hints::Prefetch)?;
    workload.run("read-mostly", Hints::Advice)?;

    let log = trace.finish()?;
    // ANCHOR_END: trace
    Ok(log)
}

// ANCHOR: phases
/// 3. Paging belongs to no API call, so this assigns each record to a phase by its time.
fn phases(log: &TraceLog) -> Vec<Phase> {
    let mut starts = HashMap::new();
    let mut phases = Vec::new();
    for record in log.records() {
        let Record::Marker(marker) = record else {
            continue;
        };
        // A range is two records with one id, and only the first has the name.
        if marker.edge() == MarkerEdge::START {
            starts.insert(marker.id(), marker);
        } else if let Some(start) = starts.get(&marker.id()) {
            let during = start.timestamp()..marker.timestamp();
            let mut phase = Phase::default();
            phase.name.extend(start.name().map(|name| name.to_string()));
            let records = log
                .records()
                .filter(|record| during.contains(&record.start()));
            for record in records {
                phase.add(record);
            }
            phases.push(phase);
        }
    }
    phases
}
// ANCHOR_END: phases

// ANCHOR: add
#[derive(Default, Serialize)]
struct Phase {
    name: String,
    gpu_faults: u64,
    cpu_faults: u64,
    to_gpu: Moved,
    to_host: Moved,
    gpu_ns: u64,
}

#[derive(Default, Serialize)]
struct Moved {
    bytes: u64,
    pieces: u64,
}

impl Phase {
    /// 4. One kind of record covers every event of unified memory.
    fn add(&mut self, record: Record) {
        match record {
            Record::UnifiedMemory(pages) => match pages.event() {
                PageEvent::GPU_FAULT => self.gpu_faults += pages.fault_group_count().unwrap_or(0),
                PageEvent::CPU_FAULT => self.cpu_faults += 1,
                PageEvent::TO_DEVICE => self.to_gpu.add(pages.bytes()),
                PageEvent::TO_HOST => self.to_host.add(pages.bytes()),
                _ => {}
            },
            Record::Kernel(kernel) => {
                self.gpu_ns += kernel.duration().map_or(0, |time| time.as_nanos() as u64);
            }
            _ => {}
        }
    }
}
// ANCHOR_END: add

impl Moved {
    fn add(&mut self, bytes: Option<u64>) {
        self.bytes += bytes.unwrap_or(0);
        self.pieces += 1;
    }
}

fn print_table(phases: &[Phase]) -> Result<()> {
    writeln!(
        stdout(),
        "             -- faults --   --- to the GPU ---   --- to the host --"
    )?;
    writeln!(
        stdout(),
        "phase           GPU   CPU        MiB    pieces        MiB    pieces     kernel"
    )?;
    for phase in phases {
        let moved = |Moved { bytes, pieces }: &Moved| {
            format!("{:>10.1} {pieces:>9}", *bytes as f64 / f64::from(1 << 20))
        };
        writeln!(
            stdout(),
            "{:<12} {:>6} {:>5} {} {} {:>10.1?}",
            phase.name,
            phase.gpu_faults,
            phase.cpu_faults,
            moved(&phase.to_gpu),
            moved(&phase.to_host),
            Duration::from_nanos(phase.gpu_ns),
        )?;
    }
    Ok(())
}

/// The program under observation: the host fills a buffer, then a kernel reads it,
/// then the host reads it.
struct Workload {
    stream: Arc<cuda::CudaStream>,
    kernel: cuda::CudaFunction,
    length: u32,
}

impl Workload {
    fn new(gpu: &Device, mib: u32) -> Result<Self> {
        let context = cuda::CudaContext::new(gpu.ordinal())?;
        let module = context.load_module(PTX.into())?;
        Ok(Self {
            stream: context.default_stream(),
            kernel: module.load_function("count_nonzero")?,
            length: (mib << 20) / 4,
        })
    }

    fn run(&self, name: &str, hints: Hints) -> Result<()> {
        let (stream, length) = (&self.stream, self.length);
        let mut count = stream.alloc_zeros::<u32>(1)?;
        // SAFETY: the memory is filled before anything reads it.
        let mut values = unsafe { stream.context().alloc_unified::<u32>(length as usize, true) }?;
        values.as_mut_slice()?.fill(1);

        // ANCHOR: workload
        let _phase = nvtx::range(name); // The range ends with this function.
        if hints >= Hints::Advice {
            advise_read_mostly(&values, stream)?;
        }
        if hints >= Hints::Prefetch {
            values.prefetch()?;
        }
        let mut launch = stream.launch_builder(&self.kernel);
        launch.arg(&values).arg(&length).arg(&mut count);
        // SAFETY: the arguments match the kernel's, and the kernel stays below `length`.
        unsafe { launch.launch(cuda::LaunchConfig::for_num_elems(length)) }?;

        let on_gpu = stream.clone_dtoh(&count)?[0];
        let on_host: u32 = values.as_slice()?.iter().sum();
        // ANCHOR_END: workload
        ensure!((on_gpu, on_host) == (length, length), "wrong counts");
        Ok(())
    }
}

/// Lets the driver give each reader its own copy of a page, until someone writes.
fn advise_read_mostly(values: &cuda::UnifiedSlice<u32>, stream: &cuda::CudaStream) -> Result<()> {
    let (address, _in_use) = values.device_ptr(stream);
    let advice = CUmem_advise::CU_MEM_ADVISE_SET_READ_MOSTLY;
    let ignored = CUmemLocation {
        type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST,
        id: 0,
    };
    // SAFETY: the range is one allocation of unified memory.
    Ok(unsafe { cuda::result::mem_advise(address, values.num_bytes(), advice, ignored) }?)
}
