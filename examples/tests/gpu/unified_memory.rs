use anyhow::Result;
use fixtures::{Case, no_loss};
use serde_json::{Value, json};

use crate::example::{Example, run_json};

pub const EXAMPLE: Example = Example {
    name: "unified_memory",
    cases,
    captures: &[("unified_memory", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["unified_memory": migrations_match_the_buffer_and_hints_remove_faults]
}

fn migrations_match_the_buffer_and_hints_remove_faults() -> Result<()> {
    for mib in [4, 32] {
        let report = run_json("unified_memory", &["--mib", &mib.to_string()])?;
        let phases = report["phases"].as_array().unwrap().iter().map(|phase| {
            let faulted = ["gpu_faults", "cpu_faults"].map(|side| phase[side] != 0);
            json!([
                phase["name"],
                phase["to_gpu"]["bytes"],
                phase["to_host"]["bytes"],
                faulted
            ])
        });
        let bytes = mib << 20;
        let expected = json!([
            ["on demand", bytes, bytes, [true, true]],
            ["prefetched", bytes, bytes, [false, true]],
            ["read-mostly", bytes, 0, [false, false]],
        ]);
        assert_eq!(phases.collect::<Value>(), expected, "{report:#}");
        assert_eq!(report["loss"], no_loss());
    }
    Ok(())
}
