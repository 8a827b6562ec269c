//! `make exercise` and `make check`, as the book's page of exercises uses them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use fixtures::{Case, Release, assert_contains, files_below, stdout_of, workspace};
use tempfile::TempDir;

/// Each row has an exercise, a part of its solution, and a plausible mistake in that part's place.
const MISTAKES: [(&str, &str, &str); 10] = [
    ("which_chips", "dram__bytes read", "dram__bytes_read"),
    (
        "single_passes",
        "plan.pass_count() == 1",
        "plan.pass_count() >= 1",
    ),
    ("busy_time", "reached = reached.max(end)", "reached = end"),
    (
        "longest_line",
        "entry(line.number())",
        "entry(line.number() + 1)",
    ),
    ("pinned_copies", "/ 1e9", "/ f64::from(1 << 30)"),
    ("find_leak", "live().remove(", "live().get("),
    (
        "partial_warps",
        "? / instructions",
        "? / readings.value(\"warps_launched\")?",
    ),
    (
        "self_time",
        "iter().rfind(|range| range.domain().is_none())",
        "last()",
    ),
    (
        "idle_streams",
        "(*last_end - *first_start).saturating_sub(*busy)",
        "(kernel.end - *first_start).saturating_sub(*busy)",
    ),
    ("queue_time", ".functions(Functions::launches())", ""),
];
/// The book shows what the checks of these exercises print.
const SHOWN: [&str; 3] = ["self_time", "idle_streams", "queue_time"];

fn main() -> ExitCode {
    let slow = fixtures::cases![a_reader_gets_through_every_exercise];
    let mut cases = fixtures::cases![
        an_unknown_or_missing_name_gets_the_list_of_names,
        a_check_with_no_starter_names_the_command_that_writes_it,
        an_answer_is_never_overwritten,
    ];
    cases.extend(slow.into_iter().map(Case::exhaustive));
    fixtures::run_cases(cases)
}

/// A reader whose answers are in a temporary folder beside `answers/`.
struct Reader(TempDir);

impl Reader {
    fn new() -> Result<Self> {
        Ok(Self(TempDir::with_prefix_in("answers-", workspace())?))
    }

    fn answer(&self, name: &str) -> PathBuf {
        self.0.path().join(name).join("answer.rs")
    }

    fn shell(&self, line: &str) -> Result<Command> {
        let mut shell = Command::new("bash");
        shell.current_dir(workspace()).args(["-c", line]);
        shell.env(
            "CUPTI_ANSWERS",
            self.0.path().file_name().context("no name")?,
        );
        // Under `make test`, these would have make print its folder.
        shell.env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
        Release::DEFAULT.select(&mut shell)?;
        Ok(shell)
    }

    /// Types a command that has to succeed, and returns its stdout.
    fn succeeds(&self, line: &str) -> Result<String> {
        stdout_of(&mut self.shell(line)?)
    }

    /// Types a command that has to fail, and returns all that it printed.
    fn fails(&self, line: &str) -> Result<String> {
        let output = self.shell(line)?.output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(!output.status.success(), "`{line}` succeeded:\n{printed}");
        Ok(printed)
    }
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(workspace().join(path)).with_context(|| format!("cannot read {path}"))
}

/// Returns the code that the book shows as an exercise's solution.
fn solution(name: &str) -> Result<String> {
    let file = read(&format!("examples/exercises/{name}.rs"))?;
    let (_, rest) = file
        .split_once("// ANCHOR: solution")
        .context("no anchor")?;
    let (body, _) = rest
        .split_once("// ANCHOR_END: solution")
        .context("no anchor")?;
    Ok(body.trim().to_owned())
}

