//! How a recording describes a process.

use std::env;

use crate::format::Identity;

/// Where launchers put a process's rank. torchrun's comes first, as it runs under the others.
const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];

pub fn own_rank() -> Option<u32> {
    let read = |name| env::var(name).ok()?.trim().parse().ok();
    RANK_VARIABLES.into_iter().find_map(read)
}

/// Returns this process's id and its place in a distributed job, with the other fields empty.
pub fn own_identity() -> Identity {
    Identity {
        pid: std::process::id(),
        rank: own_rank(),
        ..Identity::default()
    }
}
