//! The time from a program's end to its summary, beside `cuprof report` of the same file. The program
//! launches under the fake CUPTI, at about the pace of a real one. Its bursts are a loop's steps, so the
//! summary adds up their steady state too.
//!
//! ```text
//! cargo bench --package cuprof --bench summary
//! ```

use std::env;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fixtures::{Cuprof, Fake, scripted_program};

const LAUNCHES_PER_BURST: usize = 10_000;

fn main() -> Result<()> {
    // `cargo test` leaves this flag out, and only wants to know that the benchmark runs.
    let is_timed = env::args().any(|argument| argument == "--bench");
    let bursts = if is_timed { 2000 } else { 8 };
    let cuprof = Cuprof::new()?;

    let burst = format!(
        "push step launch 1 first 100 launch {} kernel 100 pop sleep 10 ",
        LAUNCHES_PER_BURST - 1
    );
    let script = format!("init {} say ended", burst.repeat(bursts));
    let mut command = cuprof.record(&[])?;
    Fake::select_for_injection(&mut command)?;
    command
        .arg(scripted_program())
        .args(script.split_whitespace());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let stdout = child.stdout.take().context("stdout is piped")?;
    BufReader::new(stdout).read_line(&mut String::new())?;
    let ended = Instant::now();
    let summary = String::from_utf8(child.wait_with_output()?.stderr)?;
    let summary_seconds = ended.elapsed().as_secs_f64();

    let start = Instant::now();
    let report = cuprof.report(&[])?;
    let report_seconds = start.elapsed().as_secs_f64();
    let launches = bursts * LAUNCHES_PER_BURST;
    ensure!(
        summary.contains("Nothing was lost") && summary.contains("A step takes"),
        "{summary}"
    );
    ensure!(report.rows("gpus")[0]["kernels"] == launches, "{report}");
    println!(
        "After {launches} launches, the summary took {summary_seconds:.2} s, and a report {report_seconds:.2} s."
    );
    Ok(())
}
