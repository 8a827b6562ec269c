use anyhow::Result;
use fixtures::Case;
use serde_json::{Value, json};

use crate::example::{Example, run_json};

const NAME: &str = "callback_metric";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["callback_metric": sectors_per_request_are_4_coalesced_and_32_strided]
}

fn sectors_per_request_are_4_coalesced_and_32_strided() -> Result<()> {
    let metrics = "sm_cta_launched, warp_execution_efficiency, gld_transactions_per_request";
    let report = run_json(NAME, &["--metrics", metrics])?;
    let kernels = report["kernels"].as_array().unwrap().iter().map(|kernel| {
        let values = &kernel["values"];
        // A count is added up over the launches, and a percentage is not.
        assert_eq!(values["sm_cta_launched"], 16384.0);
        assert_eq!(
            values["warp_execution_efficiency"]
                .as_f64()
                .unwrap()
                .round(),
            100.0
        );
        json!([
            kernel["name"],
            kernel["count"],
            kernel["sectors_per_request"],
            kernel["verdict"]
        ])
    });
    let expected = json!([
        ["copy_column", 2, 32.0, "strided"],
        // Fifteen requests of 4 for each of 32. The launches' plain mean would be 18.
        ["copy_either", 2, 5.75, "partly strided"],
        ["copy_row", 2, 4.0, "coalesced"],
    ]);
    assert_eq!(kernels.collect::<Value>(), expected);
    // The coalesced launch takes the longer, so it weighs more by time too.
    let by_time = report["kernels"][1]["values"]["gld_transactions_per_request"].as_f64();
    assert!((5.0..16.0).contains(&by_time.unwrap()), "{by_time:?}");
    Ok(())
}
