use anyhow::Result;
use fixtures::Case;
use serde_json::json;

use crate::example::{Example, run_json};

pub const EXAMPLE: Example = Example {
    name: "memory_trace",
    cases,
    captures: &[("memory_trace", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["memory_trace":
        #[shared] the_peak_and_the_leak_are_exact,
        #[shared] with_the_leak_mended_nothing_is_left,
    ]
}

/// The weights, and the second step's activations, gradients and statistics.
const PEAK: u64 = ((40 + 100 + 40) << 20) + 3_000_002;
const LEAK: u64 = 3_000_001;

fn the_peak_and_the_leak_are_exact() -> Result<()> {
    let report = run_json("memory_trace", &[])?;
    let events = report["events"].as_array().unwrap();
    assert_eq!(report["peak_bytes"], PEAK + LEAK);
    let allocation = events.iter().find(|event| event["bytes"] == LEAK).unwrap();
    assert_eq!(
        report["leaks"],
        json!([{"bytes": LEAK, "at_ns": allocation["at_ns"]}])
    );

    let count = |kind: &str| events.iter().filter(|event| event["kind"] == kind).count();
    assert_eq!(["allocate", "free", "create pool"].map(count), [7, 6, 1]);
    assert!(
        events
            .iter()
            .all(|event| event["pooled_bytes"].as_u64() >= event["in_use_bytes"].as_u64()),
        "{report:#}"
    );
    Ok(())
}

fn with_the_leak_mended_nothing_is_left() -> Result<()> {
    let report = run_json("memory_trace", &["--no-leak"])?;
    assert_eq!(
        json!([report["peak_bytes"], report["leaks"]]),
        json!([PEAK, []])
    );
    let last = report["events"].as_array().unwrap().last().unwrap();
    assert_eq!(
        json!([last["in_use_bytes"], last["pooled_bytes"]]),
        json!([0, 0])
    );
    Ok(())
}
