//! Running rounds.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, iter, thread};

use anyhow::Result;
use fixtures::{Fake, Libcuda, Release, assert_contains, error_of, stdout_of};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use tempfile::{TempDir, tempdir, tempdir_in};

use crate::{overhead, row, rows};

const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-ins");

/// The columns after a tool's name.
const ROUNDS: usize = 0;
const CPU: usize = 4;
const MIB: usize = 6;
const RECORDERS_MIB: usize = 7;
const KERNELS: usize = 8;
const CALLS: usize = 9;
const BYTES: usize = 10;
const LOST: usize = 11;

fn on_the_fake(folder: &TempDir, arguments: &str) -> Result<Command> {
    with_stand_ins(overhead(folder, arguments))
}

fn with_stand_ins(mut command: Command) -> Result<Command> {
    Fake::select_for_measuring(Release::DEFAULT, &mut command)?;
    let stand_ins = Path::new(STAND_INS).to_owned();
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
    let tools = "untraced,count-only,count-once,count-once-with-calls,cuprof,cuprof-no-stacks,\
                 cuprof-native-stacks,cuprof-no-api,cuprof-paused,cuprof-paused-no-stacks,\
                 cuprof-duty,nsys";
    let arguments = format!("launches --tools {tools} --shorten 100 --rounds 2 --processes 24");
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, &arguments)?)?;
    // A warm-up of 3 comes before 21 turns of 40, each with a lead-in of 5.
    let seen = |tool| row(&tables, &[tool])[KERNELS..=CALLS].join(" ");
    for tool in [
        "count-only",
        "cuprof",
        "cuprof-no-stacks",
        "cuprof-native-stacks",
    ] {
        assert_eq!(seen(tool), "948 948", "{tool}");
    }
    assert_eq!(seen("cuprof-no-api"), "948 0");
    assert_eq!(seen("cuprof-paused"), "45 45");
    assert_eq!(seen("cuprof-paused-no-stacks"), "45 45");
    assert_eq!(seen("count-once"), "45 0");
    // Calls are traced from the start, so the warm-up and the turn before the resume have them too.
    assert_eq!(seen("count-once-with-calls"), "45 93");
    assert_eq!(seen("untraced"), "- -");
    assert_eq!(row(&tables, &["cuprof-duty"])[ROUNDS], "2");
    assert_eq!(row(&tables, &["nsys"])[BYTES], "8.4");
    let lost = row(&tables, &["launches", "lost by cuprof, in its worst run"]);
    assert_eq!(lost, ["0", "0", "met"]);
    assert_contains(&tables, ", nsys 1.2");
    assert_contains(&tables, "; shortened 100 times\n");
    Ok(())
}

#[test]
fn each_variant_of_the_client_counts_everything() -> Result<()> {
    let tools = "count-large-buffers,count-unzeroed,count-monotonic-clock,\
                 count-system-thread-ids,count-pinned,count-subscribed,count-flushing";
    let arguments = format!("launches --tools {tools} --shorten 10 --rounds 1");
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, &arguments)?)?;
    for tool in tools.split(',') {
        assert_eq!(
            row(&tables, &[tool])[KERNELS..=CALLS],
            ["9453"; 2],
            "{tool}"
        );
    }
    Ok(())
}

#[test]
fn the_other_workloads_launch_what_they_should() -> Result<()> {
    let arguments = "threads graph long-launches twenty-million long-training generation \
                     --tools cuprof --shorten 1000 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let kernels: Vec<_> = rows(&tables, &["cuprof"])
        .iter()
        .map(|row| row[KERNELS])
        .collect();
    assert_eq!(kernels, ["180", "4500", "45", "4004", "14", "20004"]);
    let growth = "MiB of growth in the recorder, cuprof's worst run";
    assert!(row(&tables, &["long-training", growth])[1].parse::<f64>()? >= 0.0);
    Ok(())
}

#[test]
fn a_whole_graph_counts_for_its_kernels() -> Result<()> {
    let arguments = "graph --tools cuprof-whole-graphs --shorten 1000 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let seen = row(&tables, &["cuprof-whole-graphs"]);
    assert_eq!(
        [seen[KERNELS], seen[CALLS], seen[LOST]],
        ["4500", "45", "0"]
    );
    Ok(())
}

