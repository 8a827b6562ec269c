//! What `cupti-safe` promises beyond what the examples show.

/// The records of one type in a log.
macro_rules! all {
    ($type:ident in $log:expr) => {
        $log.records()
            .filter_map(|record| match record {
                cupti_safe::activity::Record::$type(view) => Some(view),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}

/// The records of one type in a log, of which there have to be as many as the
/// pattern has.
macro_rules! let_all {
    ($pattern:pat = $type:ident in $log:expr) => {
        let $pattern = all!($type in $log)[..] else {
            panic!("{:#?}", $log.records().collect::<Vec<_>>());
        };
    };
}

mod callbacks;
mod checkpoints;
pub mod counter_access;
mod detaching;
mod driver_sys;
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

use fixtures::Case;

pub use launcher::Launcher;
pub use other_threads::trace_repeatedly_during_copies;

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
        driver_sys::cases(),
    ];
    groups.into_iter().flatten().collect()
}
