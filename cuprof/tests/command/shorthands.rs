//! Command lines that leave out `--`, the subcommand or the file, or that name folders.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, error_of, stdout_of};
use serde_json::json;

use crate::{json_of, sample, text, typed};

/// Returns a folder with copies of samples. Each pair has a sample's name, and its copy's path.
fn with_samples(copies: &[(&str, &str)]) -> Result<Cuprof> {
    let cuprof = Cuprof::new()?;
    for (name, path) in copies {
        let path = cuprof.folder().join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::copy(sample(name), path)?;
    }
    Ok(cuprof)
}

#[test]
fn the_commands_own_words_reach_it_with_or_without_the_dashes() -> Result<()> {
    let cuprof = with_samples(&[("tour", "a.cuprof"), ("tour", "echo/old.cuprof")])?;
    for (arguments, printed) in [
        ("echo -o x --help -- y", "-o x --help -- y"),
        ("echo a.cuprof", "a.cuprof"),
        ("echo report", "report"),
        ("--output=b.cuprof echo --force", "--force"),
        ("record --api none echo --api all", "--api all"),
        ("-- echo -- x", "-- x"),
    ] {
        let output = stdout_of(&mut typed(&cuprof, arguments)?)?;
        assert_eq!(output.trim_end(), printed, "{arguments}");
    }
    let recorded = json_of(&cuprof, "b.cuprof --json")?;
    assert_eq!(recorded.0["recordings"][0]["command"], "echo --force");
    Ok(())
}

#[test]
fn a_mistyped_line_runs_nothing_and_says_why() -> Result<()> {
    let cuprof = with_samples(&[("tour", "a.cuprof")])?;
    for name in ["train.py", "app"] {
        fs::write(cuprof.folder().join(name), "")?;
    }
    for (arguments, status, why) in [
        ("reprot a.cuprof", 127, "`cuprof report`?"),
        ("--api none export", 127, "cuprof export ..."),
        ("train.py", 127, "cuprof python train.py"),
        ("app", 127, "cuprof ./app"),
        ("A=1 echo", 127, "Set variables before"),
        ("-o a.html a.cuprof", 2, "cuprof export FILE"),
        ("--top x a.cuprof", 2, "invalid value 'x'"),
        ("--stack none echo", 2, "'--stacks'"),
        ("a.cuprof --tpo 3", 2, "--tpo"),
        ("b.cuprof", 1, "cannot read \"b.cuprof\""),
    ] {
        let output = typed(&cuprof, arguments)?.output()?;
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        assert_contains(text(&output.stderr), why);
        assert_eq!(fs::read_dir(cuprof.folder())?.count(), 3);
    }
    let missing = typed(&cuprof, "pyton train.py")?.output()?;
    assert!(!text(&missing.stderr).contains("Did you mean"));
    Ok(())
}

#[test]
fn a_recording_alone_is_reported() -> Result<()> {
    let cuprof = with_samples(&[("tour", "runs/a.cuprof"), ("tour", "unnamed")])?;
    let expected = json_of(&cuprof, "report runs/a.cuprof --json")?;
    for arguments in [
        "runs/a.cuprof --json",
        "--top 3 --json runs/a.cuprof",
        "unnamed --json",
        "runs --json",
    ] {
        assert_eq!(
            json_of(&cuprof, arguments)?.rows("kernels"),
            expected.rows("kernels")
        );
    }
    Ok(())
}

#[test]
fn with_no_file_the_newest_is_taken_and_named() -> Result<()> {
    assert_contains(
        &error_of(&mut typed(&Cuprof::new()?, "report")?)?,
        "this folder has no recording",
    );
    let copies = [
        ("tour", "b.cuprof"),
        ("graph", "b.cuprof.gz"),
        ("train", "c.cuprof"),
    ];
    let cuprof = with_samples(&copies)?;
    let later = SystemTime::now() + Duration::from_secs(60);
    File::open(cuprof.folder().join("b.cuprof.gz"))?.set_modified(later)?;
    for command in ["report", "export -o - --format csv"] {
        let output = typed(&cuprof, command)?.output()?;
        assert_contains(text(&output.stderr), "\"b.cuprof.gz\", the newest of 3");
        let named = stdout_of(typed(&cuprof, command)?.arg("b.cuprof.gz"))?;
        assert_eq!(text(&output.stdout), named);
    }
    Ok(())
}

#[test]
fn a_folder_stands_for_its_recordings_and_nothing_else() -> Result<()> {
    let cuprof = with_samples(&[
        ("tour", "run/1.cuprof"),
        ("graph", "run/0.cuprof"),
        ("graph", "run/._0.cuprof"),
        ("train", "run/older/2.cuprof"),
        ("train", "none/notes.txt"),
    ])?;
    stdout_of(
        Command::new("gzip")
            .arg("--keep")
            .arg(cuprof.folder().join("run/0.cuprof")),
    )?;
    let files = json_of(&cuprof, "report run/ --json")?.column("recordings", "file");
    assert_eq!(files, json!(["run/0.cuprof", "run/1.cuprof"]));
    for arguments in [
        "none",
        "export none -o a.csv",
        "diff run none",
        "pause none",
    ] {
        assert_contains(
            &error_of(&mut typed(&cuprof, arguments)?)?,
            "has no recording",
        );
    }
    Ok(())
}

#[test]
fn folders_are_compared_as_whole_runs() -> Result<()> {
    let cuprof = with_samples(&[
        ("graph", "before/0.cuprof"),
        ("before", "before/1.cuprof"),
        ("graph", "after/0.cuprof"),
        ("after", "after/1.cuprof"),
    ])?;
    let diff = json_of(&cuprof, "diff before/ after/ --json")?;
    assert_eq!(diff.0["recordings_before"], 2);
    let kernels = json_of(&cuprof, "after --json")?.column("gpus", "kernels");
    assert_eq!(kernels, json!([1000, 200]));
    assert_eq!(diff.0["total"]["after"]["count"], 1200);

    let checked = typed(&cuprof, "diff before after --fail-above 5")?.output()?;
    assert_eq!(checked.status.code(), Some(3));
    assert_contains(text(&checked.stdout), "and 1 more\nAfter:  after/0.cuprof");

    // A run that lacks a rank would pass for a faster one.
    fs::remove_file(cuprof.folder().join("after/1.cuprof"))?;
    let error = error_of(&mut typed(&cuprof, "diff before after --fail-above 5")?)?;
    assert_contains(&error, "2 in \"before\" and 1 in \"after\"");
    let warnings = &json_of(&cuprof, "diff before after --json")?.0["warnings"];
    assert_contains(&warnings.to_string(), "more recordings");

    // So would a run in which a rank fell back to the CPU.
    stdout_of(&mut typed(&cuprof, "-o after/1.cuprof true")?)?;
    let error = error_of(&mut typed(&cuprof, "diff before after --fail-above 5")?)?;
    assert_contains(&error, "2 in \"before\" and 1 in \"after\"");
    Ok(())
}
