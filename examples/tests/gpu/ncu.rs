//! `--compare-ncu`: measures the same kernels here and with Nsight Compute.

use std::collections::HashMap;
use std::fmt::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use cupti_safe::range_profiler::RangeProfiler;
use fixtures::{Case, NotRun, stdout_of};

use crate::device::primary_context;

/// This flag makes this program launch the kernels, for ncu to measure.
pub const LAUNCH_FLAG: &str = "--launch-for-ncu";
const KERNELS: [&str; 2] = ["saxpy", "horner"];

/// Each metric, and by how many percent the two may differ.
const METRICS: [(&str, f64); 10] = [
    ("sm__ctas_launched.sum", 0.0),
    ("smsp__inst_executed.sum", 0.0),
    ("smsp__sass_thread_inst_executed_op_ffma_pred_on.sum", 0.0),
    ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", 0.0),
    ("dram__bytes_read.sum", 5.0),
    ("gpu__time_duration.sum", 5.0),
    ("lts__t_sector_hit_rate.pct", 5.0),
    ("sm__inst_executed.avg.per_cycle_active", 5.0),
    ("sm__warps_active.avg.pct_of_peak_sustained_active", 5.0),
    ("sm__throughput.avg.pct_of_peak_sustained_elapsed", 5.0),
];

pub fn cases() -> Vec<Case> {
    fixtures::cases!["ncu": ten_metrics_agree]
}

fn ten_metrics_agree() -> Result<()> {
    compare().map(drop)
}

/// Returns the table of both sets of values. If they disagree, the table is in the error.
pub fn compare() -> Result<String> {
    let (context, mut program) = (primary_context()?, Command::new(std::env::current_exe()?));
    let metrics = METRICS.map(|(name, _)| name);
    let theirs = ask(&metrics, KERNELS.len(), program.arg(LAUNCH_FLAG))?;
    let profiler = RangeProfiler::builder(&context).metrics(metrics).start()?;
    launch()?;
    let profile = profiler.finish()?;
    ensure!(profile.ranges().len() == KERNELS.len(), "{profile:?}");

    let (mut table, mut all_agree) = (String::new(), true);
    for (kernel, range) in KERNELS.iter().zip(profile.ranges()) {
        writeln!(
            table,
            "{kernel:<53} {:>14} {:>14} {:>7}",
            "cupti-safe", "ncu", "apart"
        )?;
        for (name, tolerance) in METRICS {
            let ours = range.readings().value(name)?;
            let theirs = theirs.get(&format!("{kernel} {name}")).context(name)?;
            let apart = 100.0 * (ours - theirs).abs() / theirs;
            all_agree &= apart <= tolerance;
            let decimals = if ours < 1000.0 { 2 } else { 0 };
            writeln!(
                table,
                "  {name:<51} {ours:>14.decimals$} {theirs:>14.decimals$} {apart:>6.1}%"
            )?;
        }
    }
    ensure!(
        all_agree,
        "{table}Counts have to be equal, and the others within 5%."
    );
    Ok(table)
}

/// Has ncu measure a program's first launches. Returns the value of each "KERNEL METRIC".
pub fn ask(metrics: &[&str], launches: usize, program: &Command) -> Result<HashMap<String, f64>> {
    if Command::new("ncu").arg("--version").output().is_err() {
        return Err(NotRun::because("needs Nsight Compute's ncu on the PATH"));
    }
    let mut ncu = Command::new("ncu");
    ncu.args([
        "--clock-control",
        "none",
        "--cache-control",
        "none",
        "--csv",
        "--print-units",
        "base",
    ]);
    ncu.args(["--metrics", &metrics.join(",")]);
    ncu.args(["--launch-count", &launches.to_string()]);
    let output = stdout_of(
        ncu.env("LC_ALL", "C")
            .arg(program.get_program())
            .args(program.get_args()),
    )?;

    // Every cell is quoted, and the other lines are ncu's messages.
    let lines = output.lines().filter(|line| line.starts_with('"'));
    let mut rows = lines.map(|line| line.trim_matches('"').split("\",\"").collect::<Vec<_>>());
    let header = rows.next().with_context(|| output.clone())?;
    let column = |name| header.iter().position(|cell| *cell == name).context(name);
    let (kernel, name, value) = (
        column("Kernel Name")?,
        column("Metric Name")?,
        column("Metric Value")?,
    );
    rows.map(|row| {
        Ok((
            format!("{} {}", row[kernel], row[name]),
            row[value].replace(',', "").parse()?,
        ))
    })
    .collect()
}

/// Launches the kernels of `autorange_profiling`.
pub fn launch() -> Result<()> {
    let context = primary_context()?;
    let ptx = include_str!("../../../kernels/autorange_profiling.ptx");
    let (module, stream) = (context.load_module(ptx.into())?, context.default_stream());
    let ones = vec![1.0f32; 1 << 26];
    let (x, y) = (stream.clone_htod(&ones)?, stream.clone_htod(&ones)?);
    for name in KERNELS {
        let kernel = module.load_function(name)?;
        let mut launch = stream.launch_builder(&kernel);
        let config = LaunchConfig {
            grid_dim: (ones.len() as u32 / 256, 1, 1),
            block_dim: (256, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the arguments match the kernel's, and each thread has an element.
        unsafe { launch.arg(&y).arg(&x).launch(config) }?;
    }
    Ok(stream.synchronize()?)
}
