//! Running rounds.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, iter, thread};

use anyhow::Result;
use fixtures::{Fake, Libcuda, Release, assert_contains, error_of, stdout_of};
use tempfile::{TempDir, tempdir};

use crate::{overhead, row, rows};

/// The columns after a tool's name.
const ROUNDS: usize = 0;
const MIB: usize = 4;
const KERNELS: usize = 5;
const CALLS: usize = 6;
const BYTES: usize = 7;
const LOST: usize = 8;

fn on_the_fake(folder: &TempDir, arguments: &str) -> Result<Command> {
    let mut command = overhead(folder, arguments);
    Fake::select_for_measuring(Release::DEFAULT, &mut command)?;
    let stand_ins = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand-ins");
    let path = env::var_os("PATH").unwrap_or_default();
    let path = iter::once(stand_ins.clone()).chain(env::split_paths(&path));
    command.env("PATH", env::join_paths(path)?);
    command.env("PYTHONPATH", stand_ins);
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(command)
}

/// Returns the tables and the messages of a command in which some run has to fail.
fn failure_of(command: &mut Command) -> Result<(String, String)> {
    let output = command.output()?;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let text = String::from_utf8;
    Ok((text(output.stdout)?, text(output.stderr)?))
}

#[test]
fn each_tool_sees_what_was_launched() -> Result<()> {
    let arguments = "launches --shorten 120 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    // 3,333 are timed, after two warm-ups of a tenth of that.
    let seen = |tool| row(&tables, &[tool])[KERNELS..=CALLS].join(" ");
    assert_eq!(seen("cuprof"), "3999 3999");
    assert_eq!(seen("cuprof-no-api"), "3999 0");
    assert_eq!(seen("cuprof-stopped"), "333 333");
    assert_eq!(seen("untraced"), "- -");
    assert_eq!(seen("untraced-waiting"), "- -");
    assert_eq!(seen("count-only"), "3999 3999");
    assert_eq!(row(&tables, &["nsys"])[BYTES], "2.0");
    let lost = row(&tables, &["launches", "lost by cuprof, in its worst run"]);
    assert_eq!(lost, ["0", "0", "met"]);
    assert_contains(&tables, ", nsys 1.2");
    assert_contains(&tables, "; shortened 120 times\n");
    Ok(())
}

#[test]
fn the_other_workloads_launch_what_they_should() -> Result<()> {
    let arguments =
        "threads graph long-launches twenty-million --tools cuprof --shorten 1000 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let kernels: Vec<_> = rows(&tables, &["cuprof"])
        .iter()
        .map(|row| row[KERNELS])
        .collect();
    assert_eq!(kernels, ["480", "1200", "4800", "24000"]);
    Ok(())
}

#[test]
fn a_whole_graph_counts_for_its_kernels() -> Result<()> {
    let arguments = "graph --tools cuprof-whole-graphs --shorten 1000 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let seen = row(&tables, &["cuprof-whole-graphs"]);
    assert_eq!(
        [seen[KERNELS], seen[CALLS], seen[LOST]],
        ["1200", "12", "0"]
    );
    Ok(())
}

#[test]
fn pytorch_runs_under_its_own_profilers_too() -> Result<()> {
    let arguments = "launch-bound --shorten 10 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let seen = |tool| row(&tables, &[tool])[KERNELS..=BYTES].join(" ");
    assert_eq!(row(&tables, &["cuprof"])[KERNELS], "12");
    assert_eq!(seen("torch-profiler"), "12 12 100.0");
    assert_eq!(seen("proton"), "12 - 20.0");
    Ok(())
}

#[test]
fn a_profiler_of_pythons_that_saw_nothing_gives_no_time() -> Result<()> {
    let folder = tempdir()?;
    let mut command = on_the_fake(&folder, "gpu-bound --tools torch-profiler,proton")?;
    let (_, messages) = failure_of(command.env("FAKE_NO_INJECTION", "1"))?;
    assert_contains(&messages, "torch-profiler failed: it saw no kernel");
    assert_contains(&messages, "proton failed: it saw no kernel");
    Ok(())
}

