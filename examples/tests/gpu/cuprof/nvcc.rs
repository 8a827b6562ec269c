//! A CUDA C++ program with the static runtime.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::Result;
use cupti_safe::{Library, Version};
use fixtures::{Case, Cuprof, NotRun, assert_contains, build_once, send_signal, stdout_of};
use serde_json::json;

use super::json::number;
use crate::device::gpu;
use crate::tolerance::assert_near;

const SOURCE: &str = include_str!("../../../../cuprof/tests/programs/known.cu");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof":
        the_report_has_what_the_program_did,
        #[shared, slow] the_choice_of_calls_changes_only_the_calls,
        each_fault_is_found_in_its_range_and_nowhere_else,
        #[shared] occupancy_is_the_drivers,
        millions_of_a_graphs_kernels_are_tied_to_their_launches,
        whole_graphs_have_a_time_and_no_kernels,
        #[shared] each_of_a_family_is_recorded_however_it_ends,
        #[shared] a_killed_program_loses_at_most_a_second,
        #[shared] a_kernel_that_outlasts_a_failed_exec_has_its_time,
        a_stuck_program_loses_at_most_a_buffer,
        a_process_that_injection_missed_is_named,
        the_doctor_finds_that_recording_works,
        #[shared] native_stacks_keep_the_ids_or_the_cause_is_named,
    ]
}

pub fn program() -> Result<PathBuf> {
    compile(SOURCE, &[])
}

/// Compiles a program once for all tests, and keeps it beside the test.
pub fn compile(source: &str, flags: &[&str]) -> Result<PathBuf> {
    let capability = gpu()?.compute_capability();
    let architecture = format!("-arch=sm_{}{}", capability.major(), capability.minor());
    let (inputs, mut hasher) = ((source, flags, &architecture), DefaultHasher::new());
    inputs.hash(&mut hasher);
    let path = env::current_exe()?.with_file_name(format!("known-{:x}", hasher.finish()));
    build_once(&path, inputs, |output| {
        if Command::new("nvcc").arg("--version").output().is_err() {
            return Err(NotRun::because("needs nvcc"));
        }
        let source_path = path.with_extension("cu");
        fs::write(&source_path, source)?;
        let mut nvcc = Command::new("nvcc");
        nvcc.args([&architecture, "-std=c++17", "-cudart=static", "-ldl", "-o"]);
        stdout_of(nvcc.arg(output).arg(source_path).args(flags)).map(drop)
    })?;
    Ok(path)
}

/// Records the program. Returns the recording, and what the program printed.
pub fn record(flags: &[&str], arguments: &[&str]) -> Result<(Cuprof, String)> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let stdout = stdout_of(cuprof.record(flags)?.arg(program).args(arguments))?;
    Ok((cuprof, stdout))
}

fn a_kernel_that_outlasts_a_failed_exec_has_its_time() -> Result<()> {
    let script = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o700))
        .tempfile()?
        .into_temp_path();
    fs::write(&script, "#!/no/such/python\n")?;
    let report = record(&[], &["failed-exec", &script.to_string_lossy()])?
        .0
        .report(&[])?;
    report.assert_whole();
    assert_near(
        number(&report.row("kernels", "spin")?["total_ns"])?,
        1e9,
        5.0,
    );
    Ok(())
}

