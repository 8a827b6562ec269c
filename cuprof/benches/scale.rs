//! How the time and the memory of `report` and `export` grow with a recording. Each runs once for
//! each size: criterion's least, ten times, would take minutes.
//!
//! ```text
//! cargo bench --package cuprof --bench scale
//! ```

mod long_run;

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Result, ensure};
use fixtures::Cuprof;

use long_run::LongRun;

const COMMANDS: [&str; 6] = [
    "report",
    "export --format perfetto",
    "export --format chrome",
    "export --format csv",
    "export --format parquet",
    "export --format html",
];

fn main() -> Result<()> {
    // `cargo test` leaves this flag out, and only wants to know that the benchmark runs.
    let is_timed = env::args().any(|argument| argument == "--bench");
    let least = if is_timed { 1_000_000 } else { 1000 };
    let (mut run, recordings) = (LongRun::new()?, [Cuprof::new()?, Cuprof::new()?]);
    let short = run.save(least, &recordings[0].file())?;
    let long = run.save(10 * short, &recordings[1].file())?;

    println!("| Command | {short} kernels | {long} kernels | Growth of the time |");
    println!("| --- | --- | --- | --- |");
    for command in COMMANDS {
        let (short, short_mib) = measure(&recordings[0], command)?;
        let (long, long_mib) = measure(&recordings[1], command)?;
        let growth = long / short;
        println!(
            "| `{command}` | {short:.1} s, {short_mib} MiB | {long:.1} s, {long_mib} MiB | {growth:.1}× |"
        );
    }
    Ok(())
}

/// Returns the command's seconds, and its peak memory in MiB. Its output goes nowhere, so no disk is timed.
fn measure(cuprof: &Cuprof, words: &str) -> Result<(f64, u64)> {
    let mut command = cuprof.command()?;
    command.args(words.split(' ')).arg(cuprof.file());
    command.args(words.starts_with("export").then_some("--output=-"));
    command.stdout(Stdio::null()).stderr(Stdio::piped());

    let (start, mut child, mut mib) = (Instant::now(), command.spawn()?, 0);
    while child.try_wait()?.is_none() {
        mib = peak_mib(child.id()).unwrap_or(mib);
        thread::sleep(Duration::from_millis(10));
    }
    let (seconds, output) = (start.elapsed().as_secs_f64(), child.wait_with_output()?);
    ensure!(output.status.success(), "{command:?} gave {output:?}");
    Ok((seconds, mib))
}

fn peak_mib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()?.div_ceil(1024))
}
