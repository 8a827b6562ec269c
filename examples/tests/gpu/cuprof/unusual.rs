//! Work that is launched from the device, from a stream, or as the program ends.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::Result;
use cupti_safe::{Library, Version};
use fixtures::{Case, Cuprof, assert_contains, send_signal, stdout_of};
use serde_json::json;

use super::json::number;
use super::nvcc::compile;

const SOURCE: &str = include_str!("../../../../cuprof/tests/programs/unusual.cu");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof":
        #[shared, slow] work_that_has_no_records_is_named,
        exit_handlers_and_destructors_are_recorded,
        #[shared, slow] ctrl_c_loses_no_launch,
        #[shared] a_streams_name_is_kept,
    ]
}

fn program(variant: &str) -> Result<PathBuf> {
    compile(SOURCE, &["-rdc=true", &format!("-D{variant}")])
}

fn record(flags: &[&str], variant: &str, mode: &str) -> Result<Cuprof> {
    let (program, cuprof) = (program(variant)?, Cuprof::new()?);
    stdout_of(cuprof.record(flags)?.arg(program).arg(mode))?;
    Ok(cuprof)
}

fn work_that_has_no_records_is_named() -> Result<()> {
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    for (variant, mode, work) in [
        ("PLAIN", "launcher", json!([])),
        ("CHILDREN", "launcher", json!(["child_kernels"])),
        (
            "GRAPHS",
            "graph-from-device",
            json!(["device_graph_launches"]),
        ),
        ("PLAIN", "host-function", json!(["host_functions"])),
        ("PLAIN", "host-node", json!(["host_functions"])),
    ] {
        let report = record(&[], variant, mode)?.report(&[])?;
        // CUPTI 11.8 cannot tell a node's type.
        if mode == "host-node" && Library::load()?.version().major() < 12 {
            continue;
        }
        found.push((mode, report.0["untraced_work"].clone()));
        expected.push((mode, work));
    }
    assert_eq!(found, expected);
    Ok(())
}

fn exit_handlers_and_destructors_are_recorded() -> Result<()> {
    let mut runs = vec![&[][..]];
    if Library::load()?.version() >= Version::OLDEST_WITH_COUNTERS {
        runs.push(&["--metrics", "sm__cycles_elapsed.avg"]);
    }
    for flags in runs {
        let report = record(flags, "PLAIN", "at-exit")?.report(&[])?;
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([111]), "{flags:?}");
    }
    Ok(())
}

/// The signal mostly finds the program inside a launch.
fn ctrl_c_loses_no_launch() -> Result<()> {
    let program = program("PLAIN")?;
    for _ in 0..8 {
        let cuprof = Cuprof::new()?;
        let mut command = cuprof.record(&[])?;
        command.arg(&program).arg("for-ever").process_group(0);
        let mut running = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
        lines.nth(19).unwrap()?;
        send_signal("INT", format!("-{}", running.id()))?;
        lines.count();
        assert_eq!(running.wait()?.signal(), Some(2));

        let report = cuprof.report(&[])?;
        assert_eq!(
            report.0["loss"]["dropped_records"], 0,
            "{}",
            report.0["warnings"]
        );
        let recorded = number(&report.row("kernels", "tick")?["count"])?;
        assert!(recorded >= 20_000.0, "{recorded}");
    }
    Ok(())
}

fn a_streams_name_is_kept() -> Result<()> {
    let cuprof = record(&[], "PLAIN", "host-function")?;
    let arguments = ["export", "test.cuprof", "--format=csv", "-o-"];
    assert_contains(
        &stdout_of(cuprof.command()?.args(arguments))?,
        "the only stream",
    );
    Ok(())
}
