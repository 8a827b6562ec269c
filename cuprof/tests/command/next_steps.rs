//! The command that the summary ends with.

use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, Fake, scripted_program, stdout_of};

use crate::text;

const BUSY: &str = "init launch 1 a 9000";
const IDLE: &str = "init launch 1 a 9000 sleep 50 launch 1 b 9000";

/// Records `script`, and returns the summary's last line.
fn next_step(cuprof: &Cuprof, flags: &[&str], script: &str) -> Result<String> {
    let mut command = cuprof.command()?;
    Fake::select_for_injection(&mut command)?;
    let program = cuprof.folder().join("program");
    if !program.exists() {
        std::os::unix::fs::symlink(scripted_program(), program)?;
    }
    let output = command
        .args(flags)
        .arg("./program")
        .args(script.split(' '))
        .output()?;
    let last_line = text(&output.stderr).lines().last().unwrap_or_default();
    Ok(last_line.trim().into())
}

#[test]
fn it_follows_from_what_was_found() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let secret = format!("{BUSY} push --token=abc pop");
    for (script, expected) in [
        ("init", "cuprof doctor".into()),
        (BUSY, format!("cuprof --explain -- ./program {BUSY}")),
        (IDLE, format!("cuprof --stacks native -- ./program {IDLE}")),
        (&secret, "cuprof --explain -- COMMAND".into()),
    ] {
        assert_eq!(next_step(&cuprof, &[], script)?, expected);
    }
    Ok(())
}

#[test]
fn a_shell_runs_it_whatever_the_file_is_called() -> Result<()> {
    let cuprof = Cuprof::new()?;
    for name in ["run", "-my $(run); it's"] {
        let output = format!("--output={name}.cuprof");
        let line = next_step(&cuprof, &[&output, "--stacks", "none"], IDLE)?;
        let mut shell = Command::new("sh");
        shell.args(["-c", &line.replacen("cuprof", "\"$0\"", 1)]);
        stdout_of(
            shell
                .arg(cuprof.command()?.get_program())
                .current_dir(cuprof.folder()),
        )?;
        assert!(
            cuprof.folder().join(format!("{name}.html")).is_file(),
            "{line}"
        );
    }
    Ok(())
}
