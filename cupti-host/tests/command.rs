//! The command, with the book's examples as its programs and its tools.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fixtures::{Libcuda, assert_contains, error_of, example, stdout_of, workspace};

fn host() -> Result<Command> {
    let mut host = Command::new(env!("CARGO_BIN_EXE_cupti-host"));
    Libcuda::Absent.select(host.env("RUST_BACKTRACE", "0"))?;
    Ok(host)
}

fn replay(tool: &str, capture: impl AsRef<Path>) -> Result<Command> {
    let mut host = host()?;
    host.args(["replay", "--inject"])
        .arg(example(&format!("lib{tool}.so"))?);
    host.arg(workspace().join("captures").join(capture));
    Ok(host)
}

/// Returns what the tool printed.
fn report_of(replay: &mut Command) -> Result<String> {
    let output = replay.output()?;
    assert!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stderr)?)
}

// ANCHOR: made_up
#[test]
fn made_up_records_reach_an_injected_library() -> Result<()> {
    use cupti_safe::activity::{RecordBuilder, TraceLog};

    let log = TraceLog::from_iter([
        RecordBuilder::range_start(1, "step", 100)
            .thread_id(7)
            .build()?,
        RecordBuilder::call("cudaLaunchKernel")
            .times(200..300)
            .thread_id(7)
            .correlation_id(1)
            .build()?,
        RecordBuilder::range_end(1, 400).thread_id(7).build()?,
        RecordBuilder::kernel("saxpy")
            .times(1000..3500)
            .correlation_id(1)
            .build()?,
    ]);
    let capture = tempfile::NamedTempFile::new()?;
    cupti_safe::capture::save(&capture, &log)?;

    let library = example("libstep3.so")?;
    let mut replay = host()?;
    replay
        .args(["replay", "--inject"])
        .arg(library)
        .arg(capture.path());
    let report = String::from_utf8(replay.output()?.stderr)?;
    assert!(
        report.ends_with("step\n     2.5µs     1 x saxpy\nlost: nothing\n"),
        "{report}"
    );
    Ok(())
}
// ANCHOR_END: made_up

#[test]
fn a_program_gets_the_callbacks_that_it_gets_on_a_gpu() -> Result<()> {
    let printed = stdout_of(host()?.arg("run").arg(example("first_callback")?))?;
    let on_gpu =
        fs::read_to_string(workspace().join("book/src/output/cupti-13/first_callback.txt"))?;
    assert_eq!(on_gpu.splitn(3, '\n').last(), Some(printed.as_str()));
    Ok(())
}

#[test]
fn the_status_and_the_arguments_are_the_programs() -> Result<()> {
    for (script, code) in [("exit $#", 2), ("kill $$", 128 + 15)] {
        let status = host()?
            .args(["run", "sh", "-c", script, "sh", "--inject", "-h"])
            .status()?;
        assert_eq!(status.code(), Some(code));
    }
    Ok(())
}

#[test]
fn a_stream_is_replayed_whole() -> Result<()> {
    assert_contains(
        &report_of(&mut replay("step1", "activity_trace_async.json")?)?,
        "\n400 kernels ran\nlost: nothing\n",
    );
    Ok(())
}

#[test]
fn a_counter_is_that_of_the_chosen_launch() -> Result<()> {
    use cupti_safe::activity::TraceLog;
    use cupti_safe::range_profiler::Profile;

    let capture = cupti_safe::capture::load(workspace().join("captures/toy_training.json"))?;
    let (_, profile): (TraceLog, Profile) = capture.into_results();
    for (kernel, first_launch) in [("fill", 0), ("matmul", 2), ("sgd", 7)] {
        let value = profile.ranges()[first_launch]
            .readings()
            .value("smsp__inst_executed.sum")?;
        let report =
            report_of(replay("step4", "toy_training.json")?.env("PROFILER_KERNEL", kernel))?;
        assert_contains(
            &report,
            &format!("\n{kernel}: {{\"smsp__inst_executed.sum\": Some({value:?})}}\n"),
        );
        assert_eq!(report.matches("smsp__").count(), 1);
    }
    Ok(())
}

#[test]
fn what_the_host_cannot_give_is_refused() -> Result<()> {
    for (program, reason) in [
        ("first_trace", "no records"),
        ("first_counter", "no counters"),
    ] {
        assert_contains(
            &error_of(host()?.arg("run").arg(example(program)?))?,
            reason,
        );
    }
    let report = report_of(replay("step4", "nvtx_ranges.json")?.env("PROFILER_KERNEL", "gemm"))?;
    assert_contains(
        &report,
        "cupti-host: this capture has no counters\ngemm is not measured: ",
    );
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let cut = tempfile::NamedTempFile::new()?;
    fs::write(
        &cut,
        &fs::read(workspace().join("captures/first_trace.json"))?[..500],
    )?;
    for (capture, reason) in [
        (cut.path(), "it is empty or cut short"),
        ("missing.json".as_ref(), "No such file"),
        (
            "first_counter.json".as_ref(),
            "is of first_counter, and holds no `TraceLog`",
        ),
    ] {
        assert_contains(&error_of(&mut replay("step1", capture)?)?, reason);
    }
    let capture = workspace().join("captures/first_trace.json");
    for (library, reason) in [
        (
            Path::new("missing.so"),
            "cannot inject \"missing.so\": No such file",
        ),
        (&capture, "invalid ELF header"),
        (
            env!("CARGO_BIN_EXE_cupti-host").as_ref(),
            "has no `InitializeInjection`",
        ),
    ] {
        assert_contains(
            &error_of(
                host()?
                    .args(["replay", "--inject"])
                    .arg(library)
                    .arg(&capture),
            )?,
            reason,
        );
    }
    assert_contains(
        &error_of(host()?.args(["run", "no-such-program"]))?,
        "cannot run \"no-such-program\"",
    );
    Ok(())
}
