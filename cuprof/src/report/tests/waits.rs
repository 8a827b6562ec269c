//! Which calls count as the host's waiting for the GPU.

use super::*;

/// Returns the findings for a loop of a copy, a call of role `Other` and a kernel.
fn findings(function: &str, direction: Direction, is_pageable: bool) -> Result<serde_json::Value> {
    let mut story = Story::default();
    for start in (0..200).map(|step| 100 * step) {
        let copy = GpuActivity::new(
            0,
            7,
            None,
            Task::Copy {
                direction,
                is_pageable,
                bytes: 8,
            },
        );
        story.call(MAIN, function, Role::Copy, (start, start + 5));
        story.add((start + 2, start + 4), EventKind::Gpu(copy));
        story.call(
            MAIN,
            "cudaGraphAddMemcpyNode",
            Role::Other,
            (start + 6, start + 7),
        );
        story
            .launch(MAIN, start + 90)
            .kernel("a", (start + 92, start + 99));
    }
    Ok(story.report(&Filter::default())?.column("findings", "kind"))
}

#[test]
fn a_copy_is_a_wait_only_if_cuda_makes_the_host_wait_for_it() -> Result<()> {
    use Direction::*;
    for (function, direction, is_pageable, expected) in [
        ("cudaMemcpy", DeviceToDevice, false, "launch_bound"),
        ("cuMemcpyDtoD_v2", DeviceToDevice, false, "launch_bound"),
        ("cuMemcpyAtoD_v2", DeviceToDevice, false, "launch_bound"),
        ("cudaMemcpyPeer", PeerToPeer, false, "launch_bound"),
        ("cudaMemcpyAsync", DeviceToHost, false, "launch_bound"),
        ("cudaMemcpyAsync", HostToDevice, true, "launch_bound"),
        ("cudaMemcpy", HostToDevice, true, "waits_in_a_loop"),
        ("cudaMemcpy", DeviceToHost, false, "waits_in_a_loop"),
        ("cudaMemcpyAsync", DeviceToHost, true, "waits_in_a_loop"),
    ] {
        let found = findings(function, direction, is_pageable)?;
        assert_eq!(found[0], expected, "{function} {direction:?}");
    }
    Ok(())
}

#[test]
fn calls_that_start_no_work_explain_gaps_and_are_no_waits() -> Result<()> {
    for (function, role) in [
        ("cuMemMap", Role::Allocate),
        ("cuModuleLoadData", Role::Other),
    ] {
        let mut story = Story::default();
        story.launch(MAIN, 0).kernel("a", (2, 10));
        story.call(MAIN, function, role, (20, 900));
        let report = story
            .launch(MAIN, 910)
            .kernel("a", (912, 920))
            .report(&Filter::default())?;
        report.assert_whole();
        assert_eq!(report.column("gaps", "call"), json!([function]));
        assert_eq!(report.row("calls", function)?["total_ns"], 880_000);
        assert_eq!(report.0["findings"], json!([]));
    }
    Ok(())
}