#[test]
fn pytorch_runs_under_its_own_profilers_too() -> Result<()> {
    let folder = tempdir()?;
    let file = folder.path().join("nsys");
    let mut command = on_the_fake(&folder, "generation --rounds 1")?;
    let tables = stdout_of(command.env("FAKE_NSYS_ARGUMENTS", &file))?;
    let seen = |tool| row(&tables, &[tool])[KERNELS..=BYTES].join(" ");
    assert_eq!(row(&tables, &["cuprof"])[KERNELS], "570");
    assert_eq!(seen("torch-profiler"), "12 12 100.0");
    assert_eq!(seen("proton"), "12 - 20.0");
    assert_contains(&fs::read_to_string(file)?, " --cuda-graph-trace=node ");
    Ok(())
}

/// Returns a command for a copy of `overhead` whose cuprof is the stand-in for `cuprof top`.
fn with_top(folder: &TempDir, arguments: &str) -> Result<Command> {
    let (built, copy) = (
        Path::new(env!("CARGO_BIN_EXE_overhead")),
        folder.path().join("overhead"),
    );
    fs::hard_link(built, &copy)?;
    symlink(
        built.with_file_name("examples"),
        copy.with_file_name("examples"),
    )?;
    symlink(
        Path::new(STAND_INS).join("cuprof"),
        copy.with_file_name("cuprof"),
    )?;
    let mut command = Command::new(copy);
    command.args(arguments.split(' ')).current_dir(folder);
    with_stand_ins(command)
}

#[test]
fn each_round_starts_top_and_ends_it() -> Result<()> {
    let folder = tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let file = folder.path().join("top");
    let mut command = with_top(&folder, "launches --tools untraced,top --rounds 2")?;
    let tables = stdout_of(command.env("FAKE_TOP", &file))?;
    assert_eq!(fs::read_to_string(file)?, "started\nended\n".repeat(2));
    for tool in ["untraced", "top"] {
        assert_eq!(row(&tables, &[tool])[ROUNDS], "2");
    }
    for target in ["time, top / untraced", "% of a core, top"] {
        assert_ne!(row(&tables, &["launches", target])[2], "not measured");
    }
    Ok(())
}

#[test]
fn a_top_with_no_counters_gives_no_time() -> Result<()> {
    let folder = tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut command = with_top(&folder, "launches --tools top")?;
    command.env("FAKE_TOP", folder.path().join("top"));
    let (_, messages) = failure_of(command.env("FAKE_COUNTERS", "busy"))?;
    assert_contains(
        &messages,
        r#"top failed: it had no counters: {"state":"busy"}"#,
    );
    Ok(())
}

