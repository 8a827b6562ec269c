//! The book and the code agree. mdBook would leave a missing listing empty, and go on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fixtures::{example_names, files_below, workspace};
use regex_lite::Regex;

fn read(path: impl AsRef<Path>) -> Result<String> {
    let path = workspace().join(path);
    fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))
}

/// Returns the first group of each match, and fails if nothing matches.
fn find_all(pattern: &str, text: &str) -> Result<Vec<String>> {
    let regex = Regex::new(pattern)?;
    let found: Vec<_> = regex
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect();
    ensure!(!found.is_empty(), "nothing matches {pattern}");
    Ok(found)
}

fn whole_book() -> Result<String> {
    files_below("book/src", "md")?
        .into_iter()
        .map(read)
        .collect()
}

#[test]
fn each_example_has_its_chapter_and_its_test() -> Result<()> {
    for name in example_names()? {
        let chapter = format!("book/src/{name}.md");
        // A first program is shown whole, and the three have their tests in one file.
        let (module, listing, entry) = match name.strip_prefix("first_") {
            Some(topic) => ("first_programs", "}}", topic.to_uppercase()),
            None => (name.as_str(), ":", "EXAMPLE".into()),
        };
        let test = format!("examples/tests/gpu/{module}.rs");
        for (file, part) in [
            ("examples/Cargo.toml", format!("path = \"{name}.rs\"")),
            (&test, format!("cases![\"{name}\":")),
            (
                "examples/tests/gpu/programs.rs",
                format!(" {module}::{entry},"),
            ),
            (
                &chapter,
                format!("#include ../../examples/{name}.rs{listing}"),
            ),
            (&chapter, format!("#include output/cupti-13/{name}.txt")),
            (&chapter, "\n## Experiments\n".into()),
            (&chapter, "\n## Pitfalls\n".into()),
            (&chapter, "\n## From C to Rust\n".into()),
            ("book/src/SUMMARY.md", format!("({name}.md)")),
            ("book/src/which-api.md", format!("({name}.md)")),
            ("book/src/output/matrix.md", format!("\n| {name} ")),
            ("README.md", format!("({chapter})")),
        ] {
            ensure!(read(file)?.contains(&part), "{file} lacks {part:?}");
        }
    }
    Ok(())
}

#[test]
fn each_listing_exists() -> Result<()> {
    for directive in find_all(r"\{\{(.*?)\}\}", &whole_book()?)? {
        let listing = directive.strip_prefix("#include ");
        let listing = listing.with_context(|| format!("{directive:?} is no plain include"))?;
        let (file, anchor) = listing.split_once(':').unwrap_or((listing, ""));
        let text = read(Path::new("book/src").join(file))?;
        let has = |marker| text.contains(&format!("{marker}: {anchor}\n"));
        let is_there = match anchor.split_once(':') {
            // A listing that stops early has to stop where a paragraph does.
            Some(("", last)) => text.lines().nth(last.parse()?) == Some(""),
            Some((first, "")) => text.lines().count() >= first.parse()?,
            _ => anchor.is_empty() || has("ANCHOR") && has("ANCHOR_END"),
        };
        ensure!(is_there, "{file} has no anchor {anchor:?}");
    }
    Ok(())
}

#[test]
fn each_page_and_each_solution_is_in_the_book() -> Result<()> {
    let (summary, exercises) = (read("book/src/SUMMARY.md")?, read("book/src/exercises.md")?);
    for page in files_below("book/src", "md")? {
        let page = page.strip_prefix(workspace().join("book/src"))?.display();
        let is_part = page.to_string() == "SUMMARY.md" || page.to_string().starts_with("output/");
        let is_listed = summary.contains(&format!("({page})"));
        ensure!(is_part || is_listed, "SUMMARY.md lacks {page}");
    }
    let manifest = read("examples/Cargo.toml")?;
    for solution in files_below("examples/exercises", "rs")? {
        let path = solution
            .strip_prefix(workspace().join("examples"))?
            .display();
        ensure!(
            manifest.contains(&format!("\"{path}\"")),
            "{path} is not built"
        );
        let name = solution.file_stem().unwrap_or_default().display();
        for part in [
            format!("{path}:task"),
            format!("{path}:solution"),
            format!("\n$ make exercise NAME={name}\n$ make check NAME={name}\n"),
        ] {
            ensure!(exercises.contains(&part), "exercises.md lacks {part:?}");
        }
    }
    Ok(())
}

#[test]
fn each_step_of_the_profiler_shows_what_has_changed() -> Result<()> {
    let step = |number: u8| format!("examples/profiler/step{number}.rs");
    for number in 2..=5 {
        let mut diff = Command::new("diff");
        diff.current_dir(workspace()).args([
            "-U2",
            "--label",
            "src/lib.rs",
            "--label",
            "src/lib.rs",
        ]);
        let changes = diff.args([step(number - 1), step(number)]).output()?.stdout;
        let shown = format!("book/src/output/host/step{number}.diff");
        ensure!(
            read(&shown)?.as_bytes() == changes,
            "{shown} is not the output of {diff:?}"
        );
    }
    // The chapter of step 4 says so.
    assert!(read(step(4))?.lines().count() < 80);
    Ok(())
}

#[test]
fn troubleshooting_quotes_real_messages() -> Result<()> {
    let mut sources = vec![workspace().join("examples/activity_trace.rs")];
    sources.extend(files_below("cupti-sys/src", "rs")?);
    sources.extend(files_below("cupti-safe/src", "rs")?);
    let is_source = |path: &PathBuf| {
        path.strip_prefix(workspace())
            .is_ok_and(|path| path.iter().any(|part| part == "src"))
    };
    sources.extend(files_below("cuprof", "rs")?.into_iter().filter(is_source));
    let code: String = sources.into_iter().map(read).collect::<Result<_>>()?;
    for message in find_all(r"(?m)^### `(.*)`$", &read("book/src/troubleshooting.md")?)? {
        ensure!(code.contains(&message), "nothing prints {message:?}");
    }
    Ok(())
}

#[test]
fn each_public_module_has_an_example() -> Result<()> {
    let mut modules = vec![
        "cupti-sys/src/lib.rs".into(),
        "cupti-safe/src/lib.rs".into(),
    ];
    let names = find_all(
        r"(?m)^pub mod (\w+);",
        &read("cupti-safe/src/lib.rs")?.replace("#[doc(hidden)]\npub", ""),
    )?;
    modules.extend(
        names
            .iter()
            .map(|name| format!("cupti-safe/src/{name}/mod.rs")),
    );
    for module in modules {
        let has_example = read(&module)?.contains("//! ```no_run\n");
        ensure!(has_example, "{module} has no example");
    }
    Ok(())
}
