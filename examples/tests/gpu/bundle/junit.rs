//! Results as JUnit XML: a suite for each run, and a class for each group of tests.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fixtures::Outcome;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite, XmlString};

use super::place::Place;
use super::results::{Results, Test};

pub fn write(runs: &[Results], path: &Path) -> Result<()> {
    let mut report = Report::new("GPU tests");
    for Results { place, tests } in runs {
        let mut suite = TestSuite::new(place.to_string());
        suite.add_properties([
            ("gpu", &*place.gpu),
            ("cupti", &*place.cupti),
            ("driver", &*place.driver),
        ]);
        suite.add_test_cases(tests.iter().map(to_case));
        report.add_test_suite(suite);
    }
    fs::write(path, report.to_string()?).with_context(|| format!("cannot write {path:?}"))
}

fn to_case(test: &Test) -> TestCase {
    let mut status = TestCaseStatus::success();
    match &test.outcome {
        Outcome::Passed => {}
        Outcome::Failed(output) => {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_description(output);
        }
        Outcome::NotRun(reason) => {
            status = TestCaseStatus::skipped();
            status.set_message(reason);
        }
    }
    let (group, name) = test.name.split_once("::").unwrap_or(("", &test.name));
    let mut case = TestCase::new(name, status);
    case.set_classname(group).set_time(test.time);
    case
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Results>> {
    let read_one = |path: &PathBuf| -> Result<Vec<Results>> {
        let report = Report::deserialize_from_str(&fs::read_to_string(path)?)?;
        ensure!(!report.test_suites.is_empty(), "it holds no tests");
        report.test_suites.iter().map(from_suite).collect()
    };
    let mut runs = Vec::new();
    for path in paths {
        runs.extend(read_one(path).with_context(|| format!("cannot read results from {path:?}"))?);
    }
    Ok(runs)
}

fn from_suite(suite: &TestSuite) -> Result<Results> {
    let property = |name: &str| {
        let property = suite
            .properties
            .iter()
            .find(|property| property.name.as_str() == name);
        let property = property.with_context(|| format!("a suite does not name its {name}"))?;
        anyhow::Ok(property.value.as_str().to_owned())
    };
    let place = Place {
        gpu: property("gpu")?,
        cupti: property("cupti")?,
        driver: property("driver")?,
    };
    let tests = suite.test_cases.iter().map(from_case).collect();
    Ok(Results { place, tests })
}

fn from_case(case: &TestCase) -> Test {
    let text = |text: &Option<XmlString>| text.as_deref().unwrap_or_default().to_owned();
    Test {
        name: format!("{}::{}", text(&case.classname), case.name.as_str()),
        outcome: match &case.status {
            TestCaseStatus::Success { .. } => Outcome::Passed,
            TestCaseStatus::NonSuccess { description, .. } => Outcome::Failed(text(description)),
            TestCaseStatus::Skipped { message, .. } => Outcome::NotRun(text(message)),
        },
        time: case.time.unwrap_or_default(),
    }
}
