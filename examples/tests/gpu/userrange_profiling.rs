use anyhow::Result;
use fixtures::Case;
use serde_json::{Value, json};

use crate::example::{Example, run_json};

const NAME: &str = "userrange_profiling";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["userrange_profiling":
        a_parent_counts_what_its_children_do,
        ranges_below_the_depth_count_toward_their_parent,
    ]
}

/// Returns a range's name, level, blocks, warps and multiply-adds.
fn row(name: &str, level: u32, launches: &[(u32, u32)]) -> Value {
    let blocks: u32 = launches.iter().map(|(blocks, _)| blocks).sum();
    let rounds: u32 = launches
        .iter()
        .map(|(blocks, rounds)| blocks * rounds)
        .sum();
    json!([
        name,
        level,
        f64::from(blocks),
        f64::from(blocks * 8),
        f64::from(rounds * 256)
    ])
}

fn rows(arguments: &[&str]) -> Result<Vec<Value>> {
    let report = run_json(NAME, arguments)?;
    let ranges = report["ranges"].as_array().unwrap().iter();
    Ok(ranges
        .map(|range| {
            let value = |name| &range["values"][name];
            let (blocks, warps) = (value("sm_cta_launched"), value("warps_launched"));
            json!([
                range["name"],
                range["level"],
                blocks,
                warps,
                value("flop_count_sp_fma")
            ])
        })
        .collect::<Vec<_>>())
}

const PREPARE: (u32, u32) = (4096, 1);
const SWEEP: (u32, u32) = (4096, 100);
const BOUNDARY: (u32, u32) = (8, 2000);

fn a_parent_counts_what_its_children_do() -> Result<()> {
    let expected = [
        row("step", 0, &[PREPARE, SWEEP, SWEEP, SWEEP, BOUNDARY]),
        row("prepare", 1, &[PREPARE]),
        row("solve", 1, &[SWEEP, SWEEP, SWEEP, BOUNDARY]),
        row("sweep", 2, &[SWEEP, SWEEP, SWEEP]),
        row("boundary", 2, &[BOUNDARY]),
    ];
    assert_eq!(rows(&[])?, expected);
    Ok(())
}

fn ranges_below_the_depth_count_toward_their_parent() -> Result<()> {
    let step = row("step", 0, &[PREPARE, SWEEP, SWEEP, SWEEP, BOUNDARY]);
    assert_eq!(rows(&["--depth", "1"])?, [step]);
    Ok(())
}
