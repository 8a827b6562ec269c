//! `make new`: each example as a crate of its own.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Result, ensure};
use fixtures::{
    Case, Release, assert_contains, cargo, cargo_outside, example_names, outside_target, stdout_of,
    workspace,
};

fn main() -> ExitCode {
    let slow = fixtures::cases![
        every_example_builds_outside_the_workspace,
        the_first_programs_run_as_their_chapters_say,
        the_profiler_grows_as_its_chapters_say
    ];
    let mut cases = fixtures::cases![
        a_copy_has_only_what_it_needs,
        a_git_revision_is_named,
        what_cannot_be_done_is_refused_and_nothing_is_written,
    ];
    cases.extend(slow.into_iter().map(Case::exhaustive));
    fixtures::run_cases(cases)
}

fn make_new(example: &str, folder: &Path) -> Command {
    let mut make = Command::new("make");
    make.current_dir(workspace()).arg("new");
    make.arg(format!("EXAMPLE={example}"));
    make.arg(format!("DIR={}", folder.display()));
    make
}

fn every_example_builds_outside_the_workspace() -> Result<()> {
    // The name catches a Makefile that forgets its quotes.
    let scratch = tempfile::TempDir::with_prefix("it's $(error no) \"$home\" ")?;
    for name in example_names()? {
        let copy = scratch.path().join("new").join(&name);
        stdout_of(&mut make_new(&name, &copy))?;
        stdout_of(cargo("fmt").current_dir(&copy).arg("--check"))?;

        let is_library = ["trace_injection", "pc_sampling_continuous"].contains(&name.as_str());
        let mut run = cargo_outside(if is_library { "build" } else { "run" });
        Release::DEFAULT.select(run.current_dir(&copy).arg("--quiet"))?;
        let output = run.output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        if name == "cupti_query" {
            assert_contains(&printed, "GH100 has 3650 metrics");
        } else if is_library {
            assert_eq!((printed.as_str(), output.status.success()), ("", true));
            let library = &format!("debug/lib{name}.so");
            assert!(outside_target().join(library).is_file());
            assert_contains(&fs::read_to_string(copy.join("src/lib.rs"))?, library);
            if name == "pc_sampling_continuous" {
                let mut second_step = shell_like(&run, "cargo run -- capture.json");
                assert_contains(&stdout_of(second_step.current_dir(&copy))?, ".cu:");
            }
        } else {
            let advice = if copy.join("capture.json").exists() {
                let arguments = match name.as_str() {
                    "activity_trace_async" => " -- --launches 400",
                    "cuda_graphs_trace" => " -- --launches 100",
                    _ => "",
                };
                let command = format!("CUPTI_REPLAY=capture.json cargo run{arguments}");
                let replayed = stdout_of(shell_like(&run, &command).current_dir(&copy))?;
                assert_ne!(replayed, "", "{name}");
                format!("try `{command}`")
            } else if name == "first_callback" {
                "run it under `cupti-host run`".into()
            } else {
                "see sample-output.txt".into()
            };
            let error = format!("Error: this needs an NVIDIA GPU; {advice}\n");
            assert_eq!(fixtures::without_cause(&name, &printed), error, "{name}");
            assert_contains(&fs::read_to_string(copy.join("sample-output.txt"))?, &name);
        }
    }
    Ok(())
}

fn the_first_programs_run_as_their_chapters_say() -> Result<()> {
    let printed = follow_chapters(
        &["first_trace", "first_callback", "first_counter"],
        |_| "src/main.rs",
    )?;
    assert_contains(&printed, "hello: 1000000 blocks took ");
    assert_contains(&printed, "  in cuLaunchKernel: hello, 1000000 blocks\n");
    assert_contains(&printed, "1000000 blocks had 32000000 warps");
    Ok(())
}

fn the_profiler_grows_as_its_chapters_say() -> Result<()> {
    let chapters = [
        "build-injection",
        "build-totals",
        "build-ranges",
        "build-counters",
        "build-timeline",
    ];
    let place = |listing: &str| {
        if listing.ends_with("timeline.rs") {
            "src/timeline.rs"
        } else {
            "src/lib.rs"
        }
    };
    let process_id = regex_lite::Regex::new(r"timeline-\d+")?;
    let without_id = |text: &str| process_id.replace(text, "timeline").into_owned();
    let printed = without_id(&follow_chapters(&chapters, place)?);
    for step in 1..=chapters.len() {
        let shown =
            fs::read_to_string(workspace().join(format!("book/src/output/host/step{step}.txt")))?;
        assert_contains(&printed, &without_id(&shown));
    }
    Ok(())
}