/// The program names its thread and starts a range before its first CUDA call.
fn the_report_has_what_the_program_did() -> Result<()> {
    let (cuprof, _) = record(&[], &["tour"])?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("gpus", "name"), json!([gpu()?.name()]));
    assert_eq!(report.column("kernels", "name"), json!(["spin", "tick"]));
    assert_eq!(report.column("kernels", "count"), json!([51, 51]));
    assert_near(
        number(&report.row("kernels", "spin")?["median_ns"])?,
        200e3,
        3.0,
    );

    for (kind, mib, pageable) in [
        ("host_to_device", 32, true),
        ("device_to_host", 16, false),
        ("memset", 64, false),
    ] {
        let row = report.row("copies", kind)?;
        assert_eq!(
            json!([row["count"], row["bytes"], row["pageable"]]),
            json!([1, mib << 20, pageable])
        );
    }
    assert_eq!(
        report.row("memory", "device")?["peak_bytes"],
        64 << 20,
        "{report}"
    );
    assert_eq!(
        report.row("memory", "pinned")?["peak_bytes"],
        16 << 20,
        "{report}"
    );
    assert_eq!(
        report.row("calls", "cudaLaunchKernel")?["count"],
        102,
        "{report}"
    );

    assert_eq!(
        report.column("ranges", "name"),
        json!(["tour", "step", "read a file"])
    );
    assert_eq!(report.column("ranges", "count"), json!([1, 50, 1]));
    assert_eq!(report.column("ranges", "kernels"), json!([102, 100, 0]));
    assert_near(
        number(&report.row("ranges", "step")?["gpu_ns"])?,
        50.0 * 202e3,
        3.0,
    );
    assert_eq!(report.0["gaps"][0]["range"], "read a file", "{report}");
    assert!(number(&report.0["gaps"][0]["duration_ns"])? >= 300e6);

    let steps = cuprof.report(&["--range", "step"])?;
    assert_eq!(steps.column("kernels", "count"), json!([50, 50]));
    assert!(steps.rows("copies").is_empty(), "{steps}");
    Ok(())
}

fn native_stacks_keep_the_ids_or_the_cause_is_named() -> Result<()> {
    let report = record(&["--stacks", "native"], &["tour"])?.0.report(&[])?;
    let is_for_cuda_11 = stdout_of(Command::new("nvcc").arg("--version"))?.contains("release 11.");
    if Library::load()?.version().major() < 12 && !is_for_cuda_11 {
        report.assert_incomplete("built with CUDA 12 or later");
    } else {
        report.assert_whole();
        assert_eq!(report.column("ranges", "kernels"), json!([102, 100, 0]));
    }
    Ok(())
}

fn the_choice_of_calls_changes_only_the_calls() -> Result<()> {
    let slowly = |flags| record(flags, &["slowly", "5"])?.0.report(&[]);
    let (none, all) = (slowly(&["--api", "none"])?, slowly(&["--api", "all"])?);
    for report in [&none, &all] {
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([5]));
    }
    assert!(none.rows("calls").is_empty(), "{none}");
    assert_eq!(all.row("calls", "cudaGetLastError")?["count"], 5);
    Ok(())
}

fn each_fault_is_found_in_its_range_and_nowhere_else() -> Result<()> {
    let (cuprof, _) = record(&[], &["faults"])?;
    let healthy = cuprof.report(&["--range", "healthy"])?;
    assert!(healthy.rows("findings").is_empty(), "{healthy}");
    for fault in [
        "launch_bound",
        "waits_in_a_loop",
        "small_grid",
        "pageable_copies",
    ] {
        let report = cuprof.report(&["--range", fault])?;
        assert_eq!(
            report.column("findings", "kind"),
            json!([fault]),
            "{report}"
        );
    }
    Ok(())
}

fn occupancy_is_the_drivers() -> Result<()> {
    let (cuprof, stdout) = record(&[], &["occupancy"])?;
    let report = cuprof.report(&[])?;
    assert_eq!(stdout.lines().count(), 13);
    for line in stdout.lines() {
        let (name, blocks) = line.split_once('=').unwrap();
        let row = report.row("kernels", name)?;
        assert_eq!(
            row["occupancy"]["blocks_per_sm"],
            blocks.parse::<u32>()?,
            "{row}"
        );
    }
    let limits = report.column("kernels", "occupancy").to_string();
    for limit in ["null", "registers", "shared_memory", "block_size"] {
        assert_contains(&limits, limit);
    }
    Ok(())
}

fn millions_of_a_graphs_kernels_are_tied_to_their_launches() -> Result<()> {
    let report = record(&[], &["graph", "500", "4000"])?.0.report(&[])?;
    assert_eq!(report.0["complete"], true, "{report}");
    assert_eq!(report.column("graphs", "launches"), json!([4000]));
    for table in ["graphs", "ranges", "gpus"] {
        assert_eq!(
            report.column(table, "kernels"),
            json!([2_000_000]),
            "{report}"
        );
    }
    // CUPTI may leave some kernels without times. Those are shown, and spoil no statistic.
    let tick = report.row("kernels", "tick")?;
    assert_eq!(tick["untimed"], report.0["loss"]["untimed_records"]);
    assert_eq!(tick["untimed"] == 0, report.rows("warnings").is_empty());
    let mean = number(&tick["total_ns"])? / (2e6 - number(&tick["untimed"])?);
    assert_near(mean, number(&tick["median_ns"])?, 30.0);
    Ok(())
}

