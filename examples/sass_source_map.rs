//! What did the compiler make of each line, and how often does that run? Shows a
//! kernel's source beside its machine code, with exact counts and divergence.
//! With `--cubin`, it maps a file, and needs no GPU.
//!
//! ```text
//! cargo run --example sass_source_map
//! cargo run --example sass_source_map -- --cubin kernels/sass_source_map.cubin
//! ```

use std::collections::{BTreeMap, HashMap};
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::{CudaContext, CudaFunction, LaunchConfig, PushKernelArg};
use cupti_safe::cubin::{Cubin, ModuleCapture};
use cupti_safe::sass_metrics::{SassCounts, SassProfiler};
use cupti_safe::{Device, Error, capture};
use serde::Serialize;
use serde_json::{Value, json};

const PTX: &str = include_str!("../kernels/sass_source_map.ptx");
const SOURCE_NAME: &str = "sass_source_map.cu";
const SOURCE: &str = include_str!("../kernels/sass_source_map.cu");
const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=sass_source_map`";

/// Shows source lines beside their machine code, and how often that ran.
#[derive(Parser, Serialize)]
struct Args {
    /// How many times the kernel goes round its loop
    #[arg(long, default_value_t = 100, conflicts_with = "cubin")]
    trips: u32,
    /// Map this file, without running it
    #[arg(long, value_name = "FILE")]
    cubin: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

/// A value for each instruction, by the name of its function and its offset there.
type ByPlace<T> = HashMap<(String, u64), T>;

/// How many warps ran an instruction, and in how many of their threads it did something.
struct Counts {
    warps: u64,
    threads: u64,
}

#[derive(Serialize)]
struct Instruction {
    offset: u64,
    sass: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    source: Option<String>,
    /// How many times a warp ran the instruction.
    executed: Option<u64>,
    /// For how many of a warp's 32 threads the instruction did something, on average.
    threads: Option<f64>,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();
    let (cubin, counts) = match &args.cubin {
        Some(path) => {
            let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
            (Cubin::new(bytes)?, ByPlace::new())
        }
        None => {
            let (cubin, counts) = capture::run_or_replay_with(&args, || count(args.trips))?;
            (cubin, by_place(&counts))
        }
    };
    let functions = map(&cubin, &counts)?;
    if args.json {
        let function = |(name, code)| json!({"name": name, "instructions": code});
        let functions: Value = functions.iter().map(function).collect();
        writeln!(stdout(), "{:#}", json!({"functions": functions}))?;
    } else {
        print_listing(&functions)?;
    }
    Ok(())
}

/// Runs the kernel, and returns its cubin and each instruction's counts.
fn count(trips: u32) -> Result<(Cubin, SassCounts)> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    // ANCHOR: count
    // 1. The driver makes the machine code from the PTX. Keep the module as it is loaded.
    let modules = ModuleCapture::start()?;
    let kernel = context.load_module(PTX.into())?.load_function("smooth")?;

    // 2. CUPTI patches the kernel to count for itself.
    let metrics = ["inst_executed", "thread_inst_executed_pred_on"];
    let profiler = SassProfiler::builder(&context).metrics(metrics).start()?;
    launch(&context, &kernel, trips)?;
    let (counts, cubins) = (profiler.finish()?, modules.finish()?);

    // 3. An address names its cubin by a checksum.
    let (first, _) = counts.instructions().next().context("nothing ran")?;
    let cubin = cubins.get(first)?.clone();
    // ANCHOR_END: count
    Ok((cubin, counts))
}

/// Each instruction has its counts in the order in which the metrics were asked for.
fn by_place(counts: &SassCounts) -> ByPlace<Counts> {
    let by_place = counts.instructions().map(|(address, counts)| {
        let place = (address.function().to_owned(), address.offset());
        let (warps, threads) = (counts[0], counts[1]);
        (place, Counts { warps, threads })
    });
    by_place.collect()
}

fn map(cubin: &Cubin, counts: &ByPlace<Counts>) -> Result<BTreeMap<String, Vec<Instruction>>> {
    let mut sass = disassemble(cubin).unwrap_or_else(|error| {
        eprintln!("Showing offsets without instructions: {error:#}");
        ByPlace::new()
    });
    let (mut functions, mut files) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
    // ANCHOR: map
    // 4. The cubin's line table leads from each instruction to its line.
    for function in cubin.functions() {
        for offset in function.offsets() {
            let line = cubin.source_line(function.name(), offset)?;
            let mut source = None;
            if let Some(line) = &line {
                let file = files.entry(line.path().to_owned());
                let lines = file.or_insert_with(|| read_source(line.path()));
                source = lines.get(line.number() as usize - 1).cloned();
            }
            let place = (function.name().to_owned(), offset);
            let counts = counts.get(&place);
            let ran = counts.filter(|counts| counts.warps > 0);
            let instruction = Instruction {
                offset,
                sass: sass.remove(&place),
                file: line
                    .as_ref()
                    .map(|line| line.path().to_string_lossy().into()),
                line: line.map(|line| line.number()),
                source,
                executed: counts.map(|counts| counts.warps),
                threads: ran.map(|counts| counts.threads as f64 / counts.warps as f64),
            };
            let name = function.name().to_owned();
            functions.entry(name).or_default().push(instruction);
        }
    }
    // ANCHOR_END: map
    ensure!(!functions.is_empty(), "the cubin has no functions");
    Ok(functions)
}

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
    String::from_utf8_lossy(&text)
        .lines()
        .map(str::to_owned)
        .collect()
}

/// Runs nvdisasm, since CUPTI has no disassembler. The CUDA toolkit has nvdisasm, and so has
/// the nvidia-cuda-nvdisasm wheel.
fn disassemble(cubin: &Cubin) -> Result<ByPlace<String>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, cubin.bytes())?;
    let toolkit = env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into());
    let run = |program: &Path| Command::new(program).arg("-c").arg(file.path()).output();
    let output =
        run("nvdisasm".as_ref()).or_else(|_| run(&Path::new(&toolkit).join("bin/nvdisasm")));
    let output = output.context("nvdisasm is not on the PATH or in the CUDA toolkit")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "nvdisasm says {complaint:?}");

    // A function's code follows `.text.NAME:`, in lines such as `/*0010*/  EXIT ;`.
    let (mut sass, mut function) = (ByPlace::new(), String::new());
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if let Some(name) = line.strip_prefix(".text.") {
            function = name.trim_end_matches(':').to_owned();
        } else if let Some((offset, text)) = line.trim().trim_start_matches("/*").split_once("*/")
            && let Ok(offset) = u64::from_str_radix(offset, 16)
        {
            sass.insert(
                (function.clone(), offset),
                text.trim_matches([' ', ';']).into(),
            );
        }
    }
    Ok(sass)
}

fn print_listing(functions: &BTreeMap<String, Vec<Instruction>>) -> Result<()> {
    // Names and text come from files, and must not steer the terminal.
    let print = |line: String| {
        writeln!(
            stdout(),
            "{}",
            line.replace(char::is_control, " ").trim_end()
        )
    };
    for (name, instructions) in functions {
        print(format!("{name}:"))?;
        print("    executed  threads  offset".into())?;
        let is_padding = |instruction: &&Instruction| instruction.sass.as_deref() == Some("NOP");
        let padding = instructions.iter().rev().take_while(is_padding).count();
        let mut code: Vec<_> = instructions[..instructions.len() - padding]
            .iter()
            .collect();
        // The compiler interleaves lines.
        code.sort_by_key(|instruction| (&instruction.file, instruction.line));
        for run in code.chunk_by(|a, b| (&a.file, a.line) == (&b.file, b.line)) {
            let (file, source) = (run[0].file.as_deref(), run[0].source.as_deref());
            let file = file.and_then(|file| file.rsplit('/').next()).unwrap_or("?");
            let line = run[0].line.map_or("?".into(), |line| line.to_string());
            print(format!("{file}:{line}  {}", source.unwrap_or("").trim()))?;
            for instruction in run {
                let executed = instruction
                    .executed
                    .map_or("-".into(), |count| count.to_string());
                let threads = instruction
                    .threads
                    .map_or("-".into(), |count| format!("{count:.1}"));
                let (offset, sass) = (
                    instruction.offset,
                    instruction.sass.as_deref().unwrap_or(""),
                );
                print(format!(
                    "{executed:>12} {threads:>8}  {offset:#06x}  {sass}"
                ))?;
            }
        }
    }
    Ok(())
}

/// Runs the program under observation: 4 blocks of 64 threads, and so 8 warps.
fn launch(context: &Arc<CudaContext>, kernel: &CudaFunction, trips: u32) -> Result<()> {
    let stream = context.default_stream();
    let (values, squares) = (
        stream.alloc_zeros::<f32>(256)?,
        stream.alloc_zeros::<f32>(128)?,
    );
    let config = LaunchConfig {
        grid_dim: (4, 1, 1),
        block_dim: (64, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(kernel);
    // SAFETY: the arguments match the kernel's, which stays inside both buffers.
    unsafe { launch.arg(&values).arg(&squares).arg(&trips).launch(config) }?;
    Ok(stream.synchronize()?)
}
