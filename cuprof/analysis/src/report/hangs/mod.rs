//! The hangs and faults of GPUs, and the ranks that a hung collective waits for.

pub mod sentences;

use std::collections::BTreeMap;

use cuprof_format::symbol::Kind;
use cuprof_format::{self as format, Process, Recording};

use crate::attribution::Attributions;
use crate::model::{
    GpuFault, Hang, LaunchedWork, MissingRank, Progress, RankState, Report, Source, StuckCollective,
};
use crate::open_hangs::OpenHangs;

/// Adds the rows of the report's one process. [`fill`] gives the kernels their names.
pub fn add_process(
    report: &mut Report,
    recording: &Recording,
    process: &Process,
    open_hangs: &OpenHangs,
) {
    let was_cut_short =
        (recording.end).is_some_and(|end| end.signal.is_some() || !process.is_finished);
    for open in open_hangs.of(process) {
        let recorded = open.hang;
        let hang = Hang {
            process: 0,
            device: recorded.device,
            start_ns: recorded.since,
            duration_ns: open.duration,
            before_pause: open.is_before_pause,
            progress: progress(process, &recorded.progress),
        };
        if hang.duration_ns >= format::Hang::TIMEOUT || was_cut_short && hang.progress.narrowed {
            report.hangs.push(hang);
        } else {
            report.short_hangs.push(hang);
        }
    }
    report
        .gpu_faults
        .extend(process.gpu_fault.iter().map(|fault| GpuFault {
            process: 0,
            time_ns: fault.time,
            code: fault.code,
            error: format::GpuFault::describe(fault.code).unwrap_or("an error"),
            call: process.name(fault.function).into(),
            called_at: source_of(process, fault.stack),
            progress: progress(process, &fault.progress),
        }));
}

pub fn source_of(process: &Process, stack: Option<u32>) -> Source {
    Source::of(Attributions::default().of(process, stack).frame.as_ref())
}

fn progress(process: &Process, recorded: &format::Progress) -> Progress {
    let row = |work: &format::LaunchedWork| LaunchedWork {
        kind: work.kind,
        name: None,
        symbol: work.name.map(|id| process.name(id).into()),
        device: work.device,
        stream: work.stream,
        graph: work.graph,
        correlation_id: work.correlation_id,
        launched_at: source_of(process, work.stack),
    };
    Progress {
        narrowed: recorded.is_narrowed,
        suspects: recorded.suspects.iter().map(row).collect(),
        queued: recorded.queued,
        finished: recorded.finished.iter().map(row).collect(),
    }
}

/// Finishes the rows, once the processes have their ranks.
pub fn fill(report: &mut Report) {
    let hangs = report.hangs.iter_mut().chain(&mut report.short_hangs);
    let of_faults = report.gpu_faults.iter_mut().map(|row| &mut row.progress);
    for progress in hangs.map(|row| &mut row.progress).chain(of_faults) {
        for work in progress.work_mut() {
            work.name = (work.symbol.as_ref()).map(|symbol| report.kernel_names.name(symbol));
        }
    }
    // A rank that began to wait a little later is in the same hang.
    if report
        .hangs
        .iter()
        .any(|hang| collective_of(hang).is_some())
    {
        report.hangs.append(&mut report.short_hangs);
        report.hangs.sort_by_key(|hang| hang.process);
    }
    report.stuck_collective = stuck_collective(report);
    let sentences = sentences::all(report);
    report.hang_warning_count = sentences.len();
    report.warnings.splice(..0, sentences);
}

fn collective_of(hang: &Hang) -> Option<&str> {
    let oldest = hang.progress.oldest()?;
    let is_collective = Kind::of(oldest.symbol.as_ref()?) == Kind::Collective;
    oldest.name.as_deref().filter(|_| is_collective)
}

/// Returns the collective in which the most ranks hang.
fn stuck_collective(report: &Report) -> Option<StuckCollective> {
    let mut waiting = BTreeMap::<&str, BTreeMap<u32, &Hang>>::new();
    for hang in &report.hangs {
        if let Some((name, rank)) = collective_of(hang).zip(report.processes[hang.process].rank) {
            waiting.entry(name).or_default().insert(rank, hang);
        }
    }
    let (name, ranks) = waiting.into_iter().max_by_key(|(_, ranks)| ranks.len())?;
    let end_of = |hang: &Hang| hang.start_ns.saturating_add(hang.duration_ns);
    let last_seen = (ranks.values())
        .map(|hang| since_1970(report, hang.process, end_of(hang)))
        .min()?;
    let job_start = since_1970(report, ranks.values().next()?.process, 0);

    // A rank's number can also be that of a helper process, or of a process of another run.
    let mut missing: Vec<MissingRank> = (0..report.processes.len())
        .filter_map(|process| missing_rank(report, process, last_seen))
        .filter(|missing| !ranks.contains_key(&missing.rank))
        .collect();
    let has_no_work = |process| report.gpus.iter().all(|gpu| gpu.process != process);
    let distance = |process| since_1970(report, process, 0).abs_diff(job_start);
    missing.sort_by_cached_key(|row| {
        (
            row.rank,
            distance(row.process),
            has_no_work(row.process),
            row.state,
        )
    });
    missing.dedup_by_key(|row| row.rank);
    Some(StuckCollective {
        name: name.into(),
        waiting_ranks: ranks.into_keys().collect(),
        missing_ranks: missing,
    })
}

/// Returns where a process was, while other ranks hung until `last_seen`.
fn missing_rank(report: &Report, index: usize, last_seen: u64) -> Option<MissingRank> {
    let process = &report.processes[index];
    let fault = report.gpu_faults.iter().find(|row| row.process == index);
    let hang = report.hangs.iter().find(|row| row.process == index);
    let has_ended = (process.end).is_some_and(|end| since_1970(report, index, end) < last_seen);
    let (state, progress) = match (fault, hang) {
        (Some(fault), _) => (RankState::Faulted, Some(&fault.progress)),
        (None, Some(hang)) => (RankState::Hung, Some(&hang.progress)),
        (None, None) if has_ended => (RankState::Ended, None),
        (None, None) => (RankState::OnHost, None),
    };
    let work = progress.and_then(Progress::oldest);
    Some(MissingRank {
        rank: process.rank?,
        process: index,
        state,
        stopped_at: work
            .map_or(&process.last_line, |work| &work.launched_at)
            .clone(),
    })
}

/// Puts a time of a process's recording on a clock that all recordings share.
fn since_1970(report: &Report, process: usize, time: u64) -> u64 {
    let recording = &report.recordings[report.processes[process].recording];
    time.saturating_add(recording.start_unix_ns.unwrap_or(0))
}
