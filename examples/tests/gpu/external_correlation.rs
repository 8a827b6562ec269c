use anyhow::Result;
use fixtures::Case;
use serde_json::{Value, json};

use crate::example::{Example, run_json};

pub const EXAMPLE: Example = Example {
    name: "external_correlation",
    cases,
    captures: &[("external_correlation", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["external_correlation":
        #[shared] every_kernel_has_the_id_of_its_innermost_operation,
    ]
}

fn every_kernel_has_the_id_of_its_innermost_operation() -> Result<()> {
    let report = run_json("external_correlation", &[])?;
    let kernels = report["kernels"].as_array().unwrap().iter();
    let found = kernels.map(|kernel| {
        json!([
            kernel["operation_id"],
            kernel["operation"],
            kernel["name"],
            kernel["blocks"]
        ])
    });
    let expected = json!([
        [null, null, "elementwise", 1],
        [100, "attention", "matmul", 100],
        [100, "attention", "matmul", 100],
        [101, "softmax", "reduce", 101],
        [101, "softmax", "elementwise", 101],
        [200, "loss", "elementwise", 200],
        [200, "loss", "reduce", 200],
    ]);
    assert_eq!(found.collect::<Value>(), expected);
    Ok(())
}
