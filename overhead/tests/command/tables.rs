//! `--table`, on made-up results whose answers are known.

use std::fs;

use anyhow::Result;
use fixtures::{assert_contains, error_of, stdout_of, workspace};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{overhead, row};

fn round(id: u64, workload: &str, runs: Value) -> Value {
    let setup = json!({
        "gpu": "GPU", "cupti": "13.0", "driver": "13.0", "cpu": "CPU", "cores": "0",
        "peers": [], "shorten": 1, "build": "1",
    });
    json!({ "id": id, "setup": setup, "workload": workload, "runs": runs, "failed": [] })
}

fn run(milliseconds: f64, seconds_after: f64) -> Value {
    json!({ "seconds_each": milliseconds / 1000.0, "seconds_after": seconds_after })
}

fn memory(program_mib: u64, recorder_mib: u64) -> Value {
    json!({ "program_kib": program_mib << 10, "recorder_kib": recorder_mib << 10 })
}

/// The machine gets slower by a millisecond in each round.
fn three_rounds() -> Vec<Value> {
    let round = |(id, noise): (u64, f64)| {
        let untraced = 10.0 + id as f64;
        let mut runs = json!({
            "untraced": run(untraced, 1.0),
            "count-only": run(untraced + 1.0, 1.0),
            "cuprof-no-stacks": run(untraced + 2.0, 1.0),
            "cuprof": run(untraced + 2.0, 1.25),
            "nsys": run(untraced + 4.0, 3.0),
            "torch-profiler": run(untraced + 3.0 + noise, 3.5),
        });
        runs["count-only"]["memory"] = json!({ "program_kib": 100 << 10 });
        runs["cuprof"]["memory"] = memory(110, 20);
        runs["cuprof"]["kernels"] = json!(1000);
        runs["cuprof"]["trace_bytes"] = json!(9000);
        runs["cuprof"]["lost"] = json!(0);
        round(id, "launch-bound", runs)
    };
    (0..).zip([-0.3, 0.0, 0.3]).map(round).collect()
}

fn tables_of(files: &[&[Value]]) -> Result<String> {
    let folder = tempdir()?;
    let mut command = overhead(&folder, "--table");
    for (number, rounds) in files.iter().enumerate() {
        let lines: Vec<_> = rounds.iter().map(Value::to_string).collect();
        fs::write(folder.path().join(number.to_string()), lines.join("\n"))?;
        command.arg(number.to_string());
    }
    stdout_of(&mut command)
}

#[test]
fn each_target_gets_its_figure_and_its_verdict() -> Result<()> {
    let tables = tables_of(&[&three_rounds()])?;
    for (target, figure, verdict) in [
        ("time, cuprof-no-stacks / count-only", "1.083", "missed"),
        ("added time, cuprof / nsys", "0.50", "met"),
        // 2 over 3 ± 0.745.
        (
            "added time, cuprof / torch-profiler",
            "0.67 (0.53 to 0.89)",
            "met",
        ),
        ("added time, cuprof / proton", "-", "not measured"),
        (
            "added wait at the end, cuprof / torch-profiler",
            "0.10",
            "met",
        ),
        ("bytes a kernel, cuprof", "9.0", "met"),
        ("MiB, cuprof - count-only", "30.0", "met"),
        ("lost by cuprof, in its worst run", "0", "met"),
    ] {
        let row = row(&tables, &["launch-bound", target]);
        assert!(row[1].starts_with(figure), "{target}: {row:?}");
        assert_eq!(row[2], verdict, "{target}");
    }
    Ok(())
}

#[test]
fn a_loss_in_one_round_misses_its_target_and_voids_the_others() -> Result<()> {
    // cuprof knows of it, or the count-only client saw more.
    for (tool, field, value) in [("cuprof", "lost", 7), ("count-only", "kernels", 1007)] {
        let mut rounds = three_rounds();
        rounds[1]["runs"][tool][field] = json!(value);
        let tables = tables_of(&[&rounds])?;
        let target = |name| row(&tables, &["launch-bound", name])[1..].join(": ");
        assert_eq!(target("lost by cuprof, in its worst run"), "7: missed");
        assert_eq!(
            target("added time, cuprof / nsys"),
            "0.50: records were lost"
        );
    }
    Ok(())
}