#[test]
fn dropped_records_are_counted_and_void_the_times() -> Result<()> {
    let folder = tempdir()?;
    let arguments = "threads --tools cuprof,count-only --shorten 1000 --rounds 1";
    let tables = stdout_of(on_the_fake(&folder, arguments)?.env("FAKE_DROPS", "1"))?;
    assert_eq!(row(&tables, &["cuprof"])[LOST], "5");
    assert_eq!(row(&tables, &["count-only"])[LOST], "5");
    let target = row(&tables, &["threads", "time, cuprof / count-only"]);
    assert_eq!(target[2], "records were lost");
    Ok(())
}

#[test]
fn another_build_of_cuprof_is_run_and_compared() -> Result<()> {
    let folder = tempdir()?;
    let cuprof = Path::new(env!("CARGO_BIN_EXE_overhead")).with_file_name("cuprof");
    let other = folder.path().join("other");
    fs::write(&other, "#!/bin/sh\nexec \"$CUPROF\" \"$@\"\n")?;
    fs::set_permissions(&other, Permissions::from_mode(0o755))?;
    let arguments =
        "threads --tools cuprof,other-cuprof --other-cuprof other --shorten 1000 --rounds 1";

    let tables = stdout_of(on_the_fake(&folder, arguments)?.env("CUPROF", cuprof))?;
    let target = row(&tables, &["threads", "time, cuprof / other-cuprof"]);
    assert_eq!(target[2], "needs more rounds");
    let (_, messages) = failure_of(on_the_fake(&folder, arguments)?.env("CUPROF", "false"))?;
    assert_contains(&messages, "other-cuprof failed: it ended with");
    Ok(())
}

#[test]
fn each_run_is_pinned() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("cores");
    let core = nix::sched::sched_getcpu()?;
    let arguments = format!("threads --shorten 1000 --rounds 1 --cores {core}");
    stdout_of(on_the_fake(&folder, &arguments)?.env("FAKE_CORES", &file))?;
    assert_eq!(fs::read_to_string(file)?, "1\n".repeat(4));
    Ok(())
}

#[test]
fn no_round_starts_that_would_not_fit() -> Result<()> {
    // The pause alone is longer than that.
    let arguments = "launches --tools untraced-waiting --shorten 1000 --seconds 3";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    assert_eq!(row(&tables, &["untraced-waiting"])[ROUNDS], "1");
    Ok(())
}

#[test]
fn a_workloads_memory_is_its_own() -> Result<()> {
    // Until it runs the workload, the new process has the memory of `overhead`, which has read
    // cuprof's large file for the checksum.
    let arguments = "threads --tools untraced --shorten 1000 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let mib: u32 = row(&tables, &["untraced"])[MIB].parse()?;
    assert!((1..20).contains(&mib), "{mib}");
    Ok(())
}

#[test]
fn the_count_only_client_asks_for_cuprofs_kinds() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("kinds");
    let arguments = "threads --tools cuprof,count-only --shorten 1000 --rounds 1";
    stdout_of(on_the_fake(&folder, arguments)?.env("FAKE_KINDS", &file))?;
    let kinds = |line: &str| line.parse::<u64>().unwrap();
    let kinds: Vec<_> = fs::read_to_string(file)?.lines().map(kinds).collect();
    assert!(matches!(kinds[..], [a, b] if a == b && a != 0), "{kinds:?}");
    Ok(())
}

#[test]
fn rounds_add_up_across_runs_of_one_setup() -> Result<()> {
    let folder = tempdir()?;
    let rounds_after = |more: &str| -> Result<Vec<String>> {
        let arguments = format!("threads --tools untraced {more}");
        let tables = stdout_of(&mut on_the_fake(&folder, &arguments)?)?;
        let rows = rows(&tables, &["untraced"]);
        Ok(rows.iter().map(|row| row[ROUNDS].to_owned()).collect())
    };
    assert_eq!(rounds_after("--rounds 2")?, ["2"]);
    // An editor may take the last line's end away.
    let file = folder.path().join("overhead.jsonl");
    fs::write(&file, fs::read_to_string(&file)?.trim_end())?;
    assert_eq!(rounds_after("--rounds 3")?, ["5"]);
    assert_eq!(rounds_after("--rounds 1 --shorten 2")?, ["5", "1"]);
    Ok(())
}

