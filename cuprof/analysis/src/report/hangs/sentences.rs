//! Says in words what has hung or faulted. The sentences are also the first of the report's warnings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuprof_format::WorkKind;

use crate::clipping::clipped;
use crate::model::{
    GpuFault, Hang, LaunchedWork, MissingRank, RankState, Report, Source, StuckCollective,
};
use crate::report::ranks::listed;
use crate::units::time;

/// Each kind of sentence comes at most this often. JSON has every row.
const MAX_OF_A_KIND: usize = 8;
const MAX_NAME_CHARACTERS: usize = 80;

/// Returns the sentences about faults, then the one about a collective, then those about hangs.
pub(crate) fn all(report: &Report) -> Vec<String> {
    let faults = report.gpu_faults.iter().take(MAX_OF_A_KIND);
    let faults = faults.map(|fault| of_fault(report, fault));
    let collective = report.stuck_collective.iter();
    let collective = collective.map(|stuck| of_collective(report, stuck));
    let hangs = grouped_hangs(report).into_iter();
    let hangs = hangs.map(|hangs| of_hangs(report, &hangs));
    faults.chain(collective).chain(hangs).collect()
}

/// Returns the hangs that are in the same kernel at the same line, from the rarest: a job's odd rank
/// is the one to look at. Each group starts with its longest hang.
pub fn grouped_hangs(report: &Report) -> Vec<Vec<&Hang>> {
    let mut groups = BTreeMap::<_, Vec<&Hang>>::new();
    for hang in &report.hangs {
        let work = hang.progress.oldest();
        let key = work.map(|work| (work.kind, &work.name, &work.launched_at));
        groups.entry(key).or_default().push(hang);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    for hangs in &mut groups {
        hangs.sort_by_key(|hang| Reverse(hang.duration_ns));
    }
    groups.sort_by_key(|hangs| (hangs.len(), hangs[0].process));
    groups.truncate(MAX_OF_A_KIND);
    groups
}

fn of_hangs(report: &Report, hangs: &[&Hang]) -> String {
    let first = hangs[0];
    let duration = time(first.duration_ns);
    let gpu = report.processes[first.process].gpus.number(first.device);
    let place = format!("GPU {gpu} of {}", who(report, first.process));
    let mut text = match first.progress.oldest() {
        Some(work) => format!(
            "{place} is stuck or busy in {}, which has not finished after {duration}",
            describe(work)
        ),
        None => format!(
            "{place} may be stuck, since none of its work has been seen to finish for {duration}\n\
             This CUPTI's unfinished records cannot be read, so the stuck work is not known."
        ),
    };
    if first.before_pause {
        text += "\nThat work may have finished while tracing was paused, but no later work on its stream has been seen to.";
    }
    let ranks = hangs[1..]
        .iter()
        .map(|hang| report.processes[hang.process].rank);
    match ranks.collect::<Option<Vec<u32>>>() {
        _ if hangs.len() == 1 => {}
        Some(ranks) => text += &format!("\nThe same holds for {}.", named(&ranks)),
        None => text += &format!("\nThe same holds for {} more.", hangs.len() - 1),
    }
    text
}

fn of_fault(report: &Report, fault: &GpuFault) -> String {
    let (error, code) = (fault.error, fault.code);
    let opening = format!(
        "a GPU of {} faulted, with {error} (error {code})",
        who(report, fault.process)
    );
    let noticed = format!(
        "The program learnt of it in {}{}.",
        fault.call,
        at(&fault.called_at)
    );
    match (&fault.progress.suspects[..], fault.progress.narrowed) {
        ([], _) => format!("{opening}, in work that was not traced\n{noticed}"),
        ([work], true) => format!("{opening}, in {}\n{noticed}", describe(work)),
        ([oldest, others @ ..], true) => format!(
            "{opening}, in one of {} launches on different streams\nThe oldest is {}.\n{noticed}",
            others.len() + 1,
            describe(oldest)
        ),
        (.., false) => format!(
            "{opening}, and CUPTI cannot tell in which launch\n\
             It can where cuprof may pin its buffers: with no --metrics, --explain or confidential computing.\n{noticed}"
        ),
    }
}

fn of_collective(report: &Report, stuck: &StuckCollective) -> String {
    let name = clipped(&stuck.name, MAX_NAME_CHARACTERS);
    let waiting = named(&stuck.waiting_ranks);
    let missing: Vec<u32> = stuck.missing_ranks.iter().map(|row| row.rank).collect();
    if missing.is_empty() {
        let cause = if report.absent_rank_count.is_some_and(|absent| absent > 0) {
            "The rank that never reached it is probably one of the absent ranks."
        } else {
            "So no rank is late. Check that all ranks call the same collectives in the same order, with the same sizes, and then the network."
        };
        return format!("every recorded rank waits in the collective {name}\n{cause}");
    }
    let verb = if stuck.waiting_ranks.len() == 1 {
        "waits"
    } else {
        "wait"
    };
    let opening = format!(
        "{} never reached the collective {name}, in which {waiting} {verb}",
        named(&missing)
    );
    let details = stuck.missing_ranks.iter().take(MAX_OF_A_KIND);
    details.fold(opening, |text, row| text + "\n" + &of_missing_rank(row))
}

fn of_missing_rank(row: &MissingRank) -> String {
    let (rank, at) = (row.rank, at(&row.stopped_at));
    match row.state {
        RankState::Faulted => format!("Rank {rank}'s GPU faulted{at}."),
        RankState::Hung => format!("Rank {rank}'s GPU is stuck or busy in other work{at}."),
        RankState::Ended => format!("Rank {rank}'s process has ended, or is no longer traced."),
        RankState::OnHost if at.is_empty() => format!("Rank {rank}'s host has not launched it."),
        RankState::OnHost => {
            format!("Rank {rank}'s host has not launched it, and was last seen{at}.")
        }
    }
}

/// Returns the kernel's name, or else what kind of work this is.
pub fn name_of(work: &LaunchedWork) -> &str {
    match (&work.name, work.kind) {
        (Some(name), _) => name,
        (None, WorkKind::Copy) => "a copy",
        (None, WorkKind::Memset) => "a memset",
        (None, _) => "a graph",
    }
}

fn describe(work: &LaunchedWork) -> String {
    let name = clipped(name_of(work), MAX_NAME_CHARACTERS);
    let (article, verb) = match work.graph.filter(|_| work.kind != WorkKind::Graph) {
        Some(_) => ("a graph's", "captured"),
        None => ("the", "launched"),
    };
    let name = match work.name {
        Some(_) => format!("{article} kernel {name}"),
        None => name,
    };
    match at(&work.launched_at).as_str() {
        "" => format!("{name} on stream {}", work.stream),
        at => format!("{name} on stream {}, {verb}{at}", work.stream),
    }
}

fn at(source: &Source) -> String {
    if source.is_known() {
        format!(" at {source}")
    } else {
        String::new()
    }
}

/// Returns a process's rank, or else its id.
pub fn who(report: &Report, process: usize) -> String {
    let process = &report.processes[process];
    match (process.rank, process.pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("process {pid}"),
        (None, None) => "a process".into(),
    }
}

fn named(ranks: &[u32]) -> String {
    let mut ranks = ranks.to_vec();
    ranks.sort_unstable();
    ranks.dedup();
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    let runs = ranks.chunk_by(|&rank, &next| next - rank == 1);
    format!(
        "{noun} {}",
        listed(runs.map(|run| run[0]..=run[run.len() - 1]))
    )
}
