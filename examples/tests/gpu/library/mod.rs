//! What `cupti-safe` promises beyond what the examples show.

/// The records of one type in a log.
macro_rules! all {
    ($type:ident in $log:expr) => {
        Vec::from_iter($log.records().filter_map(|record| match record {
            cupti_safe::activity::Record::$type(view) => Some(view),
            _ => None,
        }))
    };
}

/// The records of one type in a log, of which there have to be as many as the
/// pattern has.
macro_rules! let_all {
    ($pattern:pat = $type:ident in $log:expr) => {
        let $pattern = all!($type in $log)[..] else {
            panic!("{:#?}", Vec::from_iter($log.records()));
        };
    };
}

mod callbacks;
mod checkpoints;
pub mod counter_access;
mod detaching;
mod graphs;
mod instructions;
mod launcher;
mod machine;
mod memory;
mod nvtx;
mod other_threads;
mod range_profiler;
mod runtime_api;
mod sampler;
mod sessions;
mod settings;
mod timing;
mod unloading;
mod work;

use std::process::Command;

use anyhow::Result;
use cupti_safe::{Library, Version};
use fixtures::{Case, NotRun, assert_contains, stdout_of};

use crate::gpu;
pub use launcher::Launcher;

/// The metric whose value a test knows from its launches.
const BLOCKS: &str = "sm_cta_launched";

pub fn cases() -> Vec<Case> {
    let groups = [
        work::cases(),
        memory::cases(),
        machine::cases(),
        graphs::cases(),
        sessions::cases(),
        settings::cases(),
        detaching::cases(),
        timing::cases(),
        checkpoints::cases(),
        callbacks::cases(),
        nvtx::cases(),
        runtime_api::cases(),
        range_profiler::cases(),
        sampler::cases(),
        instructions::cases(),
        unloading::cases(),
        other_threads::cases(),
        counter_access::cases(),
        fixtures::cases!["cuda_driver_sys": its_handles_are_taken],
    ];
    groups.into_iter().flatten().collect()
}

/// A test that needs a newer CUPTI is not run.
fn require_cupti(needed: Version) -> Result<()> {
    gpu()?;
    if Library::load()?.version() < needed {
        return Err(NotRun::because(format!("needs CUPTI {needed}")));
    }
    Ok(())
}

/// That test is a program of its own, since it cannot start without libcuda.
fn its_handles_are_taken() -> Result<()> {
    gpu()?;
    let program = std::env::current_exe()?.with_file_name("cuda_driver_sys");
    if !program.is_file() {
        return Err(NotRun::because("is built only for the GPU bundle"));
    }
    let output = stdout_of(&mut Command::new(program))?;
    assert_contains(&output, "2 passed; 0 failed; 0 ignored");
    Ok(())
}
