//! Which GPU a process's "device 0" is.
//!
//! CUDA numbers the GPUs that a process can see from 0. So workers that each have their own
//! `CUDA_VISIBLE_DEVICES` all use device 0, and only the UUIDs tell their GPUs apart.

use std::collections::{BTreeMap, BTreeSet};

use cuprof_format::Process;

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
    /// Returns the process's GPUs under CUDA's numbers. The report may change those.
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

    /// Renumbers the GPUs of one host's processes. The first process to see a GPU decides its number.
    pub(crate) fn renumber<'a>(processes: impl Iterator<Item = &'a mut Self>) {
        renumber_on_host(processes.flat_map(|names| names.0.values_mut()).collect());
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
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