fn a_reader_gets_through_every_exercise() -> Result<()> {
    let (reader, page) = (Reader::new()?, read("book/src/exercises.md")?);
    let commands: Vec<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .collect();
    assert_eq!(commands.len(), 2 * MISTAKES.len());
    for (commands, (name, right, wrong)) in commands.chunks(2).zip(MISTAKES) {
        let (start, check) = (commands[0], commands[1]);
        assert_contains(
            &reader.succeeds(start)?,
            &format!("/{name}/answer.rs. Replace its"),
        );
        let starter = fs::read_to_string(reader.answer(name))?;
        let fill_in = |body: &str| fs::write(reader.answer(name), starter.replace("todo!()", body));
        let refusal = reader.fails(check)?;
        assert_contains(&refusal, "compiles, but still has a `todo!()`");
        assert!(!refusal.contains("warning"), "{refusal}");

        let solution = solution(name)?;
        fill_in(&solution.replace(right, wrong))?;
        let refusal = reader.fails(check)?;
        assert_contains(&refusal, "does not print what the solution prints");
        assert!(
            refusal.contains("expected | ") || refusal.contains("   yours | "),
            "{refusal}"
        );

        fill_in(&format!("// This was a todo!().\n{solution}"))?;
        let printed = reader.succeeds(check)?;
        assert_contains(&printed, &format!("\nYour answer to {name} is right.\n"));
        if SHOWN.contains(&name) {
            let shown = read(&format!("book/src/output/host/{name}.txt"))?;
            assert_eq!(shown, format!("$ {check}\n{printed}"));
        } else if name == "find_leak" {
            assert!(
                printed.starts_with("56000 bytes were never freed\n\n"),
                "{printed}"
            );
        }
    }
    broken_answers_are_explained(&reader)
}

/// This is no case of its own, since two checks of one exercise would build the same file at once.
fn broken_answers_are_explained(reader: &Reader) -> Result<()> {
    fs::remove_file(reader.answer("busy_time"))?;
    reader.succeeds("make exercise NAME=busy_time")?;
    let starter = fs::read_to_string(reader.answer("busy_time"))?;
    for (body, cause, verdict) in [
        ("true", "mismatched types", "answer.rs does not compile"),
        (
            "spans[99].end",
            "index out of bounds",
            "answer.rs failed, with exit status: 101",
        ),
    ] {
        fs::write(reader.answer("busy_time"), starter.replace("todo!()", body))?;
        let refusal = reader.fails("make check NAME=busy_time")?;
        assert_contains(&refusal, cause);
        assert_contains(&refusal, verdict);
    }
    Ok(())
}

fn an_unknown_or_missing_name_gets_the_list_of_names() -> Result<()> {
    let reader = Reader::new()?;
    let solutions = files_below("examples/exercises", "rs")?;
    let names: BTreeSet<_> = solutions
        .iter()
        .filter_map(|path| path.file_stem()?.to_str())
        .collect();
    for (line, problem) in [
        ("make exercise", "no exercise is named"),
        ("NAME=busy_time make check", "no exercise is named"),
        (
            "make exercise NAME=../first_trace",
            "called \"../first_trace\"",
        ),
        ("make exercise NAME=--help", "called \"--help\""),
        (
            "make check 'NAME=a b $(error no) `c` *'",
            "called \"a b $(error no) `c` *\"",
        ),
    ] {
        let refusal = reader.fails(line)?;
        let (_, list) = refusal
            .split_once(problem)
            .with_context(|| refusal.clone())?;
        let listed = list.lines().filter_map(|line| line.strip_prefix("    "));
        assert_eq!(listed.collect::<BTreeSet<_>>(), names);
    }
    assert_eq!(fs::read_dir(&reader.0)?.count(), 0);
    Ok(())
}

fn a_check_with_no_starter_names_the_command_that_writes_it() -> Result<()> {
    let reader = Reader::new()?;
    let refusal = reader.fails("make check NAME=self_time")?;
    assert_contains(&refusal, "`make exercise NAME=self_time`");
    assert_eq!(fs::read_dir(&reader.0)?.count(), 0);
    Ok(())
}

fn an_answer_is_never_overwritten() -> Result<()> {
    let (reader, start) = (Reader::new()?, "make exercise NAME=self_time");
    reader.succeeds(start)?;
    let answer = reader.answer("self_time");
    let starter = fs::read_to_string(&answer)?;
    assert_contains(&starter, "Duration> {\n    todo!()\n}\n");

    let files = [answer.clone(), answer.with_file_name("Cargo.toml")];
    for file in &files {
        fs::write(file, "mine")?;
    }
    assert_contains(&reader.succeeds(start)?, "exists, and is left as it is");
    for file in &files {
        assert_eq!(fs::read_to_string(file)?, "mine");
    }

    fs::remove_file(&answer)?;
    reader.succeeds(start)?;
    assert_eq!(fs::read_to_string(answer)?, starter);
    Ok(())
}