#[test]
fn a_top_that_fails_spoils_nothing_else() -> Result<()> {
    let folder = tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let arguments = "launches --tools count-only,top --shorten 100 --rounds 2";
    let (tables, messages) = failure_of(&mut with_top(&folder, arguments)?)?;
    let message = "top failed: it ended by itself\n    cuprof: not today";
    assert_contains(&messages, message);
    assert_eq!(row(&tables, &["top"])[ROUNDS], "0, 1 failed");
    assert_eq!(row(&tables, &["count-only"])[ROUNDS], "2");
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
    let arguments = "threads --tools cuprof-no-stacks,count-only --shorten 1000 --rounds 1";
    let tables = stdout_of(on_the_fake(&folder, arguments)?.env("FAKE_DROPS", "1"))?;
    assert_eq!(row(&tables, &["cuprof-no-stacks"])[LOST], "5");
    assert_eq!(row(&tables, &["count-only"])[LOST], "5");
    let target = row(&tables, &["threads", "time, cuprof-no-stacks / count-only"]);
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
fn the_last_core_launches_under_every_tool() -> Result<()> {
    let allowed = sched_getaffinity(Pid::this())?;
    let cores: Vec<_> = (0..CpuSet::count())
        .filter(|&core| allowed.is_set(core) == Ok(true))
        .collect();
    let (first, last) = (cores[0], cores[cores.len() - 1]);
    for (flag, core) in [(String::new(), last), (format!("--cores {first}"), first)] {
        let folder = tempdir()?;
        let file = folder.path().join("cores");
        let arguments = format!("graph --shorten 1000 --rounds 1 {flag}");
        stdout_of(on_the_fake(&folder, &arguments)?.env("FAKE_CORES", &file))?;
        // Each of seven tools has 21 turns and their lead-ins.
        assert_eq!(
            fs::read_to_string(file)?,
            format!("{core}\n").repeat(7 * 42)
        );
    }
    Ok(())
}

#[test]
fn nothing_starts_that_would_not_fit() -> Result<()> {
    // Pausing alone takes longer than that.
    let arguments = "launches threads --tools count-only,count-once --shorten 100 --seconds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let only = row(&tables, &["count-only"]);
    assert_eq!([only[ROUNDS], only[KERNELS]], ["1", "273"]);
    Ok(())
}

#[test]
fn the_programs_memory_and_the_recorders_are_apart() -> Result<()> {
    // Until it runs the workload, the new process has the memory of `overhead`, which has read
    // cuprof's large file for the checksum.
    let arguments = "threads --tools untraced,cuprof,nsys --shorten 1000 --rounds 1";
    let tables = stdout_of(&mut on_the_fake(&tempdir()?, arguments)?)?;
    let [untraced, cuprof, nsys] = ["untraced", "cuprof", "nsys"].map(|tool| row(&tables, &[tool]));
    assert!((1..20).contains(&untraced[MIB].parse::<u32>()?), "{tables}");
    assert!(cuprof[RECORDERS_MIB].parse::<u32>()? > 0);
    assert!(cuprof[CPU].parse::<f64>()? > 0.0);
    assert_eq!([untraced[RECORDERS_MIB], nsys[MIB], nsys[CPU]], ["-"; 3]);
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
    assert_contains(&messages, "threads, count-only failed: it counted nothing");
    assert_contains(&messages, "threads, cuprof failed: it saw no ");
    assert_eq!(messages.matches(" failed: it").count(), 3);
    assert_eq!(row(&tables, &["cuprof"])[..2], ["0, 1 failed", "-"]);
    assert_eq!(row(&tables, &["untraced"])[ROUNDS], "2");
    let target = row(&tables, &["threads", "time, cuprof-no-stacks / count-only"]);
    assert_eq!(target, ["1.02", "-", "not measured"]);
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
    assert_contains(&messages, "nsys failed: it had not started after");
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
fn a_worker_that_fails_in_a_turn_leaves_the_others_their_turns() -> Result<()> {
    for (fault, message) in [
        (
            "FAKE_CRASH",
            "count-only failed: it ended with exit status: 3 during a turn",
        ),
        (
            "FAKE_HANG",
            "count-only failed: its turn had not ended after 3s",
        ),
    ] {
        let folder = tempdir()?;
        let arguments = "launches --tools untraced,count-only --shorten 100 --rounds 2 --processes 4 --timeout 3";
        let (tables, messages) = failure_of(on_the_fake(&folder, arguments)?.env(fault, "1"))?;
        assert_contains(&messages, message);
        assert_contains(&messages, "each has taken 20 turns");
        let shown = messages.matches("\n    out of luck").count();
        assert_eq!(shown, usize::from(fault == "FAKE_CRASH"));
        assert_eq!(row(&tables, &["count-only"])[ROUNDS], "0, 2 failed");
        assert_eq!(row(&tables, &["untraced"])[ROUNDS], "2");
    }
    Ok(())
}

#[test]
fn a_failure_under_cuprof_has_the_programs_status_and_traceback() -> Result<()> {
    let messages_after = |failure| -> Result<String> {
        let folder = tempdir()?;
        let mut command = on_the_fake(&folder, "launch-bound --tools cuprof --rounds 1")?;
        Ok(failure_of(command.env("FAKE_PYTHON_FAILURE", failure))?.1)
    };
    let messages = messages_after("exception")?;
    assert_contains(&messages, "it ended with exit status: 1 during a turn");
    assert_contains(&messages, "\n    RuntimeError: out of luck\n");
    let messages = messages_after("signal")?;
    assert_contains(&messages, "it ended with signal: 9 (SIGKILL) during a turn");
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
        assert!(!error.contains("started"), "{error}");
    }
    assert_eq!(fs::read_to_string(notes)?, "mine");

    let mut command = on_the_fake(&folder, "")?;
    Libcuda::Stub(13000).select(&mut command)?;
    assert_contains(&error_of(&mut command)?, "the benchmark needs a GPU");
    Ok(())
}
