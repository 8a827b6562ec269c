//! The command, with the book's examples as its programs and its tools.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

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
        ("event_sampling.json".as_ref(), "holds no `TraceLog`"),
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

#[test]
fn a_capture_that_lacks_what_the_tool_wants_is_named() -> Result<()> {
    let report = report_of(&mut replay("step1", "memory_trace.json")?)?;
    assert_contains(&report, "no record of the kinds that the tool traces");

    let other_metric = tempfile::NamedTempFile::new()?;
    let text = fs::read_to_string(workspace().join("captures/toy_training.json"))?;
    let unchecked = text.lines().filter(|line| !line.contains("crc32"));
    let edited = unchecked
        .collect::<String>()
        .replace("smsp__inst_", "other__inst_");
    fs::write(&other_metric, edited)?;
    let report = report_of(replay("step4", &other_metric)?.env("PROFILER_KERNEL", "sgd"))?;
    assert_contains(
        &report,
        "this capture has only these metrics: dram__bytes_read.sum, ",
    );
    Ok(())
}

#[test]
fn a_stuck_program_is_ended_with_the_host_and_leaves_no_folder() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let mut command = host()?;
    command.args(["run", "sh", "-c", "trap '' TERM; echo; exec sleep 60"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut running = command.env("TMPDIR", temporary.path()).spawn()?;
    BufReader::new(running.stdout.take().unwrap()).read_line(&mut String::new())?;
    stdout_of(Command::new("sh").args(["-c", &format!("sleep 0.2; kill {}", running.id())]))?;
    let output = running.wait_with_output()?;
    assert_eq!(output.status.code(), Some(128 + 9));
    assert_contains(&String::from_utf8(output.stderr)?, "ended by signal: 9");
    assert_eq!(fs::read_dir(&temporary)?.count(), 0);
    Ok(())
}

#[test]
fn the_timeline_keeps_each_nanosecond_of_a_large_timestamp() -> Result<()> {
    use cupti_safe::activity::{RecordBuilder, TraceLog};

    let (folder, time) = (tempfile::tempdir()?, 1_798_000_000_000_000_000_u64);
    let kernel = |start: u64| RecordBuilder::kernel("a").times(time + start..time + start + 3);
    let capture = tempfile::NamedTempFile::new()?;
    cupti_safe::capture::save(
        &capture,
        &TraceLog::from_iter([kernel(0).build()?, kernel(1001).correlation_id(2).build()?]),
    )?;
    report_of(replay("step5", &capture)?.current_dir(&folder))?;
    let timeline = fs::read_to_string(fs::read_dir(&folder)?.next().unwrap()?.path())?;
    assert_contains(&timeline, r#""ts":1.001"#);
    Ok(())
}
