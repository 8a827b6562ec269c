//! The built `cuprof`, around a scripted program and the fake CUPTI.

mod absences;
mod collectives;
mod comparing;
mod counters;
mod endings;
mod explained;
mod explaining;
mod exporting;
mod files;
mod graph_launches;
mod gzipped;
mod hangs;
mod importing;
mod kineto;
mod lines;
mod memory;
mod next_steps;
mod own_profiler;
mod promises;
mod ranges;
mod recording;
mod samples;
mod secrets;
mod shorthands;
mod signals;
mod terminal;
mod top;
mod traces;
mod troubles;
mod viewing;
mod windows;

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::LazyLock;

use anyhow::Result;
use fixtures::{Cuprof, Fake, Release, Report, scripted_program, stdout_of, workspace};

/// The scripted program, under a name that makes cuprof take it for Python.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = scripted_program().with_file_name("python-scripted");
    let _ = fs::remove_file(&path);
    fs::hard_link(scripted_program(), &path).unwrap();
    path
});

/// Returns the command `cuprof FLAGS -- scripted SCRIPT`. The script may start with `python`.
fn scripted(cuprof: &Cuprof, flags: &[&str], script: &str) -> Result<Command> {
    let mut command = cuprof.record(flags)?;
    Fake::select_for_injection(&mut command)?;
    match script.strip_prefix("python ") {
        Some(script) => command.arg(&*PYTHON).args(script.split_whitespace()),
        None => command
            .arg(scripted_program())
            .args(script.split_whitespace()),
    };
    Ok(command)
}

/// Returns the command `cuprof FLAGS --`, on the GPUs of a fake of `release`.
fn recording_on_gpus(cuprof: &Cuprof, release: Release, flags: &str) -> Result<Command> {
    let flags: Vec<_> = flags.split_whitespace().collect();
    let mut command = cuprof.record(&flags)?;
    Fake::select_for_measuring(release, &mut command)?;
    Ok(command)
}

fn run(flags: &[&str], script: &str) -> Result<(Output, Report)> {
    let cuprof = Cuprof::new()?;
    let output = scripted(&cuprof, flags, script)?.output()?;
    Ok((output, cuprof.report(&[])?))
}

/// Starts the command, and returns it with the lines that the program prints. A script's `read`
/// waits until the program's input is closed.
fn start(command: &mut Command) -> Result<(Child, Lines<BufReader<ChildStdout>>)> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    Ok((child, lines))
}

/// Returns the path of one of the real recordings.
fn sample(name: &str) -> PathBuf {
    workspace().join(format!("cuprof/samples/{name}.cuprof"))
}

/// Returns the command `cuprof ARGUMENTS`, to run in the test's folder.
fn typed(cuprof: &Cuprof, arguments: &str) -> Result<Command> {
    let mut command = cuprof.command()?;
    command.args(arguments.split(' '));
    Ok(command)
}

fn json_of(cuprof: &Cuprof, arguments: &str) -> Result<Report> {
    let json = stdout_of(&mut typed(cuprof, arguments)?)?;
    Ok(Report(serde_json::from_str(&json)?))
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("cuprof prints UTF-8")
}
