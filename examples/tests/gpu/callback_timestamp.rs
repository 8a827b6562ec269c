use anyhow::Result;
use fixtures::Case;
use serde_json::{Value, json};

use crate::{Example, run_json};

pub const EXAMPLE: Example = Example {
    name: "callback_timestamp",
    cases,
    captures: &[("callback_timestamp", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["callback_timestamp":
        every_entry_has_its_exit,
        a_kernel_that_spins_10_ms_reads_10_ms,
    ]
}

fn every_entry_has_its_exit() -> Result<()> {
    let report = run_json("callback_timestamp", &[])?;
    let calls = report["calls"].as_array().unwrap().iter();
    let calls =
        calls.map(|call| json!([call["name"], call["arguments"], call["on_gpu_ns"].is_u64()]));
    let expected = json!([
        ["cuMemAllocAsync", "16 MiB, device", false],
        ["cuMemsetD8Async", "", true],
        ["cuMemcpyHtoDAsync", "16 MiB, host to device", true],
        ["cuLaunchKernel", "spin<<<1, 1024>>>", true],
        ["cuMemcpyDtoHAsync", "16 MiB, device to host", true],
        ["cuMemFreeAsync", "", false],
        ["cuStreamSynchronize", "", false],
    ]);
    assert_eq!(Value::from_iter(calls), expected);
    assert_eq!(
        [&report["entries"], &report["lost"]],
        [&json!(7), &json!("nothing")]
    );
    Ok(())
}

fn a_kernel_that_spins_10_ms_reads_10_ms() -> Result<()> {
    let report = run_json("callback_timestamp", &[])?;
    let milliseconds = |call: usize, clock| report["calls"][call][clock].as_f64().unwrap() / 1e6;
    assert!(
        (milliseconds(3, "on_gpu_ns") - 10.0).abs() < 0.5,
        "{report:#}"
    );
    // A copy to pageable memory cannot return before the kernel has ended.
    assert!(
        milliseconds(3, "in_call_ns") + milliseconds(4, "in_call_ns") > 9.0,
        "{report:#}"
    );
    Ok(())
}
