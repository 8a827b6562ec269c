use anyhow::Result;
use fixtures::Case;
use serde_json::json;

use crate::example::{Example, run_json};
use crate::tolerance::assert_near;

pub const EXAMPLE: Example = Example {
    name: "nvtx_ranges",
    cases,
    captures: &[("nvtx_ranges", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["nvtx_ranges":
        each_kernel_is_in_its_ranges_though_they_have_ended,
    ]
}

fn each_kernel_is_in_its_ranges_though_they_have_ended() -> Result<()> {
    // For one of the three rounds: the kernels, and their microseconds.
    let expected = [
        ("loader", None, "batch", "augment gemm", 1100.0),
        ("loader", Some("blas"), "multiply", "gemm", 400.0),
        ("trainer", None, "step", "gemm relu gemm update", 4000.0),
        ("trainer", None, "step/forward", "gemm relu", 1200.0),
        ("trainer", None, "step/backward", "gemm", 2500.0),
        ("trainer", Some("blas"), "multiply", "gemm gemm", 3500.0),
    ];
    let report = run_json("nvtx_ranges", &[])?;
    let rows = report["ranges"].as_array().unwrap();
    assert_eq!(rows.len(), expected.len(), "{report:#}");
    for (row, (thread, domain, path, kernels, us)) in rows.iter().zip(expected) {
        let (path, kernels) = (
            path.split('/').collect::<Vec<_>>(),
            kernels.split(' ').collect::<Vec<_>>(),
        );
        assert_eq!(
            json!([row["thread"], row["domain"], row["path"], row["kernels"]]),
            json!([thread, domain, path, kernels.repeat(3)])
        );
        assert_near(row["gpu_ns"].as_f64().unwrap() / 1e3, 3.0 * us, 2.0);
    }
    // The host is a whole step ahead by the second, so matching by time would fail.
    assert!(rows[3]["late"].as_u64() >= Some(4), "{report:#}");
    Ok(())
}
