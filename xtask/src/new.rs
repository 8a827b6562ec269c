//! Writes a crate of its own for one example.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use fixtures::{example_names, stdout_of, workspace};
use regex_lite::Regex;
use serde_json::Value;
use toml_edit::{Array, InlineTable};

use crate::metadata;

const SAMPLE_OUTPUT: &str = "sample-output.txt";
const CAPTURE: &str = "capture.json";
/// The examples that have a second step, each with that program's name and its source.
const SECOND_STEPS: [(&str, &str, &str); 1] = [(
    "pc_sampling_continuous",
    "pc_sampling_lines",
    "examples/pc_sampling_continuous/lines.rs",
)];

#[derive(clap::Args)]
pub struct Request {
    /// The example's name
    example: String,
    /// A folder that is empty, or does not exist
    folder: PathBuf,
    /// Take cupti-safe from this repository, and not from this checkout
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// The revision to take from it [default: this checkout's]
    #[arg(long, requires = "git")]
    rev: Option<String>,
}

/// Where the new crate gets `cupti-safe`.
pub enum Source {
    Path(PathBuf),
    Git { url: String, rev: String },
}

pub fn run(request: Request) -> Result<()> {
    let source = match request.git {
        None => Source::Path(workspace().join("cupti-safe")),
        Some(url) => {
            let has_scheme = url.contains("://");
            ensure!(
                has_scheme,
                "cargo cannot use {url:?}: begin it with https://, ssh:// or file://"
            );
            let rev = request.rev.map_or_else(head, Ok)?;
            Source::Git { url, rev }
        }
    };
    // Some shells leave the tilde in `DIR=~/tool` alone.
    let folder = match (request.folder.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => request.folder,
    };
    write_crate(&request.example, &folder, &source)?;
    let next = if folder.join("src/lib.rs").exists() {
        "read the top of src/lib.rs"
    } else {
        "try `cargo run`"
    };
    println!("Wrote {folder:?}. Go there, and {next}.");
    Ok(())
}

fn head() -> Result<String> {
    let mut git = Command::new("git");
    let head = stdout_of(git.current_dir(workspace()).args(["rev-parse", "HEAD"]));
    let head = head.context("cannot tell this checkout's revision, so name one")?;
    Ok(head.trim_end().to_owned())
}

pub fn write_crate(example: &str, folder: &Path, source: &Source) -> Result<()> {
    let names = example_names()?;
    if !names.contains(example) {
        let names = names.into_iter().collect::<Vec<_>>().join(", ");
        bail!("there is no example called {example:?}\n  There are {names}.");
    }
    let files = files(example, source)?;
    // The folder is made first, since `missing/../mine` is no folder until `missing` is one.
    let mut entries = (fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder)))
        .with_context(|| format!("cannot use {folder:?} as a folder"))?;
    ensure!(
        entries.next().is_none(),
        "{folder:?} is not empty, so nothing was written"
    );

    for (name, contents) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(())
}

