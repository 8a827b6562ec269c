//! `cuprof export`'s file. `../readers/` tests what is in it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, error_of, stdout_of, workspace};

use crate::{scripted, text};

fn with_a_sample() -> Result<Cuprof> {
    let cuprof = Cuprof::new()?;
    fs::copy(
        workspace().join("cuprof/samples/train.cuprof"),
        cuprof.file(),
    )?;
    Ok(cuprof)
}

fn export(cuprof: &Cuprof, arguments: &str) -> Result<Command> {
    let mut command = cuprof.command()?;
    command
        .args(["export", "test.cuprof"])
        .args(arguments.split(' '));
    Ok(command)
}

#[test]
fn the_ending_chooses_the_format_unless_a_flag_does() -> Result<()> {
    let cuprof = with_a_sample()?;
    for (arguments, start) in [
        ("a.CSV", "file,host,"),
        ("a.json", "{\"display"),
        ("a.html", "<!doctype html>"),
        ("a.parquet", "PAR1"),
        ("a.pftrace", "\n"),
        ("b.json --format csv", "file,host,"),
    ] {
        stdout_of(&mut export(&cuprof, &format!("-o {arguments}"))?)?;
        let name = arguments.split(' ').next().unwrap();
        assert!(fs::read(cuprof.folder().join(name))?.starts_with(start.as_bytes()));
    }
    Ok(())
}

#[test]
fn a_wrong_request_replaces_nothing_and_leaves_nothing() -> Result<()> {
    let (cuprof, old) = (with_a_sample()?, "old.csv");
    fs::write(cuprof.folder().join(old), "precious")?;
    for (arguments, why) in [
        ("-o old.csv", "it exists. Add --force"),
        (
            "-o old.csv --force --range stepp",
            "no NVTX range is called",
        ),
        ("-o old.csv --force missing", "cannot read \"missing\""),
        ("-o test.cuprof --force --format csv", "it is a recording"),
        ("-o . --force --format csv", "not a regular file"),
        ("-o no/folder.csv", "cannot create \"no/folder.csv\""),
        ("-o out/ --format csv", "not a folder"),
    ] {
        assert_contains(&error_of(&mut export(&cuprof, arguments)?)?, why);
    }

    // A limit on the size of files does to a write what a full disk does.
    let (inner, mut limited) = (export(&cuprof, "-o old.csv --force")?, Command::new("bash"));
    limited.current_dir(cuprof.folder()).args([
        "-c",
        "trap '' XFSZ; ulimit -f 8; exec \"$@\"",
        "-",
    ]);
    let error = error_of(limited.arg(inner.get_program()).args(inner.get_args()))?;
    assert_contains(&error, "cannot write \"old.csv\"");

    assert_eq!(fs::read_to_string(cuprof.folder().join(old))?, "precious");
    assert_eq!(cuprof.folder().read_dir()?.count(), 2);
    cuprof.report(&[])?.assert_whole();
    Ok(())
}

#[test]
fn it_ends_quietly_if_its_reader_does() -> Result<()> {
    let cuprof = with_a_sample()?;
    for format in ["csv", "chrome", "perfetto", "html", "parquet", "kineto"] {
        let mut command = export(&cuprof, &format!("-o - --format {format}"))?;
        let output = fixtures::output_into_closed_pipe(&mut command)?;
        assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
    }
    Ok(())
}

#[test]
fn what_a_recording_lacks_is_said_and_a_name_that_is_not_utf_8_is_text() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut record = scripted(&cuprof, &[], "init drop 3 launch 1")?;
    record.arg(OsStr::from_bytes(b"a\xffb")).arg("9").output()?;
    for format in ["csv", "chrome"] {
        let output = export(&cuprof, &format!("-o - --format {format}"))?.output()?;
        assert_contains(text(&output.stdout), "a\u{fffd}b");
        assert_contains(text(&output.stderr), "3 records were dropped");
    }
    Ok(())
}

/// With an arena of glibc's for each thread, some of these limits would end it, though not the lowest.
#[test]
fn several_files_are_exported_under_any_limit_on_the_address_space() -> Result<()> {
    let (cuprof, samples) = (Cuprof::new()?, fixtures::workspace().join("cuprof/samples"));
    let program = cuprof.command()?.get_program().to_owned();
    for mib in (100..=260).step_by(20) {
        let script = format!(
            r#"ulimit -v {}; exec "$0" export train.cuprof tour.cuprof --format parquet -o - >/dev/null"#,
            mib << 10
        );
        let mut shell = std::process::Command::new("sh");
        stdout_of(
            shell
                .args(["-c", &script])
                .arg(&program)
                .current_dir(&samples),
        )?;
    }
    Ok(())
}
