//! Peak memory. The GPU's tests check that CUPTI behaves as the fake does here.

use anyhow::Result;
use fixtures::{Cuprof, stdout_of};
use serde_json::json;

use crate::{run, scripted};

#[test]
fn the_peak_is_what_the_program_held() -> Result<()> {
    for way in [
        "graph",
        "pool-trimmed",
        "pool-freed",
        "pool-destroyed",
        "pool-outlived",
        "mapped-twice",
    ] {
        let (_, report) = run(&[], &format!("init {}", format!("memory {way} ").repeat(3)))?;
        assert_eq!(
            report.column("memory", "peak_bytes"),
            json!([256 << 20]),
            "{way}"
        );
    }
    Ok(())
}

#[test]
fn what_may_have_been_freed_between_windows_does_not_add_up() -> Result<()> {
    let script = format!("init {}", "start memory kept launch 1 a 9 stop ".repeat(3));
    let (_, report) = run(&["--profiler-api"], &script)?;
    assert_eq!(report.column("memory", "peak_bytes"), json!([256 << 20]));
    Ok(())
}

#[test]
fn an_export_has_what_a_pool_gives_back_as_a_free() -> Result<()> {
    for (way, mib) in [
        ("pool-trimmed", &[256, 256][..]),
        ("pool-outlived", &[32, 160, 96]),
    ] {
        let (cuprof, script) = (Cuprof::new()?, format!("init memory {way} launch 1 a 9"));
        stdout_of(&mut scripted(&cuprof, &[], &script)?)?;
        let arguments = ["export", "test.cuprof", "--format=csv", "-o-"];
        let table = stdout_of(cuprof.command()?.args(arguments))?;
        let frees: Vec<_> = table.lines().filter(|row| row.contains("free")).collect();
        assert_eq!(frees.len(), mib.len(), "{table}");
        for (row, mib) in frees.iter().zip(mib) {
            fixtures::assert_contains(row, &format!(",{},", mib << 20));
        }
    }
    Ok(())
}

#[test]
fn work_that_has_no_records_is_named_even_if_it_began_before_the_window() -> Result<()> {
    let script = "init memory managed host-function start launch 1 a 9 stop";
    let (_, report) = run(&["--profiler-api"], script)?;
    assert_eq!(
        report.0["untraced_work"],
        json!(["host_functions", "page_migrations"])
    );
    Ok(())
}
