//! What `cuprof top` costs a job beside it.
//!
//! `cuprof top` samples the whole GPU, so it cannot be on for one worker and off for the next. A
//! round is therefore three phases of one untraced worker: alone, beside a new `cuprof top`, and
//! alone again. A steady drift affects the middle phase as much as the mean of the other two.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use crate::kit::Kit;
use crate::plan::Plan;
use crate::process::{self, wait_until};
use crate::results::{Results, Round};
use crate::run::Run;
use crate::tool::Tool;
use crate::worker::Worker;

/// The two phases alone together last as long as one period of `cuprof top`.
const PHASE_ALONE: Duration = Duration::from_millis(500);

/// Runs rounds until `deadline`, or until one fails. Returns whether all worked.
pub fn run(plan: &Plan, deadline: Instant, kit: &Kit, results: &mut Results) -> Result<bool> {
    let (workload, log) = (plan.program.workload, kit.folder().join("top.log"));
    let mut worker = Worker::start(plan.program, Tool::Untraced, fastrand::u64(..), kit)?;
    for _ in 0..plan.rounds {
        let mut round = Round::new(workload, kit);
        let ready = wait_until("started", plan.timeout, || worker.poll_ready());
        let start = Instant::now();
        match ready.and_then(|()| measure(&mut worker, &kit.cuprof, &log, plan.timeout)) {
            Ok(runs) => round.runs.extend(runs),
            Err(error) => {
                let messages = process::last_lines(&log) + &worker.last_messages();
                eprintln!("{}, top failed: {error:#}{messages}", workload.name());
                round.failed.insert(Tool::Top);
                return results.add(&round).map(|()| false);
            }
        }
        results.add(&round)?;
        if Instant::now() + start.elapsed() > deadline {
            break;
        }
    }
    Ok(true)
}

fn measure(
    worker: &mut Worker,
    cuprof: &Path,
    log: &Path,
    limit: Duration,
) -> Result<[(Tool, Run); 2]> {
    let (mut alone, mut beside) = (Run::default(), Run::default());
    run_alone(worker, &mut alone, limit)?;

    // The worker keeps running while `cuprof top` starts, so that no phase begins on a cold core.
    let mut top = Top::start(cuprof, log)?;
    top.run_until_line(worker, &mut Run::default(), limit)?;
    let (start, cpu_before) = (Instant::now(), top.cpu_time()?);
    let line = top.run_until_line(worker, &mut beside, limit)?;
    beside.top_cpu_share = Some((top.cpu_time()? - cpu_before).div_duration_f64(start.elapsed()));
    top.end(limit)?;
    check_counters(&line)?;

    run_alone(worker, &mut alone, limit)?;
    Ok([(Tool::Untraced, alone), (Tool::Top, beside)])
}

/// Checks a line of `cuprof top`'s. With no counters it samples nothing, and would look very cheap.
fn check_counters(line: &str) -> Result<()> {
    let line: Value = serde_json::from_str(line).context("its line is not JSON")?;
    let counters = &line["gpus"][0]["counters"];
    ensure!(
        counters["state"] == "held",
        "it had no counters: {counters}"
    );
    Ok(())
}

fn run_alone(worker: &mut Worker, run: &mut Run, limit: Duration) -> Result<()> {
    worker.take_turn(limit)?;
    let start = Instant::now();
    while start.elapsed() < PHASE_ALONE {
        run.add_turn(worker.take_turn(limit)?);
    }
    Ok(())
}

/// A running `cuprof top --json`, which prints a line each second.
struct Top {
    child: Child,
    lines: Receiver<String>,
}

impl Top {
    fn start(cuprof: &Path, log: &Path) -> Result<Self> {
        let mut command = Command::new(cuprof);
        command.args(["top", "--json"]).stderr(File::create(log)?);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("it has no output")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            (output.lines().map_while(Result::ok)).try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, lines })
    }

    /// Has the worker take turns until `cuprof top` prints its next line, and returns that line. From
    /// one line to the next, the turns cover all that `cuprof top` does in a period.
    fn run_until_line(
        &self,
        worker: &mut Worker,
        run: &mut Run,
        limit: Duration,
    ) -> Result<String> {
        let start = Instant::now();
        while start.elapsed() < limit {
            run.add_turn(worker.take_turn(limit)?);
            match self.lines.try_recv() {
                Ok(line) => return Ok(line),
                Err(TryRecvError::Disconnected) => bail!("it ended by itself"),
                Err(TryRecvError::Empty) => {}
            }
        }
        bail!("it printed nothing for {limit:?}")
    }

    fn cpu_time(&self) -> Result<Duration> {
        process::cpu_time(process::id_of(&self.child)).context("cannot read its CPU time")
    }

    fn end(&mut self, limit: Duration) -> Result<()> {
        kill(process::id_of(&self.child), Signal::SIGTERM)?;
        wait_until("ended", limit, || Ok(self.child.try_wait()?.is_some()))
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        process::kill_family(&mut self.child);
    }
}
