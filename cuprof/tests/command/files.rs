//! The file: its name, what it may replace, and a disk that fills.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::Result;
use fixtures::{Cuprof, Fake, assert_contains, error_of, stdout_of};
use serde_json::json;

use crate::{SCRIPTED, scripted, text};

fn names(cuprof: &Cuprof) -> Result<Vec<String>> {
    let entries = fs::read_dir(cuprof.folder())?.flatten();
    let mut names = Vec::from_iter(entries.map(|it| it.file_name().display().to_string()));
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
    stdout_of(command.args(["sh", "-c", script]).arg(&*SCRIPTED))?;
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
