//! What the report says about communication between ranks. Times in traces are in microseconds.

use std::collections::BTreeSet;

use anyhow::Result;
use fixtures::{Cuprof, Fake, Report, assert_contains, scripted_program_like_nccl, stdout_of};
use serde_json::{Value, json};

use crate::traces::{MAIN, Trace, save_ranks};
use crate::{json_of, typed};

/// Returns the report of ranks that each have only all-reduces. `runs` gives a rank's group, and the
/// times of its all-reduces.
fn report_of(ranks: u32, runs: impl Fn(u32) -> (&'static str, Vec<(u64, u64)>)) -> Result<Report> {
    let cuprof = Cuprof::new()?;
    for rank in 0..ranks {
        let (mut trace, (group, times)) = (Trace::default(), runs(rank));
        trace.rank = Some((rank, ranks));
        for times in times {
            trace.all_reduce(group, times.0 - 5, times);
        }
        trace.save(cuprof.folder().join(format!("{rank}.json")))?;
    }
    json_of(&cuprof, "report . --json")
}

/// A made-up trace's clock also starts as many nanoseconds late as its rank.
fn microseconds(nanoseconds: &Value) -> Option<i64> {
    Some((nanoseconds.as_f64()? / 1000.0).round() as i64)
}

fn offsets(report: &Report) -> Vec<Option<i64>> {
    let ranks = report.rows("ranks").iter();
    ranks
        .map(|rank| microseconds(&rank["clock_offset_ns"]))
        .collect()
}

#[test]
fn waits_and_late_ranks_are_found_whatever_the_clocks_say() -> Result<()> {
    let cuprof = Cuprof::new()?;
    save_ranks(cuprof.folder())?;
    let report = json_of(&cuprof, "report . --json")?;
    assert_eq!(
        offsets(&report),
        [Some(0), Some(-7000), Some(-3_600_000_000)]
    );
    let wait_us = 18 * 3000 + 19 * 3000 + 2 * 2000;
    assert_eq!(
        report.0["collectives"],
        json!([{
            "operation": "all_reduce", "group": "0", "bytes": 2048, "count": 59, "matched": 59,
            "total_ns": (wait_us + 59_000) * 1000, "wait_ns": wait_us * 1000, "transfer_ns": 59_000_000,
        }])
    );
    let late = report.rows("late_ranks");
    assert_eq!(late.len(), 20);
    for (step, rank, late_us) in [(1, 1, 3000), (18, 1, 3000), (19, 2, 2000)] {
        let expected = json!({"trace": 0, "step": step, "rank": rank, "late_ns": late_us * 1000, "last_in": 1, "collectives": 1});
        assert_eq!(late[step], expected);
    }
    // Rank 1 waits only in the last step.
    assert_eq!(
        report.0["ranks"][1]["exposed_collective_ns"],
        (20 * 500 + 2000) * 1000
    );
    assert_eq!(report.0["absent_rank_count"], 1);
    let text = stdout_of(&mut typed(&cuprof, "report .")?)?;
    assert_contains(&text, "rank 1 is the latest in 19 of 20 steps");
    assert_contains(&text, "This compares 3 of the job's 4 ranks");
    Ok(())
}

#[test]
fn a_clock_that_drifts_is_followed() -> Result<()> {
    // Over the run, rank 1's clock gains 10 ms, which is five times as much as its true lateness.
    let report = report_of(2, |rank| {
        let (mut random, mut end) = (fastrand::Rng::with_seed(2), 0);
        let run = |_| {
            end += random.u64(90_000..110_000);
            let end = end + u64::from(rank) * end / 20_000;
            (end - if rank == 1 { 1000 } else { 3000 }, end)
        };
        ("0", (0..2000).map(run).collect())
    })?;
    let row = &report.0["collectives"][0];
    assert_eq!(row["matched"], 4000);
    let wait = microseconds(&row["wait_ns"]).unwrap() / 2000;
    assert!((1900..2150).contains(&wait), "{wait}");
    Ok(())
}

#[test]
fn other_groups_collectives_are_not_waited_for() -> Result<()> {
    let report = report_of(4, |rank| {
        let start = [100, 100, 100, 900][rank as usize];
        (if rank < 2 { "a" } else { "b" }, vec![(start, 1000)])
    })?;
    let waits = report.rows("collectives").iter();
    let waits: Vec<_> = waits
        .map(|row| (row["group"].clone(), microseconds(&row["wait_ns"])))
        .collect();
    assert_eq!(waits, [(json!("a"), Some(0)), (json!("b"), Some(800))]);
    Ok(())
}

#[test]
fn what_is_not_known_is_null() -> Result<()> {
    // The ranks' collectives have nothing to do with each other.
    let report = report_of(2, |rank| {
        let mut random = fastrand::Rng::with_seed(rank.into());
        let end = |second: u64| second * 1_000_000 + random.u64(100..900_000);
        ("0", (0..30).map(end).map(|end| (end - 50, end)).collect())
    })?;
    assert_eq!(offsets(&report), [Some(0), None]);
    assert_eq!(report.0["collectives"][0]["wait_ns"], Value::Null);
    assert_eq!(report.0["late_ranks"], json!([]));
    Ok(())
}

#[test]
fn nccls_payload_gives_a_recording_its_sizes() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "init all-reduce 4096 all-reduce 4096 all-reduce 64";
    let mut command = cuprof.record(&[])?;
    Fake::select_for_injection(&mut command)?;
    stdout_of(
        command
            .arg(scripted_program_like_nccl())
            .args(script.split(' ')),
    )?;
    let report = cuprof.report(&["--range", "ncclAllReduce"])?;
    report.assert_whole();
    assert_eq!(report.column("collectives", "bytes"), json!([4096, 64]));
    assert_eq!(report.column("collectives", "count"), json!([2, 1]));
    assert_eq!(report.column("collectives", "group"), json!(["abc", "abc"]));
    assert_eq!(
        report.column("ranges", "name"),
        json!(["NCCL:ncclAllReduce"])
    );
    Ok(())
}

