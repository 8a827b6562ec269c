//! Spending one workload's time: on how many workers, and on how many turns.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::batch::Batch;
use crate::kit::Kit;
use crate::process::number_in;
use crate::program::Program;
use crate::results::{Results, Round};
use crate::tool::Tool;

/// Processes that have started take this many turns, even if they took all the time to start.
const MIN_TURNS: u32 = 5;
/// After this many turns, new processes narrow an interval more than further turns do.
const ENOUGH_TURNS: u32 = 20;
/// If there is no time for new processes, the turns go on up to this number. `torch.profiler`
/// keeps its whole trace in memory, and would take long to end after more.
const MAX_TURNS: u32 = 40;
/// This time is kept for a batch's workers to end, and for reading their traces.
const ENDING_TIME: Duration = Duration::from_secs(8);
/// More workers than this would spend most of a batch's time on starting.
const MAX_PROCESSES: usize = 48;
/// The workers may take this share of the GPU's memory, and of the host's free memory.
const MEMORY_SHARE: f64 = 0.85;

/// The rounds of one workload.
#[derive(Debug)]
pub struct Plan<'a> {
    pub program: &'a Program,
    pub tools: Vec<Tool>,
    /// The time that a process may take to start, to take a turn, or to end.
    pub timeout: Duration,
    pub rounds: usize,
    /// The most workers that may be alive at once, if the user has chosen that.
    pub processes: Option<usize>,
}

impl Plan<'_> {
    /// Runs batches of rounds until `deadline`, and returns whether every worker worked. The first
    /// batch runs even if it ends late. A tool whose workers all fail is left out of later batches.
    pub fn run(mut self, deadline: Instant, kit: &Kit, results: &mut Results) -> Result<bool> {
        let (mut is_whole, mut has_time) = (true, true);
        while has_time && self.rounds > 0 && !self.tools.is_empty() {
            let count = self.rounds_in_batch(kit);
            self.rounds -= count;
            let start = Instant::now();
            let rounds = self.run_batch(count, deadline, kit);
            for round in &rounds {
                results.add(round)?;
                is_whole &= round.failed.is_empty();
            }
            (self.tools).retain(|tool| rounds.iter().any(|round| round.runs.contains_key(tool)));
            has_time = Instant::now() + start.elapsed() < deadline;
        }
        Ok(is_whole)
    }

    fn rounds_in_batch(&self, kit: &Kit) -> usize {
        let workload = self.program.workload;
        if workload.is_sustained() {
            return 1;
        }
        let (gpu_mib, host_mib) = workload.mib_of_process();
        let free_kib = number_in("/proc/meminfo", "MemAvailable").unwrap_or(u64::MAX);
        let room = (kit.gpu_mib / gpu_mib).min(free_kib / 1024 / host_mib);
        let processes =
            (self.processes).unwrap_or(MAX_PROCESSES.min((room as f64 * MEMORY_SHARE) as usize));
        (processes / self.tools.len()).clamp(1, self.rounds)
    }

    fn run_batch(&self, rounds: usize, deadline: Instant, kit: &Kit) -> Vec<Round> {
        let (name, start) = (self.program.workload.name(), Instant::now());
        let progress = |text: &str| eprintln!("{name}, {:.1?}: {text}", start.elapsed());
        let mut batch = Batch::start(self.program, &self.tools, rounds, kit, self.timeout);
        let tools = self.tools.len();
        progress(&format!("started {rounds} × {tools} processes"));
        if self.program.workload.is_sustained() {
            batch.sustain_each();
        } else {
            batch.warm_up();
            let turns = self.take_turns(&mut batch, start, deadline);
            progress(&format!("each has taken {turns} turns"));
            batch.end_together();
        }
        let rounds = batch.into_rounds();
        progress("all have ended");
        rounds
    }

    /// Returns how many turns each worker has taken. That depends on the clock, and never on the
    /// results so far, which would make the intervals too narrow.
    fn take_turns(&self, batch: &mut Batch, batch_start: Instant, deadline: Instant) -> u32 {
        let mut turns = 0;
        while turns < MAX_TURNS && !batch.is_empty() {
            let start = Instant::now();
            batch.take_turns();
            turns += 1;
            let spare = deadline.saturating_duration_since(Instant::now() + ENDING_TIME);
            let has_time_for_batch = spare > batch_start.elapsed() + ENDING_TIME;
            let is_out_of_time = spare < start.elapsed();
            if turns >= MIN_TURNS && is_out_of_time || turns >= ENOUGH_TURNS && has_time_for_batch {
                break;
            }
        }
        turns
    }
}
