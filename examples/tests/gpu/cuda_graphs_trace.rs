use anyhow::Result;
use fixtures::Case;
use serde_json::json;

use crate::example::{Example, run_json};
use crate::tolerance::assert_spun_for;

pub const EXAMPLE: Example = Example {
    name: "cuda_graphs_trace",
    cases,
    captures: &[("cuda_graphs_trace", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["cuda_graphs_trace":
        each_launch_has_each_node_once_under_its_own_name,
    ]
}

fn each_launch_has_each_node_once_under_its_own_name() -> Result<()> {
    let report = run_json("cuda_graphs_trace", &["--launches", "250"])?;
    let ways = report["ways"].as_array().unwrap().iter();
    assert!(
        ways.map(|way| &way["records"])
            .eq(&[json!(0), json!(4 * 250), json!(250)])
    );

    let kernels = report["kernels"].as_array().unwrap();
    let launches: Vec<_> = kernels
        .chunk_by(|a, b| a["correlation_id"] == b["correlation_id"])
        .collect();
    assert_eq!(launches.len(), 250);
    assert!(launches.iter().all(|nodes| nodes.len() == 4));
    // All four run one kernel, so only its time shows that a node has the right name.
    for (node, us) in [
        ("embed", 1.0),
        ("attend", 12.0),
        ("mix", 8.0),
        ("score", 4.0),
    ] {
        let of_node = kernels.iter().filter(|kernel| kernel["node"] == node);
        let mut times: Vec<_> = of_node
            .map(|kernel| kernel["gpu_ns"].as_f64().unwrap() / 1e3)
            .collect();
        assert_eq!(times.len(), 250);
        times.sort_by(f64::total_cmp);
        assert_spun_for(times[125], us);
    }
    Ok(())
}
