//! Which NVTX range gets which work, and the names that NVTX gives.

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, compile_library, stdout_of, wheel};
use serde_json::json;

use crate::{run, scripted};

/// Checks how many kernels each named range got.
fn assert_kernels(script: &str, expected: &[(&str, u64)]) -> Result<()> {
    let (output, report) = run(&[], script)?;
    assert!(output.status.success(), "{output:?}");
    report.assert_whole();
    for &(range, kernels) in expected {
        assert_eq!(
            report.row("ranges", range)?["kernels"],
            kernels,
            "{range} in {script}"
        );
    }
    Ok(())
}

#[test]
fn nccls_set_up_range_ends_and_its_others_stay_inside_the_users() -> Result<()> {
    let step = "push backward thread launch 1 gemm 9 push-in NCCL ncclAllReduce launch 1 reduce 9 \
                pop-payload NCCL join pop launch 1 optimizer 9 ";
    let script = format!(
        "init push-in NCCL ncclCommInitRank pop-payload NCCL {}",
        step.repeat(10)
    );
    assert_kernels(
        &script,
        &[
            ("ncclCommInitRank", 0),
            ("backward", 20),
            ("ncclAllReduce", 10),
        ],
    )
}

#[test]
fn what_a_thread_with_no_ranges_launched_is_shown_apart() -> Result<()> {
    let (_, report) = run(
        &[],
        "init push step launch 2 a 100 thread launch 3 b 1000 join pop",
    )?;
    let step = report.row("ranges", "step")?;
    assert_eq!([&step["gpu_ns"], &step["worker_gpu_ns"]], [3200, 3000]);
    Ok(())
}

#[test]
fn a_payload_names_its_range() -> Result<()> {
    let names = ["lib:inline", "lib:pointer", "lib:registered", "lib:schema"];
    assert_kernels("init payload-ranges", &names.map(|name| (name, 2)))
}

#[test]
fn a_payloads_string_is_read_in_the_form_that_its_entry_declares() -> Result<()> {
    const OFFSET_FROM_BASE: u32 = 1 << 2;
    const OFFSET_FROM_HERE: u32 = 1 << 3;
    const ZERO_TERMINATED: u32 = 2 << 4;
    const DEEP_COPY: u32 = 1 << 8;
    for (flags, length, form, name) in [
        (0, 0, "pointer", "text"),
        (DEEP_COPY, 0, "pointer", "text"),
        (DEEP_COPY, 2, "pointer", "te"),
        (ZERO_TERMINATED, 0, "inline", "text"),
        (OFFSET_FROM_BASE, 0, "offset", "schema"),
        (OFFSET_FROM_HERE, 4, "offset", "schema"),
    ] {
        let script = format!("init payload-string {flags} {length} {form}");
        assert_kernels(&script, &[(name, 1)])?;
    }
    Ok(())
}

#[test]
fn a_main_thread_that_waits_gets_none_of_the_trainers_work() -> Result<()> {
    let trainer = "launch 3 set-up 9 push backward thread launch 10 a 9 join pop launch 1 a 9";
    let script = format!("init push waits thread {trainer} join pop");
    assert_kernels(&script, &[("waits", 0), ("backward", 10)])
}

#[test]
fn a_hooks_range_on_the_autograd_thread_stays_inside_backward() -> Result<()> {
    let autograd = "name-thread-for-system pt_autograd_0 push hook launch 2 a 9 pop launch 3 a 9";
    let script = format!("init push backward thread {autograd} join pop");
    assert_kernels(&script, &[("hook", 2), ("backward", 5)])
}

#[test]
fn each_node_of_a_backward_pass_belongs_to_the_thread_that_called_it() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let flags = [
        format!("-I{}/include", wheel("nvtx")?.display()),
        "-Wl,-soname,libtorch_cpu.so".into(),
    ];
    let source = include_str!("../programs/two_backward_passes.cpp");
    compile_library(source, &flags, &cuprof.folder().join("torch.so"))?;
    // In the second script, PyTorch is imported after CUDA has started.
    for script in [
        "load ./torch.so init call ./torch.so train",
        "python init call ./torch.so PyInit__C call ./torch.so train",
    ] {
        stdout_of(&mut scripted(&cuprof, &[], script)?)?;
        let report = cuprof.report(&[])?;
        report.assert_whole();
        assert_eq!(report.row("ranges", "A")?["kernels"], 10, "{script}");
        assert_eq!(report.row("ranges", "B")?["kernels"], 70, "{script}");
    }
    Ok(())
}

#[test]
fn a_range_may_be_started_and_ended_by_different_threads() -> Result<()> {
    for script in [
        "thread start-range request join thread launch 10 a 9 end-range join",
        "thread start-range request join push other launch 10 a 9 pop end-range",
        "start-range request launch 10 a 9 thread end-range join launch 1 a 9",
        "thread start-range request join thread launch 10 a 9 join thread end-range join",
    ] {
        assert_kernels(&format!("init {script}"), &[("request", 10)])?;
    }
    Ok(())
}

#[test]
fn a_flood_of_marks_before_cuda_starts_does_not_push_out_the_range_that_follows() -> Result<()> {
    let (_, report) = run(&[], "marks 200007 push train init launch 4 a 9 pop")?;
    report.assert_incomplete("7 records were dropped");
    assert_eq!(report.column("ranges", "kernels"), json!([4]));
    Ok(())
}

#[test]
fn a_text_that_is_cut_shows_it() -> Result<()> {
    let (longest, too_long) = ("a".repeat(1024), "b".repeat(1025));
    let (_, report) = run(
        &[],
        &format!("init push {longest} launch 1 a 9 push {too_long}"),
    )?;
    assert_eq!(
        report.column("ranges", "name"),
        json!([longest, "b".repeat(1021) + "…"])
    );
    Ok(())
}

#[test]
fn names_that_were_given_before_a_late_window_are_kept() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = "name-thread trainer init name-stream compute start launch 1 a 9 stop";
    stdout_of(&mut scripted(&cuprof, &["--profiler-api"], script)?)?;
    let arguments = ["export", "test.cuprof", "--format=chrome", "-o-"];
    let trace = stdout_of(cuprof.command()?.args(arguments))?;
    assert_contains(&trace, "trainer");
    assert_contains(&trace, "compute");
    Ok(())
}

#[test]
fn the_programs_own_handlers_may_need_nvtx_during_a_fork() -> Result<()> {
    for kind in ["lock", "prepare", "child", "signal"] {
        let (output, _) = run(&[], &format!("fork-with-handler {kind} init"))?;
        assert!(output.status.success(), "{kind}: {output:?}");
    }
    Ok(())
}

#[test]
fn the_forking_threads_ranges_stay_open_in_the_child() -> Result<()> {
    for child in ["init launch 5 a 9 pop", "thread init launch 5 a 9 join pop"] {
        let script = format!("push pre fork {child} launch 2 a 9 exit 0 parent wait pop");
        assert_kernels(&script, &[("pre", 5)])?;
    }
    Ok(())
}

#[test]
fn a_threads_ranges_end_with_it_but_after_its_destructors() -> Result<()> {
    let thread = "push leaked push popped pop-at-thread-exit launch 1 a 9";
    let script = format!("init thread {thread} join thread launch 5 a 9 join");
    assert_kernels(&script, &[("leaked", 2), ("popped", 2)])
}
