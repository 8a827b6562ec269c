//! Runs an answer or a solution with no GPU.

use std::fs::File;
use std::mem;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use fixtures::{cargo, workspace};

use super::artifact;
use super::list::Input;

/// These variables of the reader's shell would change what a run does.
const UNWANTED_VARIABLES: [&str; 4] = [
    "CUPTI_CAPTURE",
    "CUPTI_REPLAY",
    "CUDA_INJECTION64_PATH",
    "NVTX_INJECTION64_PATH",
];

pub struct Runner {
    input: Input,
    /// This is the path of `cupti-host`, if the input needs it.
    host: Option<PathBuf>,
}

#[derive(Default)]
pub struct Outcome {
    pub status: ExitStatus,
    /// This is the output that a check compares: a program's stdout, or an injected tool's stderr.
    pub results: String,
    /// This is the other output.
    pub messages: String,
}

impl Runner {
    /// Installs CUPTI or builds `cupti-host`, if `input` needs that.
    pub fn prepare(input: Input) -> Result<Self> {
        let mut host = None;
        match input {
            Input::Catalogue => {
                let mut install = Command::new(workspace().join("install.sh"));
                let status = install.stdout(Stdio::null()).status()?;
                ensure!(
                    status.success(),
                    "this exercise needs CUPTI, and ./install.sh failed"
                );
            }
            Input::HostRun | Input::HostReplay(_) => {
                let built =
                    artifact::build(cargo("build").arg("--package=cupti-host"), "cupti-host");
                host = Some(built.context("cupti-host cannot be built")?);
            }
            Input::OwnFiles | Input::Stdin(_) | Input::Replay(_) => {}
        }
        Ok(Self { input, host })
    }

    /// Runs a built answer or solution, in the root of the workspace.
    pub fn run(&self, built: &Path) -> Result<Outcome> {
        let mut command = Command::new(self.host.as_deref().unwrap_or(built));
        command.current_dir(workspace());
        for variable in UNWANTED_VARIABLES {
            command.env_remove(variable);
        }
        match self.input {
            Input::OwnFiles | Input::Catalogue => outcome_of(&mut command),
            Input::Stdin(files) => outcome_with_each(&mut command, files),
            Input::Replay(capture) => outcome_of(command.env("CUPTI_REPLAY", capture)),
            Input::HostRun => outcome_of(command.arg("run").arg(built)),
            Input::HostReplay(capture) => {
                command.args(["replay", "--inject"]).arg(built).arg(capture);
                let mut outcome = outcome_of(&mut command)?;
                mem::swap(&mut outcome.results, &mut outcome.messages);
                Ok(outcome)
            }
        }
    }
}

fn outcome_of(command: &mut Command) -> Result<Outcome> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    Ok(Outcome {
        status: output.status,
        results: String::from_utf8_lossy(&output.stdout).into_owned(),
        messages: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}

/// Runs `command` with each file as its standard input, until a run fails.
fn outcome_with_each(command: &mut Command, files: &[&str]) -> Result<Outcome> {
    let mut all = Outcome::default();
    for file in files {
        let input = File::open(workspace().join(file));
        let run = outcome_of(command.stdin(input.with_context(|| format!("cannot read {file}"))?))?;
        all.results += &format!("With {file}:\n{}", run.results);
        all.messages += &run.messages;
        all.status = run.status;
        if !all.status.success() {
            break;
        }
    }
    Ok(all)
}
