use anyhow::Result;
use fixtures::{Case, assert_contains, no_loss};
use serde_json::{Value, json};

use crate::example::{Example, run, run_json};
use crate::tolerance::CLOCK_TOLERANCE;

pub const EXAMPLE: Example = Example {
    name: "activity_trace",
    cases,
    captures: &[
        ("activity_trace", &[]),
        ("activity_trace-one-stream", &["--one-stream"]),
    ],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["activity_trace":
        every_piece_of_work_is_there_with_its_call,
        #[shared] each_job_runs_in_order_on_its_own_stream,
        #[shared] on_one_stream_nothing_overlaps,
        the_picture_has_a_lane_for_each_stream,
    ]
}

fn timeline(arguments: &[&str]) -> Result<Vec<Value>> {
    let report = run_json("activity_trace", arguments)?;
    assert_eq!(report["loss"], no_loss());
    let rows = report["timeline"].as_array().unwrap().clone();
    assert_eq!(rows.len(), 8);
    Ok(rows)
}

fn time(row: &Value, clock: &str, edge: &str) -> f64 {
    row[clock][edge].as_f64().unwrap()
}

fn assert_one_after_another(rows: &[Value], clock: &str) {
    for pair in rows.windows(2) {
        let (end, start) = (
            time(&pair[0], clock, "end_ns"),
            time(&pair[1], clock, "start_ns"),
        );
        assert!(end <= start, "{clock} overlap: {pair:#?}");
    }
}

fn every_piece_of_work_is_there_with_its_call() -> Result<()> {
    let job = |floats: u64| {
        let kernel = json!({"name": "accumulate", "blocks": floats / 1024, "threads": 1024});
        [
            json!(["cuMemsetD8Async", {"memset_bytes": 4 * floats}]),
            json!(["cuMemcpyHtoDAsync", {"upload_bytes": 4 * floats}]),
            json!(["cuLaunchKernel", {"kernel": kernel}]),
            json!(["cuMemcpyDtoHAsync", {"download_bytes": 4 * floats}]),
        ]
    };
    let rows = timeline(&[])?;
    let found: Vec<Value> = rows
        .iter()
        .map(|row| json!([row["call"], row["work"]]))
        .collect();
    assert_eq!(found, [job(8 << 20), job(6 << 20)].concat());

    for row in &rows {
        let (called, started) = (
            time(row, "on_host", "start_ns"),
            time(row, "on_gpu", "start_ns"),
        );
        assert!(
            started > called - CLOCK_TOLERANCE.as_nanos() as f64,
            "{row:#}"
        );
        assert!(time(row, "on_gpu", "end_ns") > started, "{row:#}");
    }
    Ok(())
}

fn each_job_runs_in_order_on_its_own_stream() -> Result<()> {
    let rows = timeline(&[])?;
    assert_one_after_another(&rows, "on_host");
    assert_ne!(rows[0]["stream"], rows[4]["stream"]);
    for job in rows.chunks(4) {
        assert!(job.iter().all(|row| row["stream"] == job[0]["stream"]));
        assert_one_after_another(job, "on_gpu");
    }
    Ok(())
}

fn on_one_stream_nothing_overlaps() -> Result<()> {
    let rows = timeline(&["--one-stream"])?;
    assert!(rows.iter().all(|row| row["stream"] == rows[0]["stream"]));
    assert_one_after_another(&rows, "on_gpu");
    Ok(())
}

fn the_picture_has_a_lane_for_each_stream() -> Result<()> {
    let output = run("activity_trace", &[])?;
    assert_contains(&output, "# accumulate 8192x1024");
    let lanes: Vec<&str> = output
        .lines()
        .filter(|line| line.starts_with("stream "))
        .collect();
    assert_eq!(lanes.len(), 2, "{output}");
    for lane in lanes {
        let places = ['>', '#', '<'].map(|symbol| lane.find(symbol));
        assert!(places[0].is_some() && places.is_sorted(), "{output}");
    }
    Ok(())
}
