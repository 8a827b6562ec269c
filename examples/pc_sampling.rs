//! Which line makes this kernel slow, and why? Samples where its warps are, and
//! writes each line's share and its main reason for waiting beside the source.
//! It then does the same for the kernel with that line fixed.
//!
//! ```text
//! cargo run --example pc_sampling
//! cargo run --example pc_sampling -- --period-cycles 32 --serialized
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use cudarc::driver::{CudaContext, CudaModule, CudaSlice, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use cupti_safe::cubin::{Cubins, ModuleCapture};
use cupti_safe::pc_sampling::{Mode, PcSampler, Samples, Stalls};
use cupti_safe::{Device, Error, capture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/pc_sampling.ptx");
const SOURCE_NAME: &str = "pc_sampling.cu";
const SOURCE: &str = include_str!("../kernels/pc_sampling.cu");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=pc_sampling`";

/// Shows which source lines a kernel spends its time at, and why.
#[derive(Parser, Serialize)]
struct Args {
    /// How many steps each thread walks
    #[arg(long, default_value_t = 10_000)]
    steps: u32,
    /// The cycles between samples: a power of two, from 32 on
    #[arg(long, default_value_t = 2048)]
    period_cycles: u32,
    /// Run kernels one at a time
    #[arg(long)]
    serialized: bool,
    /// Use your own build of the two kernels, as PTX or as a cubin
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// One kernel's time and samples.
#[derive(Serialize, Deserialize)]
struct Run {
    kernel: String,
    milliseconds: f32,
    samples: Samples,
}

/// A run, with its samples added up by file and line.
struct Report {
    run: Run,
    files: BTreeMap<PathBuf, BTreeMap<u32, Stalls>>,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let (runs, cubins) = capture::run_or_replay_with(&args, || sample(&args))?;
    let mut reports = Vec::new();
    for run in runs {
        let files = by_line(&run.samples, &cubins)?;
        reports.push(Report { run, files });
    }

    if args.json {
        let kernels: Value = reports.iter().map(to_json).collect();
        writeln!(stdout(), "{:#}", json!({"kernels": kernels}))?;
    } else {
        reports.iter().try_for_each(print_report)?;
    }
    Ok(())
}

fn sample(args: &Args) -> Result<(Vec<Run>, Cubins)> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };

    // ANCHOR: sample
    // 1. The line table is in the machine code, so keep each module as the driver loads it.
    let modules = ModuleCapture::start()?;
    let program = Program::new(&context, args.module.as_deref())?;

    // 2. Start sampling.
    let mode = if args.serialized {
        Mode::Serialized
    } else {
        Mode::Continuous
    };
    let builder = PcSampler::builder(&context).mode(mode);
    let mut sampler = builder.period_cycles(args.period_cycles).start()?;

    // 3. Take the samples out after each kernel.
    let mut runs = Vec::new();
    for kernel in ["chase", "compute"] {
        sampler.resume()?;
        let milliseconds = program.run(kernel, args.steps)?;
        runs.push(Run {
            kernel: kernel.to_owned(),
            milliseconds,
            samples: sampler.pause()?,
        });
    }
    sampler.finish()?;
    let cubins = modules.finish()?;
    // ANCHOR_END: sample
    Ok((runs, cubins))
}

// ANCHOR: lines
/// 4. Adds up the samples, each of which is at an instruction, by file and line.
fn by_line(samples: &Samples, cubins: &Cubins) -> Result<BTreeMap<PathBuf, BTreeMap<u32, Stalls>>> {
    let mut files = BTreeMap::<_, BTreeMap<_, Stalls>>::new();
    let mut failure = None;
    for (address, stalls) in samples.instructions() {
        match cubins.source_line(address) {
            Ok(Some(line)) => {
                let lines = files.entry(line.path().to_owned()).or_default();
                *lines.entry(line.number()).or_default() += stalls;
            }
            // Libraries' kernels have no lines. That is an error only if no kernel has lines.
            other => failure = failure.or(other.err()),
        }
    }
    match failure {
        Some(error) if files.is_empty() => Err(error.into()),
        _ => Ok(files),
    }
}
// ANCHOR_END: lines

/// Returns a source file's lines. The example's own kernel is built in, so that it is found
/// wherever the example runs.
fn read_source(path: &Path) -> Vec<String> {
    let text = match fs::read(path) {
        Err(_) if path.ends_with(SOURCE_NAME) => Ok(SOURCE.into()),
        on_disk => on_disk,
    };
    let text = text.unwrap_or_else(|error| {
        eprintln!("Cannot read {path:?}, so only line numbers are shown: {error}");
        Vec::new()
    });
    let text = String::from_utf8_lossy(&text);
    text.lines()
        .map(|line| line.replace(char::is_control, " "))
        .collect()
}

fn print_report(report: &Report) -> Result<()> {
    let (kernel, time, samples) = (
        &report.run.kernel,
        report.run.milliseconds,
        &report.run.samples,
    );
    let (total, dropped) = (samples.total(), samples.dropped());
    let on_lines = report.files.values().flat_map(BTreeMap::values);
    let on_lines: u64 = on_lines.map(Stalls::total).sum();
    let elsewhere = total.saturating_sub(dropped + on_lines);
    writeln!(
        stdout(),
        "{kernel}: {time:.2} ms, {total} samples ({dropped} dropped, {elsewhere} on no line)"
    )?;
    for (path, lines) in &report.files {
        let source = read_source(path);
        writeln!(stdout(), "  share  a warp here mostly{:16}{path:?}", "")?;
        let (first, last) = (lines.keys().min(), lines.keys().max());
        for number in *first.unwrap_or(&1)..=*last.unwrap_or(&0) {
            let stalls = lines.get(&number).cloned().unwrap_or_default();
            let share = 100.0 * stalls.total() as f64 / on_lines as f64;
            // A few samples say nothing about the reason.
            let verdict = match stalls.by_reason().first() {
                Some((reason, _)) if share >= 1.0 => format!("{share:6.1}%  {}", reason.meaning()),
                Some(_) => format!("{share:6.1}%"),
                None => String::new(),
            };
            let text = source.get(number as usize - 1).map_or("", String::as_str);
            writeln!(
                stdout(),
                "{}",
                format!("{verdict:<42} {number:>3}  {text}").trim_end()
            )?;
        }
    }
    writeln!(stdout())?;
    Ok(())
}

fn to_json(report: &Report) -> Value {
    let mut lines = Vec::new();
    for (path, by_number) in &report.files {
        let source = read_source(path);
        lines.extend(by_number.iter().map(|(&number, stalls)| {
            let reasons = stalls.by_reason().into_iter();
            json!({
                "file": path.to_string_lossy(),
                "line": number,
                "source": source.get(number as usize - 1),
                "samples": stalls.total(),
                "stalls": reasons.map(|(reason, count)| (reason.name(), count)).collect::<Value>(),
            })
        }));
    }
    json!({
        "name": report.run.kernel,
        "events_ns": (f64::from(report.run.milliseconds) * 1e6) as u64,
        "samples": report.run.samples.total(),
        "dropped_samples": report.run.samples.dropped(),
        "lines": lines,
    })
}

/// The program under observation.
struct Program {
    module: Arc<CudaModule>,
    next: CudaSlice<u32>,
    ends: CudaSlice<u32>,
}

impl Program {
    const MASK: u32 = (1 << 24) - 1;
    const THREADS: u32 = 1 << 16;

    fn new(context: &Arc<CudaContext>, file: Option<&Path>) -> Result<Self> {
        let module = match file {
            None => context.load_module(PTX.into())?,
            Some(file) => {
                ensure!(
                    file.is_file() && file.to_str().is_some(),
                    "cannot open {file:?}"
                );
                let module = context.load_module(Ptx::from_file(file));
                module.with_context(|| format!("{file:?} is not PTX or a cubin for this GPU"))?
            }
        };
        let hop = |place: u32| place.wrapping_mul(1664525).wrapping_add(1013904223) & Self::MASK;
        let stream = context.default_stream();
        Ok(Self {
            module,
            next: stream.clone_htod(&(0..=Self::MASK).map(hop).collect::<Vec<_>>())?,
            ends: stream.alloc_zeros(Self::THREADS as usize)?,
        })
    }

    /// Runs a kernel, and returns the milliseconds that it took.
    fn run(&self, name: &str, steps: u32) -> Result<f32> {
        let kernel = self.module.load_function(name);
        let kernel = kernel.with_context(|| format!("the module has no kernel called {name}"))?;
        let stream = self.next.stream();
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&self.ends).arg(&self.next);
        launch.arg(&Self::MASK).arg(&steps);
        let start = stream.record_event(Some(CU_EVENT_DEFAULT))?;
        // SAFETY: the arguments match the kernel's, and the mask keeps the kernel inside the table.
        unsafe { launch.launch(LaunchConfig::for_num_elems(Self::THREADS)) }?;
        Ok(start.elapsed_ms(&stream.record_event(Some(CU_EVENT_DEFAULT))?)?)
    }
}