#[test]
fn a_timeline_has_the_ranks_collectives_end_together() -> Result<()> {
    let cuprof = Cuprof::new()?;
    save_ranks(cuprof.folder())?;
    let json = stdout_of(&mut typed(&cuprof, "export . -o - --format chrome")?)?;
    let timeline = Report(serde_json::from_str(&json)?);
    let events = timeline.rows("traceEvents").iter();
    let collectives = events.filter(|event| event["name"] == "ncclDevKernel_Generic");
    let end = |event: &Value| Some((event["ts"].as_f64()? + event["dur"].as_f64()?).round() as u64);
    let ends: Vec<_> = collectives.map(end).collect();
    assert_eq!((ends.len(), BTreeSet::from_iter(ends).len()), (59, 20));
    Ok(())
}

#[test]
fn a_regular_loop_with_ragged_ends_is_not_lined_up_a_collective_off() -> Result<()> {
    for (seed, clock) in (0..10).zip([0, 7300].into_iter().cycle()) {
        let report = report_of(2, |rank| {
            let mut random = fastrand::Rng::with_seed(2 * seed + u64::from(rank));
            let end = |index: u64| index * 9000 + random.u64(..300) + u64::from(rank) * clock;
            ("0", (1..25).map(end).map(|end| (end - 4000, end)).collect())
        })?;
        let error = offsets(&report)[1].unwrap() + clock as i64;
        assert!(error.abs() < 300, "seed {seed} is off by {error}");
    }
    Ok(())
}

#[test]
fn two_late_ranks_do_not_hide_each_other_and_noise_is_not_late() -> Result<()> {
    let late = |starts: [u64; 3]| -> Result<Value> {
        let report = report_of(3, |rank| ("0", vec![(starts[rank as usize], 9000)]))?;
        let row = &report.0["late_ranks"][0];
        Ok(json!([row["rank"], microseconds(&row["late_ns"])]))
    };
    assert_eq!(late([100, 5110, 5100])?, json!([1, 5010]));
    assert_eq!(late([100, 110, 100])?, json!([null, 10]));
    Ok(())
}

#[test]
fn ranks_with_more_traces_or_fewer_steps_are_compared_step_for_step() -> Result<()> {
    // Rank 1 is 3 ms late, and each rank has two traces. Rank 1's have two of the four steps.
    let cuprof = Cuprof::new()?;
    for (rank, cycle) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let mut trace = Trace::default();
        trace.rank = Some((rank, 2));
        for step in 0..4 - 2 * u64::from(rank) {
            let start = cycle * 1_000_000 + step * 10_000;
            let ready = start + 6000 + 3000 * u64::from(rank);
            trace.step(step, (start, start + 10_000));
            trace.kernel("gemm", MAIN, start, (start, ready));
            trace.all_reduce("0", start + 10, (ready, start + 10_000));
        }
        trace.save(cuprof.folder().join(format!("{rank}-{cycle}.json")))?;
    }
    let report = json_of(&cuprof, "report . --json")?;
    assert_eq!(report.column("late_ranks", "trace"), json!([0, 0, 1, 1]));
    assert_eq!(report.rows("warnings").len(), 1, "{report}");
    let text = stdout_of(&mut typed(&cuprof, "report .")?)?;
    assert_contains(&text, "Ranks, in each step: the slowest is 1");
    assert_contains(&text, "1  9.00 ms      1.00 ms");
    assert_contains(&text, "0  6.00 ms      4.00 ms");
    Ok(())
}

#[test]
fn a_kineto_export_keeps_the_collectives() -> Result<()> {
    let cuprof = Cuprof::new()?;
    save_ranks(cuprof.folder())?;
    stdout_of(&mut typed(&cuprof, "export . --format kineto -o out")?)?;
    let [before, after] =
        [".", "out"].map(|path| json_of(&cuprof, &format!("report {path} --json")));
    let (before, after) = (before?.0, after?.0);
    for table in ["collectives", "late_ranks"] {
        assert_eq!(after[table], before[table]);
    }
    Ok(())
}
