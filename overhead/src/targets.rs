//! What cuprof aims for, and whether the rounds show it.

use crate::estimate::Estimate;
use crate::results::Round;
use crate::run::{Memory, Run};
use crate::tool::Tool::{self, *};
use crate::workload::Workload::{self, *};

/// A figure that the rounds of one workload give.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// The first tool's time over the second's.
    Time(Tool, Tool),
    /// The time that cuprof adds to an untraced run, over what this tool adds.
    AddedTime(Tool),
    /// The ratio of `AddedTime`, for the time after the work.
    AddedWait(Tool),
    /// cuprof's MiB, less the count-only client's.
    ExtraMemory,
    /// The MiB by which the program's peak grows under cuprof, after the first tenth of the work.
    ProgramGrowth,
    /// The same for `cuprof record`.
    RecorderGrowth,
    /// The percent of a core that `cuprof top` takes.
    TopCpu,
    BytesPerKernel(Tool),
    Lost,
    /// How many percent `--duty` is off the full trace, in the count of kernels.
    CountError,
    /// How many percent `--duty` is off the full trace, in the kernels' time.
    TimeError,
}

/// Returns each figure of a workload, with the most that it may be.
pub fn of(workload: Workload, rounds: &[&Round]) -> Vec<(Figure, f64)> {
    use Figure::*;
    let mut targets = match workload {
        Launches => vec![(Time(Cuprof, Nsys), 1.05), (Time(CuprofNoApi, Nsys), 1.0)],
        Graph => vec![(Time(CuprofWholeGraphs, Nsys), 1.03)],
        LaunchBound => vec![
            (AddedTime(Nsys), 1.0),
            (AddedTime(TorchProfiler), 1.0),
            (AddedTime(Proton), 1.0),
            (AddedWait(TorchProfiler), 0.2),
            (BytesPerKernel(Cuprof), 16.0),
        ],
        Generation => vec![
            (AddedTime(NsysNodes), 1.0),
            (AddedTime(TorchProfiler), 1.0),
            (AddedTime(Proton), 1.0),
        ],
        LongLaunches | LongTraining => vec![
            (ProgramGrowth, 2.0),
            (RecorderGrowth, 2.0),
            (CountError, 10.0),
            (TimeError, 10.0),
        ],
        Threads | GpuBound | TwentyMillion => Vec::new(),
    };
    let tools = workload.usual_tools();
    if tools.contains(&CountOnly) {
        targets.insert(0, (Time(CuprofNoStacks, CountOnly), 1.02));
        targets.push((ExtraMemory, 64.0));
    }
    if tools.contains(&CountOnce) {
        targets.push((Time(CuprofPaused, CountOnce), 1.05));
        targets.push((Time(CuprofDuty, CountOnce), 1.05));
    }
    if tools.contains(&Top) {
        targets.extend([(Time(Top, Untraced), 1.01), (TopCpu, 2.0)]);
    }
    if rounds
        .iter()
        .any(|round| round.runs.contains_key(&OtherCuprof))
    {
        targets.push((Time(Cuprof, OtherCuprof), 1.0));
    }
    targets.push((Lost, 0.0));
    targets
}

