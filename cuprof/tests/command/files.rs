//! The file: its name, what it may replace, and a disk that fills.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use fixtures::{Cuprof, Fake, assert_contains, error_of, stdout_of};
use serde_json::json;

use crate::{scripted, scripted_program, start, text};

fn names(cuprof: &Cuprof) -> Result<Vec<String>> {
    let entries = fs::read_dir(cuprof.folder())?.flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().display().to_string())
        .collect();
    names.sort();
    Ok(names)
}

#[test]
fn a_name_has_the_host_the_rank_and_the_process() -> Result<()> {
    let (cuprof, host) = (
        Cuprof::new()?,
        fs::read_to_string("/proc/sys/kernel/hostname")?,
    );
    let mut expected = Vec::new();
    for (flags, name) in [
        (&["-o", "%%%p.%r.%h"][..], "%P.3.H"),
        (&["record"], "cuprof-H-3-P.cuprof"),
    ] {
        let mut command = cuprof.command()?;
        command
            .args(flags)
            .args(["--", "true"])
            .env("SLURM_PROCID", "3");
        let mut child = command.stderr(Stdio::null()).spawn()?;
        expected.push(
            name.replace('P', &child.id().to_string())
                .replace('H', host.trim()),
        );
        assert!(child.wait()?.success());
    }
    assert_eq!(names(&cuprof)?, expected);
    Ok(())
}

#[test]
fn each_processs_rank_is_stored() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = cuprof.record(&[])?;
    Fake::select_for_injection(command.env("SLURM_PROCID", "5"))?;
    let script = r#"RANK=0 "$0" init launch 1 a 9; RANK=1 "$0" init launch 1 a 99; "$0" init"#;
    stdout_of(command.args(["sh", "-c", script]).arg(scripted_program()))?;
    let report = cuprof.report(&[])?;
    assert_eq!(report.column("processes", "rank"), json!([0, 1, 5]));
    assert_eq!(report.0["slowest_rank"], 1);
    Ok(())
}

#[test]
fn nothing_is_replaced_unasked_or_for_a_command_that_cannot_run() -> Result<()> {
    let cuprof = Cuprof::new()?;
    fs::write(cuprof.file(), "precious")?;
    for (flags, why) in [
        (&["-o", "test.cuprof"][..], "it exists. Add --force"),
        (&["-o", ".", "--force"], "not a regular file"),
        (&["-o", "no/folder"], "cannot create \"no/folder\""),
    ] {
        assert_contains(
            &error_of(cuprof.command()?.args(flags).args(["--", "touch", "ran"]))?,
            why,
        );
    }
    cuprof.record(&[])?.arg("no-such-command").output()?;
    assert_eq!(names(&cuprof)?, ["test.cuprof"]);
    assert_eq!(fs::read_to_string(cuprof.file())?, "precious");

    // Whoever still has the old file open does not share the new one.
    fs::hard_link(cuprof.file(), cuprof.folder().join("old"))?;
    stdout_of(&mut scripted(&cuprof, &[], "init launch 1 a 9")?)?;
    cuprof.report(&[])?.assert_whole();
    assert_eq!(fs::read_to_string(cuprof.folder().join("old"))?, "precious");
    Ok(())
}

/// A limit on the size of files does to a write what a full disk does.
#[test]
fn a_full_disk_does_not_harm_the_program() -> Result<()> {
    for kib in ["0", "8"] {
        let cuprof = Cuprof::new()?;
        let inner = scripted(
            &cuprof,
            &[],
            "init launch 3 first 9 sleep 1500 launch 200000 a 9 say done exit 4",
        )?;
        let mut limited = Command::new("bash");
        Fake::select_for_injection(limited.current_dir(cuprof.folder()))?;
        limited.args(["-c", "ulimit -f $0; exec \"$@\"", kib]);
        let output = limited
            .arg(inner.get_program())
            .args(inner.get_args())
            .output()?;
        assert_eq!(
            (output.status.code(), text(&output.stdout)),
            (Some(4), "done\n")
        );
        assert_contains(text(&output.stderr), "cannot write \"test.cuprof\"");
        if kib != "0" {
            let report = cuprof.report(&[])?;
            report.assert_incomplete("could not write");
            assert_eq!(report.row("kernels", "first")?["count"], 3);
        }
    }
    Ok(())
}

#[test]
fn a_replaced_recording_or_export_keeps_its_mode() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let files = [cuprof.file(), cuprof.folder().join("test.csv")];
    for mode in [0o600, 0o640, 0o666] {
        for file in &files {
            fs::write(file, "old")?;
            fs::set_permissions(file, Permissions::from_mode(mode))?;
        }
        stdout_of(&mut scripted(&cuprof, &[], "init launch 1 a 9")?)?;
        stdout_of(
            cuprof
                .command()?
                .args(["export", "test.cuprof", "-fo", "test.csv"]),
        )?;
        for file in &files {
            assert_ne!(fs::read(file)?, b"old");
            assert_eq!(file.metadata()?.permissions().mode() & 0o777, mode);
        }
    }
    Ok(())
}

