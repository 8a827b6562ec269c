//! What an NVTX push and pop cost the program, under this cuprof and under another one.
//!
//! ```text
//! cargo bench --package cuprof --bench nvtx -- [OTHER_CUPROF]
//! ```
//!
//! Give the other cuprof's absolute path. The two take turns, and each figure is the median of all
//! bursts of all threads. A run fails unless its recording has every range.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fixtures::{Cuprof, Fake, stdout_of, wheel};

const THREAD_COUNTS: [u64; 2] = [1, 4];
/// The threads share this many ranges in each burst. With the program's pause between bursts, that
/// is a tenth of what the agent may queue.
const RANGES_PER_BURST: u64 = 10_000;

fn main() -> Result<()> {
    // `cargo test` leaves this flag out, and only wants to know that the benchmark runs.
    let is_timed = env::args().any(|argument| argument == "--bench");
    let (rounds, bursts) = if is_timed { (3, 15) } else { (1, 1) };
    let mut cuprofs = vec![PathBuf::from(env!("CARGO_BIN_EXE_cuprof"))];
    let mut arguments = env::args().skip(1);
    cuprofs.extend((arguments.find(|argument| !argument.starts_with('-'))).map(PathBuf::from));

    let folder = tempfile::tempdir()?;
    let program = folder.path().join("push_and_pop");
    let include = format!("-I{}/include", wheel("nvtx")?.display());
    let flags = [include, "-O2".into(), "-ldl".into(), "-pthread".into()];
    fixtures::compile(include_str!("push_and_pop.cpp"), &flags, &program)?;

    println!("| Threads | cuprof | A push and a pop | Against this cuprof |");
    println!("| --- | --- | --- | --- |");
    for threads in THREAD_COUNTS {
        let mut samples = vec![Vec::new(); cuprofs.len()];
        for _ in 0..rounds {
            for (cuprof, samples) in cuprofs.iter().zip(&mut samples) {
                samples.extend(measure(cuprof, &program, threads, bursts)?);
            }
        }
        let medians: Vec<f64> = samples.into_iter().map(median).collect();
        for (name, median) in ["this", "other"].iter().zip(&medians) {
            let ratio = median / medians[0];
            println!("| {threads} | {name} | {median:.0} ns | {ratio:.1}× |");
        }
    }
    Ok(())
}

/// Returns the nanoseconds that a push and a pop took, for each burst of each thread.
fn measure(cuprof: &Path, program: &Path, threads: u64, bursts: u64) -> Result<Vec<f64>> {
    let recording = Cuprof::new()?;
    let mut command = Command::new(cuprof);
    command.arg("--output").arg(recording.file());
    command.arg("--").arg(program);
    command.args([threads, bursts, RANGES_PER_BURST / threads].map(|number| number.to_string()));
    Fake::select_for_injection(&mut command)?;
    let output = stdout_of(&mut command)?;

    let report = recording.report(&[])?;
    let loss = &report.0["loss"];
    ensure!(loss["dropped_records"] == 0, "the loss is {loss}");
    let recorded = &report.row("ranges", "forward")?["count"];
    let expected = bursts * RANGES_PER_BURST;
    ensure!(
        *recorded == expected,
        "{} recorded {recorded} of {expected} ranges",
        cuprof.display()
    );
    Ok(output.lines().map(str::parse).collect::<Result<_, _>>()?)
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
