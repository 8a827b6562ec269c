//! The crate that holds the reader's answer to one exercise.
//!
//! The crate is outside the workspace, so an unfinished answer breaks no other build. It lies as
//! deep as `examples/exercises/`, so the solution's relative paths also hold in the starter.

use std::env;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fixtures::{cargo, workspace};

use super::list::{Exercise, Input};
use super::{artifact, starter};
use crate::new::{Source, manifest_with};

/// Tests name another folder of the checkout in this variable, so that they touch nobody's answers.
const FOLDER_VARIABLE: &str = "CUPTI_ANSWERS";
/// Every answer has the same dependencies, so that they are built once.
const DEPENDENCIES: [&str; 4] = ["anyhow", "cudarc", "cupti-safe", "sigpipe"];

pub struct Answer {
    exercise: Exercise,
    /// This path starts at the root of the workspace.
    folder: PathBuf,
}

/// The two programs, or the two libraries, that a check compares.
pub struct Built {
    pub answer: PathBuf,
    pub solution: PathBuf,
}

impl Answer {
    pub fn new(exercise: Exercise) -> Result<Self> {
        let answers = PathBuf::from(env::var_os(FOLDER_VARIABLE).unwrap_or("answers".into()));
        let parts: Vec<_> = answers.components().collect();
        ensure!(
            matches!(parts[..], [Component::Normal(_)]),
            "{FOLDER_VARIABLE} has to be a folder's name, and is {answers:?}"
        );
        let folder = answers.join(exercise.name);
        Ok(Self { exercise, folder })
    }

    /// Returns the file that the reader edits, from the root of the workspace.
    pub fn file(&self) -> PathBuf {
        self.folder.join("answer.rs")
    }

    /// Returns what the reader's file holds, or `None` if there is no such file.
    pub fn code(&self) -> Result<Option<String>> {
        match fs::read_to_string(workspace().join(self.file())) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            code => {
                Ok(Some(code.with_context(|| {
                    format!("cannot read {:?}", self.file())
                })?))
            }
        }
    }

    /// Writes those of the crate's files that do not exist. Returns whether the starter was one.
    pub fn write_missing_files(&self) -> Result<bool> {
        let read = |path: &str| fs::read_to_string(workspace().join(path));
        let starter = starter::from_solution(&read(&self.solution_file())?)?;
        write_if_missing(&self.folder.join("Cargo.toml"), &self.manifest()?)?;
        // The lock file has the tested versions. Cargo drops those that it does not need.
        write_if_missing(&self.folder.join("Cargo.lock"), &read("Cargo.lock")?)?;
        write_if_missing(&self.file(), &starter)
    }

    /// Builds the answer and the solution, in the workspace's target folder.
    pub fn build(&self) -> Result<Built> {
        let target = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
        let build = |role: &str| {
            let name = format!("{}_{role}", self.exercise.name);
            let mut cargo = cargo("build");
            cargo
                .arg("--manifest-path")
                .arg(self.folder.join("Cargo.toml"));
            cargo.arg("--target-dir").arg(&target);
            artifact::build(cargo.args(["--example", &name]), &name)
        };
        let solution = build("solution").context("the solution cannot be built")?;
        let answer = build("answer");
        let answer =
            answer.with_context(|| format!("{} does not compile", self.file().display()))?;
        Ok(Built { answer, solution })
    }

    fn solution_file(&self) -> String {
        format!("examples/exercises/{}.rs", self.exercise.name)
    }

    fn manifest(&self) -> Result<String> {
        let name = self.exercise.name;
        let kind = match self.exercise.input {
            Input::HostReplay(_) => "cdylib",
            _ => "bin",
        };
        let target = |role: &str, path: &str| {
            format!(
                "[[example]]\nname = \"{name}_{role}\"\npath = \"{path}\"\ncrate-type = [\"{kind}\"]\n\n"
            )
        };
        let tables = target("answer", "answer.rs")
            + &target("solution", &format!("../../{}", self.solution_file()))
            + "# With the workspace's setting, cargo can reuse the workspace's builds.\n\
               [profile.dev.package.\"*\"]\ndebug = false\n\n";
        let is_used = |name: &str| DEPENDENCIES.contains(&name);
        manifest_with(
            name,
            &tables,
            is_used,
            &Source::Path("../../cupti-safe".into()),
        )
    }
}

/// Writes a file of the workspace unless it exists, and returns whether it did.
fn write_if_missing(path: &Path, contents: &str) -> Result<bool> {
    let full_path = workspace().join(path);
    let cannot_write = || format!("cannot write {path:?}");
    fs::create_dir_all(full_path.parent().unwrap_or(workspace())).with_context(cannot_write)?;
    match File::create_new(full_path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => {
            let written = file.and_then(|mut file| file.write_all(contents.as_bytes()));
            written.with_context(cannot_write)?;
            Ok(true)
        }
    }
}
