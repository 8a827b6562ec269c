//! The book's exercises: `make exercise` writes a starter, and `make check` judges the answer.

mod answer;
mod artifact;
mod list;
mod run;
mod starter;

use anyhow::{Result, bail, ensure};

use answer::Answer;

/// Writes the starter of an exercise, unless the reader already has an answer.
pub fn start(name: &str) -> Result<()> {
    let answer = Answer::new(list::find(name, "exercise")?)?;
    let file = answer.file();
    if answer.write_missing_files()? {
        println!(
            "Wrote {}. Replace its `todo!()` with your code.",
            file.display()
        );
    } else {
        println!("{} exists, and is left as it is.", file.display());
        println!("To start again, delete that file and repeat this command.");
    }
    println!("Check your answer with `make check NAME={name}`.");
    Ok(())
}

/// Runs the reader's answer and the solution in the same way, and fails unless they print the same.
pub fn check(name: &str) -> Result<()> {
    let exercise = list::find(name, "check")?;
    let answer = Answer::new(exercise)?;
    let file = answer.file();
    let file = file.display();
    let Some(code) = answer.code()? else {
        bail!("there is no {file} yet\n  Write its starter with `make exercise NAME={name}`.");
    };
    answer.write_missing_files()?;
    let built = answer.build()?;
    ensure!(
        !starter::has_todo(&code),
        "{file} compiles, but still has a `todo!()`\n  Replace that with your code."
    );

    let runner = run::Runner::prepare(exercise.input)?;
    let expected = runner.run(&built.solution)?;
    ensure!(
        expected.status.success(),
        "the solution itself failed, so your answer cannot be checked\n{}{}",
        expected.results,
        expected.messages
    );
    let actual = runner.run(&built.answer)?;
    eprint!("{}", actual.messages);
    if !actual.status.success() {
        print!("{}", actual.results);
        bail!("{file} failed, with {}", actual.status);
    }
    if actual.results != expected.results {
        print_difference(&expected.results, &actual.results);
        bail!("{file} does not print what the solution prints");
    }
    println!("{}\nYour answer to {name} is right.", actual.results);
    Ok(())
}

fn print_difference(expected: &str, actual: &str) {
    for line in diff::lines(
        expected.trim_end_matches('\n'),
        actual.trim_end_matches('\n'),
    ) {
        match line {
            diff::Result::Both(line, _) => println!("         | {line}"),
            diff::Result::Left(line) => println!("expected | {line}"),
            diff::Result::Right(line) => println!("   yours | {line}"),
        }
    }
}
