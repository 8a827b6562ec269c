//! `cuprof top`, on the GPUs of the fake CUPTI and the fake NVML.

mod figures;
mod following;
mod prometheus;
mod sharing;
mod terminal;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, Fake, Release, RunningTop, stdout_of};
use serde_json::Value;

use crate::eventually;

const READINGS: &str = "sm__cycles_active.avg.pct_of_peak_sustained_elapsed=96 \
    sm__inst_executed_realtime.avg.pct_of_peak_sustained_elapsed=16 \
    sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed=0 \
    dram__bytes.sum.pct_of_peak_sustained_elapsed=80 dram__bytes.sum.per_second=2.5e12 \
    pcie__read_bytes.sum.per_second=2e9 pcie__write_bytes.sum.per_second=1e6 \
    nvlrx__bytes.sum.per_second=3e9 nvlrx__bytes.sum.pct_of_peak_sustained_elapsed=1 \
    nvltx__bytes.sum.per_second=6e9 nvltx__bytes.sum.pct_of_peak_sustained_elapsed=2";

/// A fake machine, whose GPUs no other test sees.
struct Machine(Cuprof);

impl Machine {
    fn new() -> Result<Self> {
        Ok(Self(Cuprof::new()?))
    }

    /// Puts `command` on this machine.
    fn select(&self, command: &mut Command) -> Result<()> {
        command.env("FAKE_MACHINE", self.0.folder());
        command.env("FAKE_READINGS", READINGS);
        Fake::select_with_nvml(Release::newest(), command)
    }

    /// Returns the command `cuprof ARGUMENTS`.
    fn cuprof(&self, arguments: &str) -> Result<Command> {
        let mut command = self.0.command()?;
        self.select(command.args(arguments.split_whitespace()))?;
        Ok(command)
    }

    /// Returns the command `cuprof top FLAGS`, with a short interval.
    fn top(&self, flags: &str) -> Result<Command> {
        self.cuprof(&format!("top --interval 100ms {flags}"))
    }

    /// Starts `cuprof top --json`, and waits until its counters have this state.
    fn start_top(&self, state: &str) -> Result<RunningTop> {
        let mut top = RunningTop::start(&mut self.top("--json")?)?;
        top.await_counters(state)?;
        Ok(top)
    }

    /// The file is locked while the first GPU's counters are taken.
    fn counters_file(&self) -> PathBuf {
        self.0.folder().join("counters-0")
    }

    /// Returns a `+` for each time that the first GPU's counters were taken, and a `-` for each
    /// time that they were given back.
    fn counter_log(&self) -> String {
        fs::read_to_string(self.counters_file()).unwrap_or_default()
    }

    fn await_counter_log(&self, log: &str) -> Result<()> {
        let awaited = eventually(|| (self.counter_log() == log).then_some(()));
        awaited.map_err(|error| error.context(format!("{:?} is not {log:?}", self.counter_log())))
    }
}

fn first_line(top: &mut Command) -> Result<Value> {
    let line = stdout_of(top.args(["--json", "--count", "1"]))?;
    Ok(serde_json::from_str(&line)?)
}

/// Returns lines of `--json` that have a value for every field between them.
pub fn lines_with_every_field() -> Result<[Value; 2]> {
    let machine = Machine::new()?;
    let of_gpus = first_line(
        machine
            .top("")?
            .env("FAKE_NVML_PID", std::process::id().to_string()),
    )?;
    Ok([of_gpus, following::line_of_unfinished_loop()?])
}