#[test]
fn a_tool_that_did_not_load_gives_no_time() -> Result<()> {
    let folder = tempdir()?;
    let mut command = on_the_fake(&folder, "threads --rounds 2")?;
    let (tables, messages) = failure_of(command.env("FAKE_NO_INJECTION", "1"))?;
    assert_contains(&messages, "round 1, count-only failed: it counted nothing");
    assert_contains(&messages, "round 1, cuprof failed: it saw no kernel");
    assert_eq!(messages.matches(" failed: it").count(), 2);
    assert_eq!(row(&tables, &["cuprof"])[..2], ["0, 1 failed", "-"]);
    assert_eq!(row(&tables, &["untraced"])[ROUNDS], "2");
    let target = row(&tables, &["threads", "time, cuprof / count-only"]);
    assert_eq!(target, ["1.03", "-", "not measured"]);
    let target = row(&tables, &["threads", "lost by cuprof, in its worst run"]);
    assert_eq!(target, ["0", "-", "a run failed"]);
    Ok(())
}

#[test]
fn a_peer_that_fails_is_named_and_the_rest_is_kept() -> Result<()> {
    for (fault, message) in [
        ("refuses", "\n    nsys: not today\n"),
        ("writes-nothing", "nsys failed: it wrote no trace"),
    ] {
        let folder = tempdir()?;
        let arguments = "graph --tools untraced,nsys --shorten 1000 --rounds 1";
        let (tables, messages) =
            failure_of(on_the_fake(&folder, arguments)?.env("FAKE_NSYS", fault))?;
        assert_contains(&messages, message);
        assert_eq!(row(&tables, &["untraced"])[ROUNDS], "1");
    }
    Ok(())
}

#[test]
fn a_run_that_hangs_is_ended_with_its_children() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("sleeper");
    let arguments = "graph --tools untraced,nsys --shorten 1000 --rounds 1 --timeout 3";
    let mut command = on_the_fake(&folder, arguments)?;
    let (tables, messages) =
        failure_of(command.env("FAKE_NSYS", "hangs").env("FAKE_SLEEPER", &file))?;
    assert_contains(&messages, "nsys failed: it was ended after 3s");
    assert_eq!(row(&tables, &["untraced"])[ROUNDS], "1");
    // A process that has ended has no command line, even if nothing has waited for it.
    let sleeper = format!("/proc/{}/cmdline", fs::read_to_string(file)?.trim());
    let has_ended = |_| {
        thread::sleep(Duration::from_millis(10));
        fs::read(&sleeper).unwrap_or_default().is_empty()
    };
    assert!((0..1000).any(has_ended));
    Ok(())
}

#[test]
fn bad_input_is_refused_before_any_run() -> Result<()> {
    let folder = tempdir()?;
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, "mine")?;
    for (arguments, message) in [
        ("graph --results notes.txt", "line 1 of \"notes.txt\""),
        ("graph --results no/file", "cannot write \"no/file\""),
        ("graph --cores many", "cannot run on the cores \"many\""),
        ("graph --other-cuprof absent", "cannot find \"absent\""),
        ("graph --tools proton", "none of those tools can run graph"),
    ] {
        let error = error_of(&mut on_the_fake(&folder, arguments)?)?;
        assert_contains(&error, message);
        assert!(!error.contains("round 1"), "{error}");
    }
    assert_eq!(fs::read_to_string(notes)?, "mine");

    let mut command = on_the_fake(&folder, "")?;
    Libcuda::Stub(13000).select(&mut command)?;
    assert_contains(&error_of(&mut command)?, "the benchmark needs a GPU");
    Ok(())
}