#[test]
fn a_recording_that_is_being_written_is_not_replaced() -> Result<()> {
    let cuprof = Cuprof::new()?;
    // The first round creates the file, and the second replaces it.
    for _ in 0..2 {
        let script = "init launch 3 first 9 say ready read";
        let (first, mut lines) = start(&mut scripted(&cuprof, &[], script)?)?;
        lines.next().unwrap()?;
        let error = error_of(cuprof.record(&[])?.args(["touch", "ran"]))?;
        assert_contains(&error, "another cuprof is recording to it");
        assert_contains(text(&first.wait_with_output()?.stderr), "first");
        assert_eq!(cuprof.report(&[])?.column("kernels", "count"), json!([3]));
        assert_eq!(names(&cuprof)?, ["test.cuprof"]);
    }
    Ok(())
}

#[test]
fn a_recording_survives_what_the_job_does_to_its_folder() -> Result<()> {
    let await_summary = "until grep -q mine summary; do sleep 0.05; done; rm -r out";
    for (flags, action, place) in [
        ("", "rm out/run.cuprof", "out/run.cuprof"),
        ("", "rm -r out", "out/run.cuprof"),
        ("", "rm -r out; sleep 0.6; mkdir out", "out/run.cuprof"),
        ("", "mv out old", "old/run.cuprof"),
        (
            "",
            "rm out/*; echo theirs > out/run.cuprof",
            "out/run-2.cuprof",
        ),
        ("", "rm -r out; touch out", "run.cuprof"),
        ("--duration=5", await_summary, "out/run.cuprof"),
    ] {
        let cuprof = Cuprof::new()?;
        let summary = cuprof.folder().join("summary");
        fs::create_dir(cuprof.folder().join("out"))?;
        let mut command = cuprof.command()?;
        Fake::select_for_injection(command.stderr(fs::File::create(&summary)?))?;
        command
            .args(flags.split_whitespace())
            .args(["-o", "out/run.cuprof", "--"]);
        let job = format!(r#""$0" init launch 3 mine 9; {action}"#);
        assert!(
            command
                .args(["sh", "-ec", &job])
                .arg(scripted_program())
                .status()?
                .success()
        );

        let summary = fs::read_to_string(summary)?;
        assert_contains(&summary, "mine");
        assert_contains(&summary, &format!("{place}\"\n"));
        fs::rename(cuprof.folder().join(place), cuprof.file())?;
        let report = cuprof.report(&[])?;
        report.assert_whole();
        assert_eq!(report.column("kernels", "count"), json!([3]), "{action}");
    }
    Ok(())
}

#[test]
fn a_recording_never_gets_the_name_of_an_export() -> Result<()> {
    let cuprof = Cuprof::new()?;
    for name in [
        "run.html",
        "run.JSON",
        "run.csv",
        "run.parquet",
        "run.pftrace",
    ] {
        let mut command = cuprof.command()?;
        let output = command.args(["-fo", name, "--", "touch", "ran"]).output()?;
        assert_eq!(output.status.code(), Some(2));
        let advice = format!("cuprof export \"run.cuprof\" -o {name:?}");
        assert_contains(text(&output.stderr), &advice);
    }
    assert_eq!(names(&cuprof)?, [""; 0]);
    Ok(())
}

#[test]
fn a_full_stdout_is_an_error_and_a_closed_pipe_is_not() -> Result<()> {
    let cuprof = Cuprof::new()?;
    stdout_of(&mut scripted(&cuprof, &[], "init launch 1 a 9")?)?;
    let exports = ["perfetto", "chrome", "csv", "parquet", "html"]
        .map(|format| format!("export test.cuprof -o - --format {format}"));
    let others = [
        "--help",
        "--version",
        "report test.cuprof",
        "report --json test.cuprof",
        "diff test.cuprof test.cuprof",
        "doctor",
    ];
    for arguments in exports.iter().map(String::as_str).chain(others) {
        let mut command = cuprof.command()?;
        command.args(arguments.split(' '));
        let full = command.stdout(fs::File::create("/dev/full")?).output()?;
        assert_eq!(full.status.code(), Some(1), "{arguments}");
        assert_contains(text(&full.stderr), "No space left on device");

        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let closed = command.stdout(writer).output()?;
        assert_eq!(text(&closed.stderr), "", "{arguments}");
    }
    Ok(())
}
