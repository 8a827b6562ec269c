//! `cuprof view` and the file of `diff --html`. `../readers/` tests what the pages show.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, error_of, stdout_of};

use crate::{sample, typed};

fn with_a_sample() -> Result<Cuprof> {
    let cuprof = Cuprof::new()?;
    fs::copy(sample("tour"), cuprof.file())?;
    Ok(cuprof)
}

/// Returns the command, with only the test's folder on its path. So no real browser starts.
fn view(cuprof: &Cuprof, arguments: &str) -> Result<Command> {
    let mut command = typed(cuprof, arguments)?;
    command.env("PATH", cuprof.folder());
    Ok(command)
}

/// Stands in for the desktop's opener, and writes down the file that it is given.
fn install_opener(cuprof: &Cuprof) -> Result<()> {
    let opener = cuprof.folder().join("xdg-open");
    fs::write(
        &opener,
        "#!/bin/sh\ntest -s \"$1\" && printf %s \"$1\" >opened\n",
    )?;
    Ok(fs::set_permissions(
        opener,
        fs::Permissions::from_mode(0o755),
    )?)
}

#[test]
fn it_writes_the_page_of_export_and_opens_it() -> Result<()> {
    let cuprof = with_a_sample()?;
    install_opener(&cuprof)?;
    for (arguments, flags, name) in [
        ("view", "", "test.cuprof.html"),
        // The page of the first command is replaced.
        ("view test.cuprof --to 1h", " --to 1h", "test.cuprof.html"),
        ("view test.cuprof -o other.html", "", "other.html"),
    ] {
        stdout_of(&mut view(&cuprof, arguments)?)?;
        let opened = fs::read_to_string(cuprof.folder().join("opened"))?;
        assert_eq!(opened, cuprof.folder().join(name).to_str().unwrap());
        let export = format!("export test.cuprof --format html -o -{flags}");
        assert!(fs::read_to_string(opened)? == stdout_of(&mut typed(&cuprof, &export)?)?);
    }
    Ok(())
}

#[test]
fn with_no_browser_it_keeps_the_page_and_names_it() -> Result<()> {
    let cuprof = with_a_sample()?;
    let error = error_of(&mut view(&cuprof, "view")?)?;
    assert_contains(&error, "cannot start a browser. Open");
    assert!(cuprof.folder().join("test.cuprof.html").is_file());
    Ok(())
}

#[test]
fn a_file_of_the_users_is_replaced_only_with_force() -> Result<()> {
    let cuprof = with_a_sample()?;
    let own = cuprof.folder().join("test.cuprof.html");
    fs::write(&own, "<!doctype html>\nmine")?;
    assert_contains(
        &error_of(&mut view(&cuprof, "view")?)?,
        "is not a page of cuprof's",
    );
    let diff = "diff test.cuprof test.cuprof --html test.cuprof.html";
    assert_contains(&error_of(&mut typed(&cuprof, diff)?)?, "Add --force");
    assert!(fs::read_to_string(&own)?.ends_with("mine"));

    let text = stdout_of(&mut typed(&cuprof, &format!("{diff} --force"))?)?;
    assert_contains(&text, "Kernels' time");
    assert_contains(&fs::read_to_string(&own)?, "<h1>cuprof diff</h1>");
    Ok(())
}
