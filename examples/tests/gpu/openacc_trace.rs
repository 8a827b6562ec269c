use std::process::Command;

use anyhow::Result;
use fixtures::{Case, NotRun, assert_contains, no_loss};
use serde_json::json;

use crate::device::gpu;
use crate::example::{Example, run_json};

const NAME: &str = "openacc_trace";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["openacc_trace":
        #[shared] each_region_has_its_own_copies_and_kernel,
        #[shared] falling_back_to_the_host_is_reported,
    ]
}

/// Returns the example, if it has a program to run or a compiler to build one.
pub fn example() -> Result<Command> {
    gpu()?;
    let example = fixtures::example(NAME)?;
    let has = |compiler, flag| {
        Command::new(compiler)
            .arg(flag)
            .output()
            .is_ok_and(|output| output.status.success())
    };
    if !(example.with_extension("so").exists()
        || has("nvc", "--version")
        || fixtures::has_gcc_offloading())
    {
        return Err(NotRun::because(
            "needs nvc, or the package gcc-offload-nvptx",
        ));
    }
    Ok(Command::new(example))
}

fn each_region_has_its_own_copies_and_kernel() -> Result<()> {
    example()?;
    let report = run_json(NAME, &[])?;
    assert_eq!(report["loss"], no_loss());
    let (mut regions, mut kernels) = (Vec::new(), Vec::new());
    let reported = report["regions"].as_array().unwrap().iter();
    for region in reported.filter(|region| region["kind"] != "device init") {
        let mut pieces = Vec::new();
        for work in region["work"].as_array().unwrap() {
            // GCC sends each kernel its arguments in a copy of a few bytes.
            if work["bytes"].as_u64().is_none_or(|bytes| bytes > 64) {
                kernels.extend(work["name"].as_str());
                pieces.push(json!([work["kind"], work["bytes"]]));
            }
        }
        regions.push(json!([region["kind"], pieces]));
    }
    let compute = json!(["compute region", [["kernel", null]]]);
    let expected = json!([
        ["enter data", [["host to device", 4 << 20]]],
        compute,
        compute,
        ["update", [["device to host", 1024]]],
        compute,
        compute,
        compute,
        compute,
        ["exit data", [["device to host", 4 << 20]]],
    ]);
    assert_eq!(json!(regions), expected);
    // The two loops take turns.
    assert_ne!(kernels[0], kernels[1]);
    assert_eq!(kernels, kernels[..2].repeat(3));
    Ok(())
}

fn falling_back_to_the_host_is_reported() -> Result<()> {
    let error = fixtures::error_of(example()?.env("ACC_DEVICE_TYPE", "host"))?;
    assert_contains(&error, "regions fell back to the host");
    Ok(())
}
