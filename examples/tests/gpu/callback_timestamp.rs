use anyhow::Result;
use fixtures::{Case, no_loss};
use serde_json::{Value, json};

use crate::example::{Example, run_json};

pub const EXAMPLE: Example = Example {
    name: "callback_timestamp",
    cases,
    captures: &[("callback_timestamp", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["callback_timestamp":
        #[shared] every_entry_has_its_exit,
        a_kernel_that_spins_10_ms_reads_10_ms,
    ]
}

fn every_entry_has_its_exit() -> Result<()> {
    let report = run_json("callback_timestamp", &[])?;
    let calls = report["calls"].as_array().unwrap().iter();
    let calls = calls.map(|call| json!([call["name"], call["arguments"], call["gpu_ns"].is_u64()]));
    let expected = json!([
        ["cuMemAllocAsync", {"bytes": 16 << 20, "memory_kind": "device"}, false],
        ["cuMemsetD8Async", null, true],
        ["cuMemcpyHtoDAsync", {"bytes": 16 << 20, "direction": "host to device"}, true],
        ["cuLaunchKernel", {"name": "spin", "blocks": 1, "threads": 1024}, true],
        ["cuMemcpyDtoHAsync", {"bytes": 16 << 20, "direction": "device to host"}, true],
        ["cuMemFreeAsync", null, false],
        ["cuStreamSynchronize", null, false],
    ]);
    assert_eq!(calls.collect::<Value>(), expected);
    assert_eq!(report["entries"], 7);
    assert_eq!(report["loss"], no_loss());
    Ok(())
}

fn a_kernel_that_spins_10_ms_reads_10_ms() -> Result<()> {
    let report = run_json("callback_timestamp", &[])?;
    let milliseconds = |call: usize, clock| report["calls"][call][clock].as_f64().unwrap() / 1e6;
    assert!((milliseconds(3, "gpu_ns") - 10.0).abs() < 0.5, "{report:#}");
    // A copy to pageable memory cannot return before the kernel has ended.
    assert!(
        milliseconds(3, "host_ns") + milliseconds(4, "host_ns") > 9.0,
        "{report:#}"
    );
    Ok(())
}