/// Types the commands of `chapters` into one shell, and saves each whole listing in the file that
/// `place_of` names. Returns all that was printed.
fn follow_chapters(chapters: &[&str], place_of: impl Fn(&str) -> &'static str) -> Result<String> {
    let mut script = String::from("exec 2>&1\ncd checkout\n");
    for name in chapters {
        let chapter = fs::read_to_string(workspace().join(format!("book/src/{name}.md")))?;
        for line in chapter.replace("\\\n", " ").lines() {
            let listing = line
                .strip_prefix("{{#include ../../")
                .and_then(|rest| rest.strip_suffix("}}"));
            if let Some(command) = line.strip_prefix("$ ") {
                script += &format!("{command}\n");
            } else if let Some(listing) = listing.filter(|listing| listing.ends_with(".rs")) {
                // The crate builds in a shared folder, which the reader knows as `target`.
                script += &format!("cp \"$CHECKOUT/{listing}\" {}\n", place_of(listing));
                script += "ln -sfn \"$CARGO_TARGET_DIR\" target\n";
            }
        }
    }
    let scratch = tempfile::tempdir()?;
    symlink(workspace(), scratch.path().join("checkout"))?;
    let installed = scratch.path().join("installed");
    let search_path = format!("{}/bin:{}", installed.display(), env::var("PATH")?);
    let mut shell = shell_like(&cargo_outside("run"), &script);
    shell
        .env("CARGO_INSTALL_ROOT", installed)
        .env("PATH", search_path);
    let printed = stdout_of(shell.current_dir(&scratch))?;
    ensure!(!printed.contains("\nwarning: unused"), "{printed}");
    Ok(printed)
}

/// Returns a shell that runs `script` with the variables that `cargo` was given.
fn shell_like(cargo: &Command, script: &str) -> Command {
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]);
    shell.envs(
        cargo
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    shell
}

fn a_copy_has_only_what_it_needs() -> Result<()> {
    let copy = tempfile::tempdir()?;
    stdout_of(&mut make_new("cupti_query", copy.path()))?;
    let read = |name: &str| fs::read_to_string(copy.path().join(name));
    assert_contains(&read("Cargo.toml")?, "\nanyhow = \"1\"\n");
    assert!(!read("Cargo.toml")?.contains("tempfile"));
    assert!(!read("src/main.rs")?.contains("ANCHOR"));
    assert_contains(&read("src/main.rs")?, "//! cargo run\n");
    Ok(())
}

fn a_git_revision_is_named() -> Result<()> {
    let copy = tempfile::tempdir()?;
    let mut make = make_new("activity_trace", copy.path());
    stdout_of(make.args(["GIT=file:///a \"b\"", "REV=v1"]))?;
    assert_contains(
        &fs::read_to_string(copy.path().join("Cargo.toml"))?,
        r#"cupti-safe = { git = 'file:///a "b"', rev = "v1", features = ["cudarc"] }"#,
    );
    Ok(())
}

fn what_cannot_be_done_is_refused_and_nothing_is_written() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (file, new) = (scratch.path().join(".mine"), scratch.path().join("new"));
    fs::write(&file, "mine")?;
    for (example, folder, extra, error) in [
        ("pc_sampling", scratch.path(), "A=", "is not empty"),
        ("pc_sampling", &file, "A=", "as a folder"),
        ("../README", &new, "A=", "no example called \"../README\""),
        ("", &new, "A=", "make new EXAMPLE=NAME DIR=PATH"),
        (
            "pc_sampling",
            "".as_ref(),
            "A=",
            "make new EXAMPLE=NAME DIR=PATH",
        ),
        ("pc_sampling", &new, "GIT=me@host:repo", "begin it with"),
        ("pc_sampling", &new, "REV=v1", "[GIT=URL [REV=REVISION]]"),
    ] {
        let output = make_new(example, folder).arg(extra).output()?;
        assert!(!output.status.success());
        assert_contains(&String::from_utf8(output.stderr)?, error);
    }
    assert_eq!(fs::read_dir(&scratch)?.count(), 1);
    assert_eq!(fs::read_to_string(file)?, "mine");

    let output = make_new("pc_sampling", &new.join("..")).output()?;
    assert_contains(&String::from_utf8(output.stderr)?, "is not empty");
    Ok(())
}
