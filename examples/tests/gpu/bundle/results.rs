//! What became of each test, and the verdict of each group.

use std::time::Duration;

use fixtures::Outcome;

use super::place::Place;

/// The tests of one run.
#[derive(Debug, PartialEq)]
pub struct Results {
    pub place: Place,
    pub tests: Vec<Test>,
}

#[derive(Debug, PartialEq)]
pub struct Test {
    /// The name has the form `group::test`.
    pub name: String,
    pub outcome: Outcome,
    pub time: Duration,
}

impl Results {
    pub fn verdicts(&self) -> impl Iterator<Item = (&str, Outcome)> {
        let groups = grouped(&self.tests, |test| &test.name).into_iter();
        groups.map(|tests| (group(&tests[0].name), verdict(tests)))
    }
}

/// Joins the runs that have the same place. A test that failed in any of them has failed.
pub fn joined(runs: Vec<Results>) -> Vec<Results> {
    let mut joined: Vec<Results> = Vec::new();
    for run in runs {
        match joined.iter_mut().find(|earlier| earlier.place == run.place) {
            Some(earlier) => earlier.tests.extend(run.tests),
            None => joined.push(run),
        }
    }
    joined
}

/// Returns whether something passed and nothing failed.
pub fn is_success(runs: &[Results]) -> bool {
    let outcomes = || {
        runs.iter()
            .flat_map(|run| &run.tests)
            .map(|test| &test.outcome)
    };
    outcomes().any(|outcome| *outcome == Outcome::Passed)
        && !outcomes().any(|outcome| matches!(outcome, Outcome::Failed(_)))
}

pub fn group(test: &str) -> &str {
    test.split("::").next().unwrap_or_default()
}

/// Returns the groups in the order in which each first comes. Several modules may add to a group.
pub fn grouped<T>(tests: &[T], name: fn(&T) -> &str) -> Vec<Vec<&T>> {
    let mut groups: Vec<Vec<&T>> = Vec::new();
    for test in tests {
        let own = group(name(test));
        match groups
            .iter_mut()
            .find(|members| group(name(members[0])) == own)
        {
            Some(tests) => tests.push(test),
            None => groups.push(vec![test]),
        }
    }
    groups
}

/// A group has passed only if every test of it has.
fn verdict<'a>(tests: impl IntoIterator<Item = &'a Test>) -> Outcome {
    let mut failures = Vec::new();
    let mut otherwise = Outcome::Passed;
    for Test { name, outcome, .. } in tests {
        match outcome {
            Outcome::Passed => {}
            Outcome::Failed(output) => failures.push(format!("{name}\n{output}")),
            Outcome::NotRun(reason) => otherwise = Outcome::NotRun(reason.clone()),
        }
    }
    if failures.is_empty() {
        otherwise
    } else {
        Outcome::Failed(failures.join("\n"))
    }
}
