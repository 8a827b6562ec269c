//! Which rank each process is, and which ranks are absent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use cuprof_format::Identity;

use crate::model::Report;

/// How many runs of ranks a sentence lists.
const MAX_LISTED_RUNS: usize = 8;
const ADVICE: &str = "No total has the work of an absent rank. It is in another file, was not recorded, or did not use CUDA.";

/// Sets the rank of each of the report's processes, which `identities` describe in order.
///
/// Most launchers give each process its rank. Lightning gives its workers only a local rank and
/// their node's rank, and they inherit any rank that Slurm or MPI gave the process that started
/// them.
pub fn assign(report: &mut Report, mut identities: Vec<Identity>) {
    let recordings: Vec<usize> = (report.processes.iter())
        .map(|process| process.recording)
        .collect();
    adopt_first_workers(&mut identities, &recordings);
    report.world_size = identities
        .iter()
        .filter_map(|identity| identity.world_size)
        .max();

    let are_inherited = has_inherited_ranks(&identities, &recordings);
    let per_node = workers_per_node(&identities, report.world_size);
    let hosts: BTreeSet<_> = report.recordings.iter().map(|file| &file.host).collect();
    let host_numbers: BTreeMap<_, u32> = hosts.into_iter().zip(0..).collect();
    for (process, identity) in report.processes.iter_mut().zip(&identities) {
        let host_number = host_numbers[&report.recordings[process.recording].host];
        let node_rank = identity.node_rank.unwrap_or(host_number);
        process.rank = match identity.local_rank {
            Some(local_rank) if are_inherited || identity.rank.is_none() => Some(
                node_rank
                    .saturating_mul(per_node)
                    .saturating_add(local_rank),
            ),
            _ => identity.rank,
        };
    }
}

/// Gives local rank 0 to Lightning's first process on each node. That process starts the other
/// workers, and then becomes a worker itself. By then it has usually started CUDA, so its identity
/// was recorded without a local rank.
fn adopt_first_workers(identities: &mut [Identity], recordings: &[usize]) {
    let mut workers_by_parent: HashMap<_, Vec<Identity>> = HashMap::new();
    for (identity, &recording) in identities.iter().zip(recordings) {
        if let (Some(parent), Some(_)) = (identity.parent_pid, identity.local_rank) {
            let workers = workers_by_parent.entry((recording, parent)).or_default();
            workers.push(identity.clone());
        }
    }
    for (parent, &recording) in identities.iter_mut().zip(recordings) {
        let Some(workers) = workers_by_parent.get(&(recording, parent.pid)) else {
            continue;
        };
        let is_later_worker =
            |worker: &Identity| worker.local_rank != Some(0) && worker.rank == parent.rank;
        if parent.local_rank.is_none() && workers.iter().all(is_later_worker) {
            (parent.local_rank, parent.node_rank) = (Some(0), workers[0].node_rank);
        }
    }
}

/// Returns whether different workers of a recording have the same rank from their launcher.
fn has_inherited_ranks(identities: &[Identity], recordings: &[usize]) -> bool {
    let mut local_ranks = HashMap::new();
    for (identity, recording) in identities.iter().zip(recordings) {
        if let (Some(rank), Some(local_rank)) = (identity.rank, identity.local_rank)
            && *local_ranks.entry((recording, rank)).or_insert(local_rank) != local_rank
        {
            return true;
        }
    }
    false
}

/// Returns how many workers a node has. Every node has as many, so the number divides the world
/// size.
fn workers_per_node(identities: &[Identity], world_size: Option<u32>) -> u32 {
    /// No node has this many more workers than the recordings show.
    const MAX_UNSEEN_WORKERS: usize = 256;
    let highest = identities
        .iter()
        .filter_map(|identity| identity.local_rank)
        .max();
    let seen = highest.unwrap_or(0).saturating_add(1);
    let world_size = world_size.unwrap_or(seen);
    let mut counts = (seen..=world_size).take(MAX_UNSEEN_WORKERS);
    counts
        .find(|&count| world_size.is_multiple_of(count))
        .unwrap_or(seen)
}

fn present_ranks(report: &Report, world_size: u32) -> BTreeSet<u32> {
    let ranks = report.processes.iter().filter_map(|process| process.rank);
    ranks.filter(|&rank| rank < world_size).collect()
}

/// Returns how many of the job's ranks none of the recordings has, if that is known.
pub fn count_absent(report: &Report) -> Option<u32> {
    let world_size = report.world_size?;
    let present = present_ranks(report, world_size).len() as u32;
    (present > 0).then_some(world_size - present)
}

/// Returns a warning if the job has ranks that none of the recordings has.
pub fn warning_of_absent(report: &Report) -> Option<String> {
    let world_size = report.world_size.filter(|&size| size > 1)?;
    let present = present_ranks(report, world_size);
    if present.is_empty() {
        // Processes without a rank may be any of the job's.
        let seen = report.processes.len();
        return (seen < world_size as usize).then(|| {
            format!("the job has {world_size} ranks, but only {seen} of its processes are here\n{ADVICE}")
        });
    }
    let (mut runs, mut next) = (Vec::new(), 0);
    for &rank in present.iter().chain([&world_size]) {
        if rank > next {
            runs.push(next..=rank - 1);
        }
        next = rank.saturating_add(1);
    }
    let absent = world_size as usize - present.len();
    let which = match absent {
        0 => return None,
        1 => format!("rank {} is", listed(runs)),
        _ => format!("ranks {} are", listed(runs)),
    };
    Some(format!(
        "the job has {world_size} ranks, and {which} absent\n{ADVICE}"
    ))
}

/// Returns a list such as `0, 2 to 7`.
pub fn listed(runs: impl IntoIterator<Item = RangeInclusive<u32>>) -> String {
    let text_of = |run: RangeInclusive<u32>| match run.into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    let mut runs: Vec<String> = runs.into_iter().map(text_of).collect();
    if runs.len() > MAX_LISTED_RUNS {
        runs.truncate(MAX_LISTED_RUNS);
        runs.push("and more".into());
    }
    runs.join(", ")
}
