//! Which GPU a process's "device 0" is.
//!
//! CUDA numbers the GPUs that a process can see from 0. So workers that each have their own
//! `CUDA_VISIBLE_DEVICES` all use device 0, and only the UUIDs tell their GPUs apart.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::model::Report;
use crate::format::Process;

/// The GPUs that one process can see, by CUDA's numbers for them in that process.
#[derive(Clone, Debug, Default)]
pub struct GpuNames(BTreeMap<u8, GpuName>);

#[derive(Clone, Debug)]
struct GpuName {
    uuid: String,
    /// The number that the report shows.
    number: u32,
    /// The number that the GPU has without `CUDA_VISIBLE_DEVICES`, as far as that is known.
    number_on_host: u32,
}

impl GpuNames {
    /// Returns the process's GPUs under CUDA's numbers. [`renumber`] may change those.
    pub fn of(process: &Process) -> Self {
        let visible = process.identity.visible_devices.as_deref();
        let names = process.devices.iter().filter_map(|(&id, device)| {
            let on_host = visible.and_then(|numbers| numbers.get(usize::from(id)));
            let name = GpuName {
                uuid: formatted_uuid(&device.uuid)?,
                number: id.into(),
                number_on_host: on_host.copied().unwrap_or(id.into()),
            };
            Some((id, name))
        });
        Self(names.collect())
    }

    pub fn number(&self, device: u8) -> u32 {
        self.0.get(&device).map_or(device.into(), |gpu| gpu.number)
    }

    pub fn uuid(&self, device: u8) -> Option<&str> {
        self.0.get(&device).map(|gpu| &*gpu.uuid)
    }
}

/// Formats a UUID as `nvidia-smi -L` does. Returns `None` for one that is missing or all zeros.
fn formatted_uuid(hex: &str) -> Option<String> {
    let number = u128::from_str_radix(hex, 16).ok()?;
    let hex = format!("{number:032x}");
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    (number != 0).then(|| format!("GPU-{}", groups.join("-")))
}

/// Gives each GPU one number on its host. CUDA's numbers stay if the processes agree on them.
pub fn renumber(report: &mut Report) {
    let mut hosts: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for process in &mut report.processes {
        let host = &report.recordings[process.recording].host;
        hosts.entry(host).or_default().push(process);
    }
    for mut processes in hosts.into_values() {
        // A process that sees all GPUs knows their numbers best.
        processes.sort_by_key(|process| (Reverse(process.gpus.0.len()), process.rank));
        let gpus = processes
            .into_iter()
            .flat_map(|process| process.gpus.0.values_mut());
        renumber_on_host(gpus.collect());
    }
    for gpu in &mut report.gpus {
        let names = &report.processes[gpu.process].gpus;
        gpu.number = names.number(gpu.device);
        gpu.uuid = names.uuid(gpu.device).map(String::from);
    }
    name_sampled_gpus(report);
}

fn renumber_on_host(gpus: Vec<&mut GpuName>) {
    let pairs: BTreeSet<_> = gpus.iter().map(|gpu| (&gpu.uuid, gpu.number)).collect();
    let (uuids, numbers): (BTreeSet<_>, BTreeSet<_>) = pairs.iter().copied().unzip();
    if uuids.len() == pairs.len() && numbers.len() == pairs.len() {
        return;
    }
    let (mut by_uuid, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for gpu in &gpus {
        if !by_uuid.contains_key(&gpu.uuid) && taken.insert(gpu.number_on_host) {
            by_uuid.insert(gpu.uuid.clone(), gpu.number_on_host);
        }
    }
    let mut free = (0..).filter(|number| !taken.contains(number));
    for gpu in gpus {
        let number = by_uuid.entry(gpu.uuid.clone());
        gpu.number = *number.or_insert_with(|| free.next().unwrap_or(u32::MAX));
    }
}

/// Samples have the numbers of cuprof's own process, whose GPUs a recording does not describe.
/// A process that sees as many GPUs as were sampled sees the same ones.
fn name_sampled_gpus(report: &mut Report) {
    let mut sampled_gpus = BTreeMap::new();
    for samples in &report.samples {
        sampled_gpus.insert(samples.recording, usize::from(samples.device) + 1);
    }
    for process in report.processes.iter().rev() {
        if sampled_gpus.get(&process.recording) == Some(&process.gpus.0.len()) {
            report.recordings[process.recording].gpus = process.gpus.clone();
        }
    }
}
