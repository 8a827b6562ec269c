//! The second step of `pc_sampling_continuous`: maps its samples to source lines. This
//! needs no GPU, driver or CUPTI.
//!
//! ```text
//! cargo run --example pc_sampling_lines -- captures/pc_sampling_lines.json
//! ```

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use cupti_safe::capture;
use cupti_safe::cubin::Cubins;
use cupti_safe::pc_sampling::{FunctionSamples, Samples};
use serde_json::{Value, json};

/// Shows the hottest lines of each kernel in a file of pc_sampling_continuous.
#[derive(Parser)]
struct Args {
    /// The file of samples
    file: PathBuf,
    /// How many lines of each kernel to show
    #[arg(long, value_name = "COUNT", default_value_t = 2)]
    lines: usize,
    /// Print JSON, with every line
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();

    // ANCHOR: lines
    let capture = capture::load::<(Samples, Cubins)>(&args.file)?;
    eprintln!("Reading a capture of {}.", capture.provenance());
    let (samples, cubins) = capture.into_results();
    let functions = samples.by_line(&cubins);
    // ANCHOR_END: lines

    let (total, dropped, unattributed) =
        (samples.total(), samples.dropped(), samples.unattributed());
    if args.json {
        let kernels: Value = functions.iter().map(to_json).collect();
        let report = json!({"samples": total, "dropped": dropped, "unattributed": unattributed, "kernels": kernels});
        return Ok(writeln!(stdout(), "{report:#}")?);
    }
    writeln!(
        stdout(),
        "{total} samples ({dropped} dropped, {unattributed} at no known instruction)"
    )?;
    for function in &functions {
        print_function(function, total, args.lines)?;
    }
    Ok(())
}

fn print_function(function: &FunctionSamples, total: u64, count: usize) -> Result<()> {
    let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let (name, share) = (&function.function, percent(function.stalls.total(), total));
    let mut rows = vec![format!("{name}: {share:.0}% of the samples")];
    for (line, stalls) in function.lines.iter().take(count) {
        let share = percent(stalls.weight(), function.stalls.weight());
        let file = line.path().file_name().unwrap_or_default().display();
        let reasons = stalls.by_reason();
        let reason = reasons.first().map_or("", |(reason, _)| reason.meaning());
        rows.push(format!("{share:6.0}%  {file}:{}  {reason}", line.number()));
    }
    if function.lines.is_empty() {
        rows.push("  It has no lines. Build it with nvcc -lineinfo.".into());
    }
    for row in rows {
        writeln!(stdout(), "{}", row.replace(char::is_control, " "))?;
    }
    Ok(())
}

fn to_json(function: &FunctionSamples) -> Value {
    let lines = function.lines.iter().map(|(line, stalls)| {
        json!({"file": line.path().to_string_lossy(), "line": line.number(), "stalls": stalls})
    });
    let lines: Value = lines.collect();
    json!({"name": function.function, "samples": function.stalls.total(), "lines": lines})
}
