//! Giving each GPU one number in all the processes of its host.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::gpu_names::GpuNames;
use crate::model::Report;

/// Gives each GPU one number on its host. CUDA's numbers stay if the processes agree on them.
pub fn assign(report: &mut Report) {
    let mut hosts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for process in &mut report.processes {
        let host = &report.recordings[process.recording].host;
        hosts.entry(host).or_default().push(process);
    }
    for mut processes in hosts.into_values() {
        // A process that sees all GPUs knows their numbers best.
        processes.sort_by_key(|process| (Reverse(process.gpus.count()), process.rank));
        GpuNames::renumber(processes.into_iter().map(|process| &mut process.gpus));
    }
    for gpu in &mut report.gpus {
        let names = &report.processes[gpu.process].gpus;
        gpu.number = names.number(gpu.device);
        gpu.uuid = names.uuid(gpu.device).map(String::from);
    }
    name_sampled_gpus(report);
}

/// Samples have the numbers of cuprof's own process, whose GPUs a recording does not describe.
/// A process that sees as many GPUs as were sampled sees the same ones.
fn name_sampled_gpus(report: &mut Report) {
    let mut sampled_gpus = BTreeMap::new();
    for samples in &report.samples {
        sampled_gpus.insert(samples.recording, usize::from(samples.device) + 1);
    }
    for process in report.processes.iter().rev() {
        if sampled_gpus.get(&process.recording) == Some(&process.gpus.count()) {
            report.recordings[process.recording].gpus = process.gpus.clone();
        }
    }
}