fn files(example: &str, source: &Source) -> Result<Vec<(String, Vec<u8>)>> {
    let read = |name: &str| fs::read(workspace().join(name));
    let captured = format!("book/src/output/cupti-13/{example}.txt");
    let code = without_anchors(&read(&format!("examples/{example}.rs"))?)?
        .replace(&format!("cargo run --example {example}"), "cargo run")
        .replace(&format!("cargo build --example {example}"), "cargo build")
        .replace("target/debug/examples/", "target/debug/")
        .replace(&captured, SAMPLE_OUTPUT)
        .replace(
            &format!("make replay EXAMPLE={example}"),
            &replay_command(example),
        );
    let code = with_long_hint_wrapped(&code);
    let root = if is_library(&code) { "lib" } else { "main" };

    let mut files = vec![
        // The lock file has the tested versions. Cargo drops those that it does not need.
        ("Cargo.lock".into(), read("Cargo.lock")?),
        (".gitignore".into(), "/target/\n".into()),
        (SAMPLE_OUTPUT.into(), read(&captured)?),
        (format!("src/{root}.rs"), code.as_str().into()),
    ];
    let (mut all_code, mut capture) = (code.clone(), format!("captures/{example}.json"));
    if let Some((_, program, path)) = SECOND_STEPS.iter().find(|(name, ..)| *name == example) {
        capture = format!("captures/{program}.json");
        let step = without_anchors(&read(path)?)?
            .replace(&format!("cargo run --example {program}"), "cargo run")
            .replace(&capture, CAPTURE);
        all_code += &step;
        files.push((format!("src/bin/{program}.rs"), step.into()));
    }
    if let Ok(capture) = read(&capture) {
        files.push((CAPTURE.into(), capture));
    }
    let manifest = manifest(example, is_library(&code), &all_code, source)?;
    files.push(("Cargo.toml".into(), manifest.into()));
    // An example may use the kernels of another.
    let included = Regex::new(r#"include_str!\("\.\./kernels/(\w+)\.ptx"\)"#)?.captures(&code);
    let kernels = included.as_ref().map_or(example, |found| &found[1]);
    // The kernels stay as they are, since the PTX refers to its source's lines by number.
    for ending in ["cu", "ptx", "cubin", "c"] {
        let name = format!("kernels/{kernels}.{ending}");
        if workspace().join(&name).exists() {
            files.push((name.clone(), read(&name)?));
        }
    }
    Ok(files)
}

/// Returns the command that does in the copy what `make replay` does in the workspace.
fn replay_command(example: &str) -> String {
    let command = format!("CUPTI_REPLAY={CAPTURE} cargo run");
    match fs::read_to_string(workspace().join(format!("captures/{example}.args"))) {
        Ok(arguments) => format!("{command} -- {}", arguments.trim_end()),
        Err(_) => command,
    }
}

/// Breaks the line of `NO_GPU` as rustfmt would, if the copy's command has made it too long.
fn with_long_hint_wrapped(code: &str) -> String {
    const RUSTFMT_WIDTH: usize = 100;
    let is_too_long = |line: &&str| line.starts_with("const NO_GPU") && line.len() > RUSTFMT_WIDTH;
    match code.lines().find(is_too_long) {
        Some(line) => code.replace(line, &line.replacen(" = ", " =\n    ", 1)),
        None => code.to_owned(),
    }
}

fn is_library(code: &str) -> bool {
    !code.contains("\nfn main(")
}

/// Leaves out the comments that mark the book's listings.
pub fn without_anchors(code: &[u8]) -> Result<String> {
    let lines = str::from_utf8(code)?.split_inclusive('\n');
    Ok(lines.filter(|line| !line.contains("// ANCHOR")).collect())
}

/// Returns a manifest with those of the examples' dependencies that `code` names.
fn manifest(example: &str, is_library: bool, code: &str, source: &Source) -> Result<String> {
    let library = if is_library {
        "[lib]\ncrate-type = [\"cdylib\"]\n\n"
    } else {
        ""
    };
    let is_used = |name: &str| code.contains(&format!("{}::", name.replace('-', "_")));
    manifest_with(example, library, is_used, source)
}

/// Returns a manifest that has the given `tables`, and those of the examples' dependencies and of
/// `cupti-safe`'s features that `is_used` accepts.
pub fn manifest_with(
    name: &str,
    tables: &str,
    is_used: impl Fn(&str) -> bool,
    source: &Source,
) -> Result<String> {
    let mut members = metadata::members()?.into_iter();
    let package = members
        .find(|member| member["name"] == "cupti-examples")
        .context("the workspace has no examples")?;

    let (edition, rust) = (&package["edition"], &package["rust_version"]);
    let mut manifest = format!(
        "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = {edition}\n\
         rust-version = {rust}\n\n{tables}\
         # This keeps it out of any workspace in the folders above.\n[workspace]\n\n[dependencies]\n"
    );
    for dependency in
        list(&package["dependencies"]).filter(|dependency| dependency["kind"].is_null())
    {
        let name = dependency["name"].as_str().unwrap_or_default();
        if is_used(name) {
            // Each feature of ours is named after the crate or the module that needs it.
            let features = list(&dependency["features"]).filter_map(Value::as_str);
            let features = features.filter(|feature| name != "cupti-safe" || is_used(feature));
            let requirement = requirement(dependency, features.collect(), source)?;
            manifest += &format!("{name} = {requirement}\n");
        }
    }
    Ok(manifest)
}

fn requirement(dependency: &Value, features: Array, source: &Source) -> Result<toml_edit::Value> {
    let version = dependency["req"].as_str().unwrap_or("*");
    let mut table = match source {
        _ if dependency["path"].is_null() => {
            InlineTable::from_iter([("version", version.trim_start_matches('^'))])
        }
        Source::Path(path) => {
            InlineTable::from_iter([("path", path.to_str().context("the path is not UTF-8")?)])
        }
        Source::Git { url, rev } => InlineTable::from_iter([("git", url), ("rev", rev)]),
    };
    if dependency["uses_default_features"] == false {
        table.insert("default-features", false.into());
    }
    if !features.is_empty() {
        table.insert("features", features.into());
    }
    Ok(match table.get("version") {
        Some(version) if table.len() == 1 => version.clone(),
        _ => table.into(),
    })
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
