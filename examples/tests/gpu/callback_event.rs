use anyhow::Result;
use fixtures::Case;
use serde_json::{Value, json};

use crate::example::{Example, run_json};

const NAME: &str = "callback_event";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    let cases = fixtures::cases!["callback_event": each_launch_has_its_own_counts_in_two_contexts];
    cases
        .into_iter()
        .map(Case::with_freed_memory_spoiled)
        .collect()
}

fn each_launch_has_its_own_counts_in_two_contexts() -> Result<()> {
    let metrics = "sm_cta_launched,warps_launched,global_store,flop_count_sp_fma";
    let report = run_json(NAME, &["--metrics", metrics])?;
    let (first, second) = (
        &report["events"][0]["context"],
        &report["events"][2]["context"],
    );
    assert!(first.is_u64() && second.is_u64() && first != second);

    let launch = |context: &Value, blocks: u32| {
        let kernel = json!({"name": "relax", "blocks": blocks, "threads": 128});
        let blocks = f64::from(blocks);
        let values = json!({
            "sm_cta_launched": blocks,
            "warps_launched": blocks * 4.0,
            "global_store": blocks * 4.0,
            "flop_count_sp_fma": blocks * 128.0 * 10.0,
        });
        json!({"context": context, "kind": "launch", "kernel": kernel, "values": values})
    };
    let of_second = |kind| json!({"context": second, "kind": kind, "kernel": null, "values": null});
    let expected = json!([
        launch(first, 100),
        launch(first, 200),
        of_second("context created"),
        launch(second, 30),
        launch(first, 400),
        launch(second, 50),
        of_second("context about to be destroyed"),
        launch(first, 600),
    ]);
    assert_eq!(report["events"], expected);
    Ok(())
}
