//! What did each OpenACC directive make the GPU do? Runs a C program, and shows its
//! data and compute regions, each with the copies and kernels that it caused.
//!
//! ```text
//! cargo run --example openacc_trace
//! cargo run --example openacc_trace -- --source my_program.c
//! ```

use std::collections::HashMap;
use std::ffi::{c_char, c_int};
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, mem, ptr};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cupti_safe::activity::{Kind, Record, Trace};
use cupti_safe::openacc::{Event, OpenAccAction, OpenAccLog, OpenAccTrace, Runtime};
use cupti_safe::{Device, Error, Functions, capture};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SOURCE: &str = include_str!("../kernels/openacc_trace.c");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=openacc_trace`";
const NVC_FLAGS: &str = "-acc=gpu -O2 -shared -fPIC";
const GCC_FLAGS: &str = "-fopenacc -O2 -shared -fPIC -fcf-protection=none -fno-stack-protector \
    -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_75";

/// Shows the regions of an OpenACC program, with the GPU work that each caused.
#[derive(Parser, Serialize)]
struct Args {
    /// Build and run this C file, with nvc or GCC, instead of the one that is built in
    #[arg(long, value_name = "FILE", conflicts_with = "program")]
    source: Option<PathBuf>,
    /// Run the `main` of a program that is built already, as a shared library
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// A directive's event and its GPU work.
struct Region<'a> {
    /// This is `None` for the work that belongs to no directive.
    event: Option<&'a Event>,
    work: Vec<Record<'a>>,
}

/// What the table and the JSON show of a kernel, a copy or a memset.
#[derive(Default)]
struct Description {
    kind: String,
    name: Option<String>,
    bytes: Option<u64>,
}

type Main = unsafe extern "C" fn(c_int, *const *const c_char) -> c_int;

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let Run {
        runtime,
        status,
        log,
    } = capture::run_or_replay_with(&args, || record(&args))?;

    let (regions, loss) = (regions(&log), log.trace().loss());
    if args.json {
        let regions: Value = regions.iter().map(to_json).collect();
        let (runtime, loss) = (runtime.to_string(), loss.counts().collect::<Value>());
        let report = json!({"runtime": runtime, "regions": regions, "loss": loss});
        writeln!(stdout(), "{report:#}")?;
    } else {
        print_table(&regions)?;
        writeln!(stdout(), "\nRuntime: {runtime}. Lost: {loss}.")?;
    }
    ensure!(status == 0, "the program ended with status {status}");
    ensure!(loss.is_nothing(), "records were lost");
    check_offloading(&regions)
}

#[derive(Serialize, Deserialize)]
struct Run {
    runtime: Runtime,
    /// The program's `main` returned this.
    status: c_int,
    log: OpenAccLog,
}

fn record(args: &Args) -> Result<Run> {
    match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => gpu?,
    };

    // ANCHOR: trace
    // 1. Load the program, and with it its OpenACC runtime.
    let program = load(args)?;

    // 2. Follow that runtime, beside a trace of the GPU's work and the calls behind it.
    let kinds = [Kind::Kernel, Kind::Memcpy, Kind::Memset];
    let calls = Functions::launches() | Functions::copies() | Functions::memsets();
    let trace = OpenAccTrace::start(Trace::builder().kinds(kinds).functions(calls))?;
    let runtime = trace.runtime();

    // SAFETY: `program` is a C program's `main`, and is given one argument.
    let status = unsafe { program(1, [c"program".as_ptr(), ptr::null()].as_ptr()) };
    let log = trace.finish()?;
    // ANCHOR_END: trace
    Ok(Run {
        runtime,
        status,
        log,
    })
}

// ANCHOR: join
fn regions(log: &OpenAccLog) -> Vec<Region<'_>> {
    // 3. A region is a directive's outermost event. A last region has the work outside them.
    let outermost = log.events().iter().filter(|event| event.level() == 0);
    let mut regions = Vec::new();
    for event in outermost.map(Some).chain([None]) {
        let work = Vec::new();
        regions.push(Region { event, work });
    }

    // 4. Work may run long after its region, but the call that queued it was inside.
    let mut region_of = HashMap::new();
    for record in log.trace().records() {
        if let Record::ApiCall(call) = record
            && let Some(start) = call.start()
        {
            let has_begun = |event: &Event| event.start() <= Some(start);
            let has_call = |event: &Event| event.covers(call.thread_id(), start);
            let begun = regions.partition_point(|region| region.event.is_some_and(has_begun));
            let at = regions[..begun]
                .iter()
                .rposition(|region| region.event.is_some_and(has_call));
            region_of.insert(record.correlation_id(), at);
        }
    }
    let mut work: Vec<_> = log
        .trace()
        .records()
        .filter(|record| describe(record).is_some())
        .collect();
    work.sort_by_key(Record::start);
    for record in work {
        let at = region_of.get(&record.correlation_id()).copied().flatten();
        let at = at.unwrap_or(regions.len() - 1);
        regions[at].work.push(record);
    }
    regions.retain(|region| region.event.is_some() || !region.work.is_empty());
    regions
}
// ANCHOR_END: join

/// Fails if a region ran on the host, which OpenACC does silently when it has no usable GPU.
fn check_offloading(regions: &[Region]) -> Result<()> {
    let fell_back = |Region { event, work }: &&Region| {
        event.is_some_and(|event| {
            event.is_on_host() || event.action() == OpenAccAction::COMPUTE && work.is_empty()
        })
    };
    let on_host = regions.iter().filter(fell_back).count();
    ensure!(
        on_host == 0,
        "{on_host} regions fell back to the host\n  \
         Check ACC_DEVICE_TYPE, and for GCC, that libgomp-plugin-nvptx1 is installed."
    );
    Ok(())
}

/// Returns `None` for a record that is not GPU work.
fn describe(record: &Record) -> Option<Description> {
    let (kind, name, bytes) = match record {
        Record::Kernel(kernel) => ("kernel".into(), Some(kernel.name().to_string()), None),
        Record::Memcpy(copy) => (copy.direction().to_string(), None, Some(copy.bytes())),
        Record::Memset(memset) => ("memset".into(), None, Some(memset.bytes())),
        _ => return None,
    };
    Some(Description { kind, name, bytes })
}

fn print_table(regions: &[Region]) -> Result<()> {
    let micros = |time: Option<Duration>| {
        time.map_or("-".into(), |time| {
            format!("{:.1}", time.as_secs_f64() * 1e6)
        })
    };
    writeln!(
        stdout(),
        "{:>13} {:>12}  region, and its work",
        "on host (µs)",
        "on GPU (µs)"
    )?;
    for Region { event, work } in regions {
        let kind = event.map_or("outside any region".into(), |event| {
            event.action().to_string()
        });
        let line = event
            .and_then(Event::line)
            .map(|line| format!(", line {line}"));
        let on_host = micros(event.and_then(Event::duration));
        writeln!(
            stdout(),
            "{on_host:>13} {:>12}  {kind}{}",
            "",
            line.unwrap_or_default()
        )?;
        for record in work {
            let Description { kind, name, bytes } = describe(record).unwrap_or_default();
            let detail = name
                .or(bytes.map(|bytes| format!("{bytes} bytes")))
                .unwrap_or_default();
            writeln!(
                stdout(),
                "{:>26}    {kind}: {detail}",
                micros(record.duration())
            )?;
        }
    }
    Ok(())
}

fn to_json(Region { event, work }: &Region) -> Value {
    let work = work.iter().map(|record| {
        let Description { kind, name, bytes } = describe(record).unwrap_or_default();
        let time = record.duration().map(|time| time.as_nanos());
        json!({"kind": kind, "name": name, "bytes": bytes, "gpu_ns": time})
    });
    json!({
        "kind": event.map(|event| event.action().to_string()),
        "line": event.and_then(Event::line),
        "host_ns": event.and_then(Event::duration).map(|time| time.as_nanos()),
        "work": work.collect::<Value>(),
    })
}

/// Loads the program and returns its `main`. A build that lies beside this executable is used
/// in place of a new one.
fn load(args: &Args) -> Result<Main> {
    let (folder, beside) = (
        tempfile::tempdir()?,
        env::current_exe()?.with_file_name("openacc_trace.so"),
    );
    let path = match (&args.program, &args.source) {
        (Some(program), _) => std::path::absolute(program)?,
        (_, Some(source)) => build(&std::path::absolute(source)?, folder.path())?,
        _ if beside.exists() => beside,
        _ => {
            let source = folder.path().join("openacc_trace.c");
            fs::write(&source, SOURCE)?;
            build(&source, folder.path())?
        }
    };
    // SAFETY: running this code is what the user asked for. The library is never unloaded.
    unsafe {
        let library = Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL);
        let library =
            library.with_context(|| format!("cannot load {path:?} as a shared library"))?;
        let main = *library
            .get("main")
            .with_context(|| format!("{path:?} has no `main`"))?;
        mem::forget(library);
        Ok(main)
    }
}

fn build(source: &Path, folder: &Path) -> Result<PathBuf> {
    ensure!(source.is_file(), "there is no file {source:?}");
    let library = folder.join("program.so");
    for (compiler, flags) in [("nvc", NVC_FLAGS), ("gcc", GCC_FLAGS)] {
        let mut command = Command::new(compiler);
        // Without -Bsymbolic, a function called `step` or `sync` would be libc's.
        command.args(flags.split(' ')).arg(source);
        command.args(["-lm", "-Wl,-Bsymbolic"]);
        let Ok(output) = command.arg("-o").arg(&library).output() else {
            continue;
        };
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.replace(|c: char| c.is_control() && c != '\n', " ");
        if output.status.success() {
            return Ok(library);
        }
        let cannot_offload = ["mkoffload", "-foffload", "offload target"];
        if !cannot_offload.iter().any(|sign| complaint.contains(sign)) {
            bail!("{compiler} cannot build {source:?}:\n{complaint}");
        }
    }
    bail!(
        "there is no compiler for OpenACC on NVIDIA GPUs\n  \
         GCC 12 or later will do. On Debian or Ubuntu: sudo apt install gcc gcc-offload-nvptx\n  \
         Or put nvc, from NVIDIA's HPC SDK, on the PATH. Or use --program."
    )
}
