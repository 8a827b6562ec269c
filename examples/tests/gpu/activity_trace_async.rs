use anyhow::Result;
use fixtures::{Case, no_loss};
use serde_json::{Value, json};

use crate::example::{Example, run_json};

const STALLED: &[&str] = &["--memory-mib", "1", "--stall-ms", "1"];

pub const EXAMPLE: Example = Example {
    name: "activity_trace_async",
    cases,
    captures: &[
        ("activity_trace_async", &[]),
        ("activity_trace_async-stalled", STALLED),
    ],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["activity_trace_async":
        a_million_launches_give_a_million_records,
        a_hundred_threads_lose_nothing,
        a_stalled_handler_loses_only_what_is_counted,
    ]
}

fn a_million_launches_give_a_million_records() -> Result<()> {
    let report = run_json("activity_trace_async", &[])?;
    assert_eq!(report["loss"], no_loss(), "{report:#}");
    assert_eq!(report["records"], 1_000_000);
    let kernels = report["kernels"].as_array().unwrap().iter();
    let counts: Value = kernels
        .map(|kernel| json!([kernel["name"], kernel["count"]]))
        .collect();
    assert_eq!(counts, json!([["tick", 750_000], ["tock", 250_000]]));
    assert!(
        report["peak_buffer_bytes"].as_u64().unwrap() <= 16 << 20,
        "{report:#}"
    );
    Ok(())
}

fn a_hundred_threads_lose_nothing() -> Result<()> {
    let arguments = [
        "--threads",
        "100",
        "--launches",
        "200001",
        "--memory-mib",
        "64",
    ];
    let report = run_json("activity_trace_async", &arguments)?;
    assert_eq!(report["loss"], no_loss(), "{report:#}");
    assert_eq!(report["records"], 200_001);
    Ok(())
}

fn a_stalled_handler_loses_only_what_is_counted() -> Result<()> {
    let report = run_json("activity_trace_async", STALLED)?;
    let count = |value: &Value| value.as_u64().unwrap_or_else(|| panic!("{report:#}"));
    let dropped = count(&report["loss"]["dropped_records"]);
    assert!(dropped > 0);
    assert_eq!(count(&report["records"]) + dropped, 1_000_000, "{report:#}");
    assert!(count(&report["peak_buffer_bytes"]) <= 1 << 20, "{report:#}");
    Ok(())
}
