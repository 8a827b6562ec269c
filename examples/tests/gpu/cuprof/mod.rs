//! `cuprof`, around the unchanged programs of `cuprof/tests/programs/` and `cuprof/samples/`.

mod absences;
mod counters;
mod diff;
pub mod explain;
mod findings;
mod hangs;
mod json;
mod lines;
mod memory;
pub mod nvcc;
mod own_profiler;
pub mod python;
mod signals;
mod top;
mod unusual;
mod windows;

use fixtures::Case;

pub fn cases() -> Vec<Case> {
    [
        nvcc::cases(),
        absences::cases(),
        memory::cases(),
        unusual::cases(),
        own_profiler::cases(),
        windows::cases(),
        python::cases(),
        lines::cases(),
        findings::cases(),
        signals::cases(),
        hangs::cases(),
        counters::cases(),
        explain::cases(),
        diff::cases(),
        top::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
