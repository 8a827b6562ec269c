//! Runs the tests under one CUPTI, and prints each test's time and each group's verdict.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use fixtures::{Case, Outcome};

use super::filter::Filter;
use super::place::{self, Place};
use super::results::{Results, Test, group, grouped};
use super::writable::check_writable;
use super::{junit, schedule};
use crate::programs::is_example;

/// Returns the cases of the groups that `filter` wants, group by group.
pub fn select<'a>(cases: &'a [Case], filter: &Filter) -> Result<Vec<&'a Case>> {
    let mut groups = grouped(cases, Case::name);
    let names: Vec<_> = groups.iter().map(|cases| group(cases[0].name())).collect();
    filter.check(&names)?;
    groups.retain(|cases| filter.wants(group(cases[0].name())));
    Ok(groups.concat())
}

pub fn run(cases: &[&Case], jobs: NonZeroUsize, junit_file: Option<&Path>) -> Result<Results> {
    let place = Place::here()?;
    junit_file.map(check_writable).transpose()?;
    println!("{place}");
    let (start, is_too_new) = (Instant::now(), place::is_too_new());
    let tests = schedule::run(cases, jobs, |case| run_one(case, is_too_new));

    let times = cases.iter().zip(&tests);
    let alone = times.filter(|(case, _)| !case.shares_gpu());
    let alone: f64 = alone.map(|(_, test)| test.time.as_secs_f64()).sum();
    let total = start.elapsed().as_secs_f64();
    println!("{total:6.1} s  in all, of which {alone:.1} s for tests that ran alone\n");

    let results = Results { place, tests };
    print_verdicts(&results);
    print_totals(&results);
    if let Some(file) = junit_file {
        junit::write(std::slice::from_ref(&results), file)?;
    }
    Ok(results)
}

/// Runs a case, and prints a line with its time.
fn run_one(case: &Case, is_too_new: bool) -> Test {
    let start = Instant::now();
    let outcome = if is_too_new {
        Outcome::NotRun("this CUPTI needs a newer driver".into())
    } else {
        case.run()
    };
    let (name, time) = (case.name().to_owned(), start.elapsed());
    let mode = if case.shares_gpu() { "shared" } else { "alone" };
    let ending = match outcome {
        Outcome::Passed => "",
        Outcome::Failed(_) => " (failed)",
        Outcome::NotRun(_) => " (not run)",
    };
    println!("{:6.1} s  {mode:<6}  {name}{ending}", time.as_secs_f64());
    Test {
        name,
        outcome,
        time,
    }
}

fn print_verdicts(results: &Results) {
    for (name, verdict) in results.verdicts() {
        match verdict {
            Outcome::Passed => println!("{name}: passed"),
            Outcome::Failed(why) => println!("{name}: failed\n    {}", why.replace('\n', "\n    ")),
            Outcome::NotRun(reason) => println!("{name}: not run: {reason}"),
        }
    }
}

fn print_totals(results: &Results) {
    let (mut passed, mut failed, mut not_run) = (0, 0, 0);
    let (mut examples, mut examples_passed) = (0, 0);
    for (name, verdict) in results.verdicts() {
        match verdict {
            Outcome::Passed => passed += 1,
            Outcome::Failed(_) => failed += 1,
            Outcome::NotRun(_) => not_run += 1,
        }
        examples += usize::from(is_example(name));
        examples_passed += usize::from(is_example(name) && verdict == Outcome::Passed);
    }
    println!("\n{passed} passed, {failed} failed, {not_run} not run");
    if examples > 0 {
        println!("{examples_passed} of {examples} examples passed");
    }
}
