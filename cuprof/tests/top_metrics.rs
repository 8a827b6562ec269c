//! The metrics of `cuprof top`, against every release's real catalogues.

#[path = "../src/top/gpus/metrics.rs"]
mod metrics;

use std::process::ExitCode;

use anyhow::Result;
use cupti_safe::metrics::Catalogue;
use cupti_safe::{Library, Version};
use fixtures::cases;

fn main() -> ExitCode {
    let each = || cases![each_chip_samples_its_figures_in_one_pass];
    fixtures::run_under_releases(each, Vec::new())
}

/// Returns the names of the figures that one pass on `chip` leaves unknown.
fn unknown_figures(chip: &str) -> Result<Vec<String>> {
    let catalogue = Catalogue::for_sampling(chip)?;
    let plan = catalogue.plan_what_works(metrics::to_sample(&catalogue))?;
    assert_eq!(plan.pass_count(), 1);
    let is_planned = |name: &str| {
        plan.quantities()
            .iter()
            .any(|planned| planned.name() == name)
    };
    let usage = metrics::Usage::of(|name| is_planned(name).then_some(1.0));
    let figures: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(usage)?)?;
    let unknown = figures.into_iter().filter(|(_, value)| value.is_null());
    Ok(unknown.map(|(name, _)| name).collect())
}

fn each_chip_samples_its_figures_in_one_pass() -> Result<()> {
    let version = Library::load()?.version();
    let mut chips = vec!["TU104", "GA100", "GA102", "AD102", "GH100"];
    if version >= Version::new(12, 8) {
        chips.extend(["GB100", "GB202"]);
    }
    let has_dram_bytes = version >= Version::new(12, 9);
    for chip in chips {
        let is_excused = |figure: &String| match &**figure {
            "dram_bytes_per_second" => !has_dram_bytes,
            "dram_percent" | "tensor_percent" => chip == "TU104",
            // These chips have no NVLink.
            other => other.starts_with("nvlink") && ["AD102", "GB202"].contains(&chip),
        };
        let unknown = unknown_figures(chip)?;
        assert!(unknown.iter().all(is_excused), "{chip}: {unknown:?}");
    }
    Ok(())
}