#[test]
fn an_estimate_is_judged_by_its_worst_run_on_either_side() -> Result<()> {
    let round = |(id, (kernels, kernel_ns)): (u64, (u64, u64))| {
        let mut runs = json!({ "cuprof": run(1.0, 0.0), "cuprof-duty": run(1.0, 0.0) });
        for (tool, totals) in [
            ("cuprof", [100, 1000]),
            ("cuprof-duty", [kernels, kernel_ns]),
        ] {
            [runs[tool]["kernels"], runs[tool]["kernel_ns"]] = totals.map(Value::from);
        }
        round(id, "long-training", runs)
    };
    let rounds: Vec<_> = (0..).zip([(103, 1120), (95, 990)]).map(round).collect();
    let tables = tables_of(&[&rounds])?;
    let target = |what| {
        let name = format!("% off in {what}, cuprof-duty's worst run");
        row(&tables, &["long-training", &name])[1..].join(": ")
    };
    assert_eq!(target("kernels"), "5.0: met");
    assert_eq!(target("their time"), "12.0: missed");
    Ok(())
}

#[test]
fn growth_is_judged_for_the_program_and_the_recorder() -> Result<()> {
    let mut runs = json!({ "cuprof": run(1.0, 0.0) });
    runs["cuprof"]["memory_by_turn"] = json!([memory(100, 20), memory(100, 30), memory(101, 36)]);
    let tables = tables_of(&[&[round(1, "long-training", runs)]])?;
    let target = |whose| {
        let name = format!("MiB of growth in the {whose}, cuprof's worst run");
        row(&tables, &["long-training", &name])[1..].join(": ")
    };
    assert_eq!(target("program"), "1.0: met");
    assert_eq!(target("recorder"), "16.0: missed");
    Ok(())
}

#[test]
fn a_target_inside_its_interval_is_a_tie() -> Result<()> {
    let round = |(id, beside): (u64, f64)| {
        let mut runs = json!({ "untraced": run(1.0, 0.0), "top": run(beside, 0.0) });
        runs["top"]["top_cpu_share"] = json!(0.015);
        round(id, "launches", runs)
    };
    let rounds: Vec<_> = (0..).zip([0.99, 1.0, 1.01]).map(round).collect();
    let tables = tables_of(&[&rounds])?;
    let target = |name| row(&tables, &["launches", name])[1..].join(": ");
    assert_eq!(
        target("time, top / untraced"),
        "1.000 (0.975 to 1.025): tie"
    );
    assert!(target("% of a core, top").starts_with("1.5"));
    Ok(())
}

#[test]
fn the_books_tables_are_those_of_its_results() -> Result<()> {
    let output = workspace().join("book/src/output");
    let mut command = overhead(&tempdir()?, "--table overhead.jsonl");
    let tables = stdout_of(command.current_dir(&output))?;
    assert_eq!(fs::read_to_string(output.join("overhead.md"))?, tables);
    Ok(())
}

#[test]
fn one_round_decides_nothing_that_has_noise() -> Result<()> {
    let tables = tables_of(&[&three_rounds()[..1]])?;
    let target = row(&tables, &["launch-bound", "added time, cuprof / nsys"]);
    assert_eq!(target, ["1", "0.50", "needs more rounds"]);
    Ok(())
}

#[test]
fn a_round_in_two_files_counts_once() -> Result<()> {
    let rounds = three_rounds();
    let overlapping = tables_of(&[&rounds[..2], &rounds[1..]])?;
    assert_eq!(overlapping, tables_of(&[&rounds])?);
    Ok(())
}

#[test]
fn only_runs_of_one_round_are_compared() -> Result<()> {
    let tables = tables_of(&[&[
        round(1, "graph", json!({ "untraced": run(1.0, 0.0) })),
        round(2, "graph", json!({ "cuprof": run(2.0, 0.0) })),
    ]])?;
    assert_eq!(row(&tables, &["cuprof"])[..3], ["1", "2000.000", "-"]);
    Ok(())
}

#[test]
fn a_files_text_stays_text() -> Result<()> {
    let mut rounds = three_rounds();
    rounds[0]["setup"]["gpu"] = json!("<b>\n\n# \x1b[2J");
    assert_contains(&tables_of(&[&rounds])?, r"    <b>\n\n# \u{1b}[2J, CUPTI");
    Ok(())
}

#[test]
fn a_damaged_or_empty_file_is_named() -> Result<()> {
    let folder = tempdir()?;
    let cut = format!("{}\n{{\"id\": 1,", three_rounds()[0]);
    for (text, message) in [(&*cut, "line 2 of \"a\""), ("", "no results in [\"a\"]")] {
        fs::write(folder.path().join("a"), text)?;
        assert_contains(&error_of(&mut overhead(&folder, "--table a"))?, message);
    }
    Ok(())
}