fn whole_graphs_have_a_time_and_no_kernels() -> Result<()> {
    let (cuprof, _) = record(&["--graphs", "whole"], &["arithmetic"])?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("graphs", "launches"), json!([3]), "{report}");
    assert_eq!(report.column("graphs", "kernels"), json!([null]));
    assert_eq!(
        report.column("kernels", "count"),
        json!([10, 5]),
        "{report}"
    );
    let time = &report.0["graphs"][0]["gpu_ns"];
    assert_eq!(&report.row("ranges", "replay")?["gpu_ns"], time);
    // That is the time of six empty kernels.
    assert!((3e3..3e5).contains(&number(time)?), "{report}");
    Ok(())
}

fn each_of_a_family_is_recorded_however_it_ends() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let program = program()?;
    stdout_of(cuprof.record(&[])?.arg(program).arg("family"))?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.column("gpus", "kernels"), json!([1, 2, 3, 8]));
    assert_eq!(report.rows("processes").len(), 4);
    // The parent's range is open as each child is forked.
    assert_eq!(report.column("ranges", "count"), json!([4]), "{report}");
    assert_eq!(report.column("ranges", "kernels"), json!([14]), "{report}");
    Ok(())
}

fn a_killed_program_loses_at_most_a_second() -> Result<()> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let mut command = cuprof.record(&[])?;
    command
        .args(["bash", "-c", "echo $$; exec \"$0\" slowly 100000"])
        .arg(program);
    let mut running = command.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
    let pid = lines.next().unwrap()?;
    lines.nth(129).unwrap()?;
    send_signal("KILL", pid)?;
    let launched = 130 + lines.count();
    assert_eq!(running.wait()?.signal(), Some(9));

    let report = cuprof.report(&[])?;
    report.assert_incomplete("SIGKILL");
    let recorded = number(&report.row("kernels", "tick")?["count"])? as usize;
    assert!(
        (launched - 100..=launched + 1).contains(&recorded),
        "{recorded} of {launched}"
    );
    Ok(())
}

fn a_stuck_program_loses_at_most_a_buffer() -> Result<()> {
    let ended_by = |signal: i32| {
        let cuprof = Cuprof::new()?;
        let (program, mut command) = (program()?, cuprof.record(&[])?);
        let output = command
            .arg(program)
            .args(["stuck", &signal.to_string()])
            .output()?;
        assert_eq!(output.status.signal(), Some(signal));
        cuprof.report(&[])
    };
    let killed = ended_by(9)?;
    assert!(
        number(&killed.0["gpus"][0]["kernels"])? >= 1900.0,
        "{killed}"
    );
    if Library::load()?.version() >= Version::new(13, 0) {
        let terminated = ended_by(15)?;
        assert_eq!(terminated.column("gpus", "kernels"), json!([3001]));
        assert_eq!(
            terminated.row("kernels", "spin")?["untimed"],
            1,
            "{terminated}"
        );
    }
    Ok(())
}

fn a_process_that_injection_missed_is_named() -> Result<()> {
    let (program, cuprof) = (program()?, Cuprof::new()?);
    let mut command = cuprof.record(&[])?;
    command
        .args(["env", "--unset=CUDA_INJECTION64_PATH"])
        .arg(program);
    let output = command.args(["slowly", "60"]).output()?;
    assert_eq!(output.stdout.lines().count(), 60);
    assert_contains(&String::from_utf8(output.stderr)?, "injection failed");
    cuprof.report(&[])?.assert_incomplete("injection failed");
    Ok(())
}

fn the_doctor_finds_that_recording_works() -> Result<()> {
    let name = gpu()?.name().to_owned();
    let output = stdout_of(Cuprof::new()?.command()?.arg("doctor"))?;
    assert_contains(&output, &name);
    assert_contains(&output, "record     yes");
    Ok(())
}
