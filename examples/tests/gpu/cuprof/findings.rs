//! The steps and findings of jobs with a planted fault, beside the same jobs with the fault fixed.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use fixtures::{Case, Cuprof, Report};
use serde_json::Value;

use super::json::number;
use super::lines::{PLANTED, marked};
use super::python;

/// Each job, the kind of its first finding, and the marks of the lines that the finding may name.
const JOBS: [(&str, &str, &[&str]); 6] = [
    ("loader", "starved", &["loader"]),
    ("graph_break", "graph_break", &["graph_break"]),
    ("generation", "waits_in_a_loop", &["generation"]),
    ("allocation", "allocates_in_a_loop", &["allocation"]),
    ("small_kernels", "launch_bound", &["up", "down"]),
    ("jax_step", "waits_in_a_loop", &["jax_wait"]),
];

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_lines": each_planted_fault_is_the_first_finding]
}

/// A job that is running under cuprof.
struct Job {
    cuprof: Cuprof,
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

/// A job that has ended.
struct Run {
    cuprof: Cuprof,
    report: Report,
    /// The time of a step by the program's own clock.
    own_step_ns: f64,
}

impl Job {
    fn start(name: &str, version: &str) -> Result<Self> {
        let cuprof = python::prepare(if name == "jax_step" { "jax" } else { "torch" }, PLANTED)?;
        let mut command = python::python_under(&cuprof, &[])?;
        command.args(["work.py", name, version]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Ok(Self {
            cuprof,
            child,
            output,
        })
    }

    fn next_line(&mut self) -> Result<String> {
        Ok(self.output.next().context("a job has ended early")??)
    }

    /// Lets the job run its timed steps.
    fn finish(mut self) -> Result<Run> {
        writeln!(self.child.stdin.as_ref().unwrap())?;
        let own_step_ns = self.next_line()?.parse()?;
        ensure!(self.child.wait()?.success(), "a job has failed");
        Ok(Run {
            report: self.cuprof.report(&[])?,
            cuprof: self.cuprof,
            own_step_ns,
        })
    }
}

/// Starting a job takes far longer than its steps. So all start together, and then run one at a time.
fn each_planted_fault_is_the_first_finding() -> Result<()> {
    let mut pairs = Vec::new();
    for (name, ..) in JOBS {
        pairs.push([Job::start(name, "faulty")?, Job::start(name, "fixed")?]);
    }
    for job in pairs.iter_mut().flatten() {
        assert_eq!(job.next_line()?, "ready");
    }
    let mut failures = Vec::new();
    for ([faulty, fixed], (name, kind, marks)) in pairs.into_iter().zip(JOBS) {
        let checked = check(&faulty.finish()?, &fixed.finish()?, kind, marks);
        failures.extend(checked.err().map(|error| format!("{name}: {error}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn check(faulty: &Run, fixed: &Run, kind: &str, marks: &[&str]) -> Result<()> {
    let step_of = |run: &Run| number(&run.report.0["steps"][0]["mean_ns"]);
    let finding = &faulty.report.0["findings"][0];
    let (saved, bound) = (
        step_of(faulty)? - step_of(fixed)?,
        number(&finding["most_saved_ns"])?,
    );
    println!(
        "{kind}: {} ns against {} by its own clock; the fix saves {saved} ns of at most {bound}",
        step_of(faulty)?,
        faulty.own_step_ns
    );

    for run in [faulty, fixed] {
        ensure!(
            run.report.0["complete"] == true,
            "{}",
            run.report.0["warnings"]
        );
        let ratio = step_of(run)? / run.own_step_ns;
        ensure!(
            (0.9..1.1).contains(&ratio),
            "a step is {ratio} times the program's own"
        );
        let steady = Report(run.report.0["steady"].clone());
        let own = steady
            .rows("lines")
            .iter()
            .filter(|line| line["own"] == true);
        let percent: f64 = own.flat_map(|line| line["percent"].as_f64()).sum();
        ensure!(percent >= 95.0, "the user's lines have {percent}%");
    }
    let has_line = marks.iter().any(|mark| finding["line"] == marked(mark));
    ensure!(
        finding["kind"] == kind && has_line,
        "the first finding is {finding}"
    );
    ensure!(
        saved <= bound && bound <= 2.0 * saved,
        "the fix saves {saved} ns, and the bound is {bound}"
    );
    let left = &fixed.report.0["findings"];
    ensure!(
        fixed.report.rows("findings").is_empty(),
        "the fixed job has {left}"
    );

    let (diff, status) = fixed.cuprof.diff(&faulty.cuprof, &["--fail-above", "5"])?;
    ensure!(
        status == Some(3) && diff.0["step"]["fails"] == true,
        "the diff has {}",
        diff.0["step"]
    );
    check_names(&fixed.report)
}

/// A graph has its line. XLA's products have the names of their scopes.
fn check_names(report: &Report) -> Result<()> {
    let steady = Report(report.0["steady"].clone());
    let lines = steady.column("graphs", "line");
    ensure!(
        !lines.as_array().unwrap().contains(&Value::Null),
        "a graph has no line"
    );
    if steady.row("operations", "jit(train)").is_ok() {
        let name = &steady.rows("operations")[0]["name"];
        ensure!(
            name.to_string().contains("layer"),
            "the top operation is {name}"
        );
    }
    Ok(())
}
