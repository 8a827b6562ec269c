//! Follows which stacks hold PyTorch's tensors.
//!
//! PyTorch takes large blocks from the driver and hands out parts of them, so CUPTI never sees a
//! tensor. There are too many tensors to record each one. Only the shares at the peak are kept.

use std::collections::BTreeMap;
use std::sync::Mutex;

use cuprof_format::PeakShares;
use cupti_safe::stacks::Stack;
use rustc_hash::FxHashMap;

use crate::lock::lock;

/// While the program runs, a peak is sent again only once it has grown by this part of itself.
const GROWTH_DIVISOR: u64 = 100;

static GPUS: Mutex<BTreeMap<u8, Tensors>> = Mutex::new(BTreeMap::new());

#[derive(Debug, Default)]
struct Tensors {
    /// The stack that allocated each live tensor, by the tensor's address.
    owners: FxHashMap<usize, Stack>,
    shares: PeakShares<Stack>,
    peak_bytes: u64,
    sent_peak_bytes: u64,
}

#[derive(Debug)]
pub struct Peak {
    pub device: u8,
    pub bytes: u64,
    /// The largest share comes first.
    pub shares: Vec<(Stack, u64)>,
}

/// Takes an allocation, or a free if `change` is negative. `total` is what all tensors take now.
pub fn on_tensor_change(device: u8, address: usize, change: i64, total: u64) {
    if !super::are_on() {
        return;
    }
    let owner = (change > 0).then(|| {
        let python = Stack::python();
        super::in_context(python, python)
    });
    let mut gpus = lock(&GPUS);
    let tensors = gpus.entry(device).or_default();
    if let Some(owner) = owner {
        tensors.owners.insert(address, owner);
        tensors.shares.change(owner, 0, change.unsigned_abs());
    } else if let Some(owner) = tensors.owners.remove(&address) {
        tensors.shares.change(owner, change.unsigned_abs(), 0);
    }
    if total > tensors.peak_bytes {
        tensors.peak_bytes = total;
        tensors.shares.mark_peak();
    }
}

/// Returns the peaks that have grown since they were last taken. Unless `is_last`, a peak that has
/// grown only a little is left for later.
pub fn take_new_peaks(is_last: bool) -> Vec<Peak> {
    let mut peaks = Vec::new();
    for (&device, tensors) in lock(&GPUS).iter_mut() {
        let sent = tensors.sent_peak_bytes;
        let margin = if is_last { 0 } else { sent / GROWTH_DIVISOR };
        if tensors.peak_bytes > sent + margin {
            tensors.sent_peak_bytes = tensors.peak_bytes;
            peaks.push(Peak {
                device,
                bytes: tensors.peak_bytes,
                shares: tensors.shares.at_peak(),
            });
        }
    }
    peaks
}