impl Figure {
    pub fn verdict(self, rounds: &[&Round], limit: f64) -> &'static str {
        if let Some(flaw) = rounds.iter().find_map(|round| self.flaw(round)) {
            return flaw;
        }
        match self.estimate(rounds).map(|estimate| estimate.interval) {
            None => "not measured",
            Some(None) => "needs more rounds",
            Some(Some((_, high))) if high <= limit => "met",
            Some(Some((low, _))) if low > limit => "missed",
            Some(Some(_)) => "tie",
        }
    }

    /// Returns why a round leaves the figure without a verdict. A tool that loses records does
    /// less work.
    fn flaw(self, round: &Round) -> Option<&'static str> {
        let tools = match self {
            Self::Lost => return round.failed.contains(&Cuprof).then_some("a run failed"),
            Self::Time(tool, peer) => [tool, peer],
            Self::AddedTime(peer) | Self::AddedWait(peer) => [Cuprof, peer],
            Self::ExtraMemory => [Cuprof, CountOnly],
            Self::ProgramGrowth | Self::RecorderGrowth => [Cuprof; 2],
            Self::TopCpu => [Top; 2],
            Self::BytesPerKernel(tool) => [tool; 2],
            Self::CountError | Self::TimeError => [Cuprof, CuprofDuty],
        };
        let has_lost = |tool| round.lost_by(tool).is_some_and(|count| count > 0);
        tools
            .into_iter()
            .any(has_lost)
            .then_some("records were lost")
    }

    /// Estimates the figure from the rounds that have the runs that it needs.
    pub fn estimate(self, rounds: &[&Round]) -> Option<Estimate> {
        let pairs = rounds.iter().filter_map(|round| self.pair(round));
        match self {
            Self::Lost
            | Self::CountError
            | Self::TimeError
            | Self::ProgramGrowth
            | Self::RecorderGrowth => {
                (pairs.map(|(value, _)| value).reduce(f64::max)).map(Estimate::exact)
            }
            _ => Estimate::ratio(pairs),
        }
    }

    /// Returns the numerator and the denominator that one round gives.
    fn pair(self, round: &Round) -> Option<(f64, f64)> {
        let run = |tool| round.runs.get(&tool);
        let added = |peer, seconds: fn(&Run) -> Option<f64>| {
            let added = |tool| Some(seconds(run(tool)?)? - seconds(run(Untraced)?)?);
            added(Cuprof).zip(added(peer))
        };
        let mib = |tool| Some(run(tool)?.memory?.total_mib());
        let growth = |mib: fn(Memory) -> Option<f64>| {
            let by_turn = &run(Cuprof)?.memory_by_turn;
            Some((mib(*by_turn.last()?)? - mib(*by_turn.first()?)?, 1.0))
        };
        let error = |total: fn(&Run) -> Option<u64>| {
            let ratio = total(run(CuprofDuty)?)? as f64 / total(run(Cuprof)?)? as f64;
            Some((100.0 * (ratio - 1.0).abs(), 1.0))
        };
        match self {
            Self::CountError => error(|run| run.kernels),
            Self::TimeError => error(|run| run.kernel_ns),
            Self::Time(tool, peer) => Some((run(tool)?.seconds_each, run(peer)?.seconds_each)),
            Self::AddedTime(peer) => added(peer, |run| Some(run.seconds_each)),
            Self::AddedWait(peer) => added(peer, |run| run.seconds_after),
            Self::ExtraMemory => Some((mib(Cuprof)? - mib(CountOnly)?, 1.0)),
            Self::ProgramGrowth => growth(Memory::program_mib),
            Self::RecorderGrowth => growth(Memory::recorder_mib),
            Self::TopCpu => Some((100.0 * run(Top)?.top_cpu_share?, 1.0)),
            Self::BytesPerKernel(tool) if !tool.traces_throughout() => None,
            Self::BytesPerKernel(tool) => {
                // nsys saw the same program, and its file is not read.
                let kernels = run(tool)?.kernels.or_else(|| run(CountOnly)?.kernels)?;
                Some((run(tool)?.trace_bytes? as f64, kernels as f64))
            }
            Self::Lost => Some((round.lost_by(Cuprof)? as f64, 1.0)),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Time(tool, peer) => format!("time, {} / {}", tool.name(), peer.name()),
            Self::AddedTime(peer) => format!("added time, cuprof / {}", peer.name()),
            Self::AddedWait(peer) => format!("added wait at the end, cuprof / {}", peer.name()),
            Self::ExtraMemory => "MiB, cuprof - count-only".into(),
            Self::ProgramGrowth => "MiB of growth in the program, cuprof's worst run".into(),
            Self::RecorderGrowth => "MiB of growth in the recorder, cuprof's worst run".into(),
            Self::TopCpu => "% of a core, top".into(),
            Self::BytesPerKernel(tool) => format!("bytes a kernel, {}", tool.name()),
            Self::Lost => "lost by cuprof, in its worst run".into(),
            Self::CountError => "% off in kernels, cuprof-duty's worst run".into(),
            Self::TimeError => "% off in their time, cuprof-duty's worst run".into(),
        }
    }

    pub fn decimals(self) -> usize {
        match self {
            Self::Time(..) => 3,
            Self::AddedTime(_) | Self::AddedWait(_) => 2,
            Self::Lost => 0,
            _ => 1,
        }
    }
}
