use anyhow::Result;
use cupti_safe::Version;
use fixtures::Case;
use serde_json::json;

use crate::example::{Example, expect_refusal_under_older_cupti, run_json};

pub const EXAMPLE: Example = Example {
    name: "nvtx_payloads",
    cases,
    captures: &[("nvtx_payloads", &[])],
};

pub const OLDEST_CUPTI: Version = Version::new(13, 0);

fn cases() -> Vec<Case> {
    fixtures::cases!["nvtx_payloads": #[shared] each_value_is_read_back_exactly]
}

fn each_value_is_read_back_exactly() -> Result<()> {
    expect_refusal_under_older_cupti(EXAMPLE.name)?;
    let report = run_json(EXAMPLE.name, &[])?;
    let markers = report["markers"].as_array().unwrap();
    let batches = [
        (128, "train", 0),
        (512, "train", 128),
        (64, "validate", -64),
    ];
    assert_eq!(markers.len(), batches.len() + 1, "{report:#}");
    for (marker, (tokens, split, offset)) in markers.iter().zip(batches) {
        let fields = json!([["tokens", {"unsigned": tokens}], ["split", {"text": split}], ["offset", {"signed": offset}]]);
        assert_eq!(
            marker["payload"],
            json!({"schema": "batch", "fields": fields})
        );
        assert!(marker["gpu_ns"].as_u64() >= Some(tokens * 990), "{marker}");
    }
    let fields =
        json!([["bytes", {"unsigned": u64::MAX}], ["loss", {"float": "0.30000000000000004"}]]);
    let payload = json!({"schema": "checkpoint", "fields": fields});
    assert_eq!(
        markers[3],
        json!({"name": "saved", "gpu_ns": 0, "payload": payload})
    );
    Ok(())
}
