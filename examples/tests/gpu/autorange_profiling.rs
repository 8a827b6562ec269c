use anyhow::Result;
use fixtures::{Case, assert_contains};
use serde_json::json;

use crate::example::{Example, error_of, run, run_json};
use crate::tolerance::assert_near;

const NAME: &str = "autorange_profiling";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[
        (NAME, &[]),
        (
            "autorange_profiling-refused",
            &["--metrics", "ipc,dram_raed_bytes,pcie__read_bytes"],
        ),
    ],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["autorange_profiling":
        counts_are_exact_and_replay_leaves_the_results_alone,
        metrics_at_fault_are_named_and_can_be_skipped,
    ]
}

fn counts_are_exact_and_replay_leaves_the_results_alone() -> Result<()> {
    let report = run_json(NAME, &[])?;
    assert!(report["passes"].as_u64().unwrap() > 1);
    assert_eq!(report["wrong_results"], 0);
    let elements = report["elements"].as_f64().unwrap();
    for (at, multiply_adds) in [(0, 1.0), (1, 256.0)] {
        let values = &report["kernels"][at]["values"];
        assert_eq!(values["sm__ctas_launched.sum"], elements / 256.0);
        assert_eq!(values["smsp__warps_launched.sum"], elements / 32.0);
        assert_eq!(values["flop_count_sp_fma"], elements * multiply_adds);
        assert_near(
            values["dram_read_bytes"].as_f64().unwrap(),
            elements * 8.0,
            2.0,
        );
    }
    assert_eq!(report["units"]["dram_read_bytes"], "byte");
    Ok(())
}

fn metrics_at_fault_are_named_and_can_be_skipped() -> Result<()> {
    let list = " Warps_Launched, dram_raed_bytes,";
    let error = error_of(NAME, &["--metrics", list])?;
    assert_contains(&error, "\"dram_raed_bytes\": ");
    assert_contains(&error, "the nearest are dram_read_bytes, ");

    let report = run_json(NAME, &["--metrics", list, "--skip-refused"])?;
    assert_eq!(report["skipped"], json!(["dram_raed_bytes"]));
    let warps = report["elements"].as_f64().unwrap() / 32.0;
    assert_eq!(
        report["kernels"][0]["values"],
        json!({"warps_launched": warps})
    );

    let table = run(NAME, &["--metrics", "gld_transactions_per_request"])?;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        row,
        ["gld_transactions_per_request", "4", "4", "sector/request"]
    );
    Ok(())
}
