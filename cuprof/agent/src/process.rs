//! How a recording describes a process.

use std::env;

use cuprof_format::Identity;

/// Where launchers put a process's rank. torchrun's comes first, as it runs under the others.
const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];

/// Where those launchers put the number of ranks. Slurm's `SLURM_NTASKS` is not among them,
/// since it is also set for a batch script that starts only one process.
const WORLD_SIZE_VARIABLES: [&str; 4] = [
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
];

pub fn own_rank() -> Option<u32> {
    first_number(&RANK_VARIABLES)
}

/// Returns this process's id and its place in a distributed job, with the other fields empty.
pub fn own_identity() -> Identity {
    let mut identity = Identity::default();
    identity.pid = std::process::id();
    identity.parent_pid = Some(std::os::unix::process::parent_id());
    identity.rank = own_rank();
    identity.local_rank = first_number(&["LOCAL_RANK"]);
    identity.node_rank = first_number(&["GROUP_RANK", "NODE_RANK"]);
    identity.world_size = first_number(&WORLD_SIZE_VARIABLES);
    identity.visible_devices = visible_devices();
    identity
}

/// Returns the value of the first of these environment variables that holds a number.
fn first_number(variables: &[&str]) -> Option<u32> {
    let read = |name| env::var(name).ok()?.trim().parse().ok();
    variables.iter().find_map(read)
}

fn visible_devices() -> Option<Vec<u32>> {
    let list = env::var("CUDA_VISIBLE_DEVICES").ok()?;
    list.split(',').map(|gpu| gpu.trim().parse().ok()).collect()
}
