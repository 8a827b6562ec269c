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
use cupti_safe::openacc::{Event, OpenAccAction, OpenAccLog, OpenAccTrace};
use cupti_safe::{Device, Error, Functions};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use serde_json::{Value, json};

const SOURCE: &str = include_str!("../kernels/openacc_trace.c");
const CAPTURED: &str = "book/src/output/cupti-13/openacc_trace.txt";
const NVC_FLAGS: &str = "-acc=gpu -O2 -shared -fPIC";
const GCC_FLAGS: &str = "-fopenacc -O2 -shared -fPIC -fcf-protection=none -fno-stack-protector \
    -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_75";

/// Shows the regions of an OpenACC program, with the GPU work that each caused.
#[derive(Parser)]
struct Args {
    /// Build and run this C file, with nvc or GCC, instead of the one that is built in
    #[arg(long, value_name = "FILE", conflicts_with = "program")]
    source: Option<PathBuf>,
    /// Run the `main` of a program that is built already, as a shared library
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A region and its work. The last has no event, and has the work of no region.
type Region<'a> = (Option<&'a Event>, Vec<Record<'a>>);
type Main = unsafe extern "C" fn(c_int, *const *const c_char) -> c_int;

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => gpu?,
    };

    // ANCHOR: trace
    // 1. Load the program, and with it its OpenACC runtime.
    let program = load(&args)?;

    // 2. Follow that runtime, beside a trace of the GPU's work and the calls behind it.
    let kinds = [Kind::Kernel, Kind::Memcpy, Kind::Memset];
    let calls = Functions::launches() | Functions::copies() | Functions::memsets();
    let trace = OpenAccTrace::start(Trace::builder().kinds(kinds).functions(calls))?;
    let runtime = trace.runtime();

    // SAFETY: it is a C program's `main`, and is given one argument.
    let status = unsafe { program(1, [c"program".as_ptr(), ptr::null()].as_ptr()) };
    let log = trace.finish()?;
    // ANCHOR_END: trace

    let (regions, loss) = (regions(&log), log.trace().loss());
    if args.json {
        let regions = Value::from_iter(regions.iter().map(to_json));
        let (runtime, loss) = (runtime.to_string(), Value::from_iter(loss.counts()));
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

// ANCHOR: join
fn regions(log: &OpenAccLog) -> Vec<Region<'_>> {
    // 3. A region is an event of a directive's own, not one inside another.
    let outermost = log.events().iter().filter(|event| event.level() == 0);
    let mut regions = Vec::from_iter(outermost.map(|event| (Some(event), Vec::new())));
    regions.push((None, Vec::new()));

    // 4. Work may run long after its region, but the call that queued it was inside.
    let mut region_of = HashMap::new();
    for record in log.trace().records() {
        if let Record::ApiCall(call) = record
            && let Some(start) = call.start()
        {
            let has_call =
                |(event, _): &Region| event.is_some_and(|it| it.covers(call.thread_id(), start));
            let begun = regions
                .partition_point(|(event, _)| event.is_some_and(|it| it.start() <= Some(start)));
            region_of.insert(
                record.correlation_id(),
                regions[..begun].iter().rposition(has_call),
            );
        }
    }
    let mut work = Vec::from_iter(log.trace().records().filter(|it| describe(it).is_some()));
    work.sort_by_key(Record::start);
    for record in work {
        let at = region_of.get(&record.correlation_id()).copied().flatten();
        let at = at.unwrap_or(regions.len() - 1);
        regions[at].1.push(record);
    }
    regions.retain(|(event, work)| event.is_some() || !work.is_empty());
    regions
}
// ANCHOR_END: join

/// With no GPU that it can use, OpenACC runs on the host, and does not complain.
fn check_offloading(regions: &[Region]) -> Result<()> {
    let fell_back = |(event, work): &&Region| {
        event.is_some_and(|it| {
            it.is_on_host() || it.action() == OpenAccAction::COMPUTE && work.is_empty()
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

/// What a piece of GPU work is, and its kernel's name or its bytes.
fn describe(record: &Record) -> Option<(String, Option<String>, Option<u64>)> {
    Some(match record {
        Record::Kernel(kernel) => ("kernel".into(), Some(kernel.name().to_string()), None),
        Record::Memcpy(copy) => (copy.direction().to_string(), None, Some(copy.bytes())),
        Record::Memset(memset) => ("memset".into(), None, Some(memset.bytes())),
        _ => return None,
    })
}

fn print_table(regions: &[Region]) -> Result<()> {
    let micros = |time: Option<Duration>| {
        time.map_or("-".into(), |it| format!("{:.1}", it.as_secs_f64() * 1e6))
    };
    writeln!(
        stdout(),
        "{:>13} {:>12}  region, and its work",
        "on host (µs)",
        "on GPU (µs)"
    )?;
    for (event, work) in regions {
        let kind = event.map_or("outside any region".into(), |it| it.action().to_string());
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
            let (what, name, bytes) = describe(record).unwrap_or_default();
            let detail = name
                .or(bytes.map(|bytes| format!("{bytes} bytes")))
                .unwrap_or_default();
            writeln!(
                stdout(),
                "{:>26}    {what}: {detail}",
                micros(record.duration())
            )?;
        }
    }
    Ok(())
}

fn to_json((event, work): &Region) -> Value {
    let work = work.iter().map(|record| {
        let (what, name, bytes) = describe(record).unwrap_or_default();
        let time = record.duration().map(|time| time.as_nanos());
        json!({"kind": what, "name": name, "bytes": bytes, "gpu_ns": time})
    });
    json!({
        "kind": event.map(|event| event.action().to_string()),
        "line": event.and_then(Event::line),
        "host_ns": event.and_then(Event::duration).map(|time| time.as_nanos()),
        "work": Value::from_iter(work),
    })
}

/// The program's `main`. A build that lies beside this executable saves making one.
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
    // SAFETY: running this code is what the user asked for. It is never unloaded.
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
