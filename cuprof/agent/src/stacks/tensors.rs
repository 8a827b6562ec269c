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

/// PyTorch pushes the tables out of the processor's caches between two changes. So changes are
/// applied this many at a time.
const BATCH_CHANGES: usize = 256;

static STATE: Mutex<State> = Mutex::new(State {
    unapplied: Vec::new(),
    gpus: BTreeMap::new(),
});

#[derive(Debug)]
struct State {
    unapplied: Vec<(Change, Stack)>,
    gpus: BTreeMap<u8, Tensors>,
}

/// An allocation, or a free if `bytes` is negative.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub device: u8,
    pub address: usize,
    pub bytes: i64,
    /// What all of the GPU's tensors take afterwards.
    pub total_bytes: u64,
}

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

pub fn on_tensor_change(change: Change) {
    if !super::are_on() {
        return;
    }
    let mut owner = Stack::EMPTY;
    if change.bytes > 0 {
        let python = Stack::python();
        owner = super::in_context(python, python);
    }
    let mut state = lock(&STATE);
    state.unapplied.push((change, owner));
    if state.unapplied.len() == BATCH_CHANGES {
        state.apply_changes();
    }
}

impl State {
    #[cold]
    fn apply_changes(&mut self) {
        for (change, owner) in self.unapplied.drain(..) {
            let tensors = self.gpus.entry(change.device).or_default();
            tensors.apply(change, owner);
        }
    }
}

impl Tensors {
    /// `owner` is the stack of an allocation.
    fn apply(&mut self, change: Change, owner: Stack) {
        let bytes = change.bytes.unsigned_abs();
        if change.bytes > 0 {
            self.owners.insert(change.address, owner);
            self.shares.change(owner, 0, bytes);
        } else if let Some(owner) = self.owners.remove(&change.address) {
            self.shares.change(owner, bytes, 0);
        }
        if change.total_bytes > self.peak_bytes {
            self.peak_bytes = change.total_bytes;
            self.shares.mark_peak();
        }
    }
}

/// Returns the peaks that have grown since they were last taken. Unless `is_last`, a peak that has
/// grown only a little is left for later.
pub fn take_new_peaks(is_last: bool) -> Vec<Peak> {
    let (mut state, mut peaks) = (lock(&STATE), Vec::new());
    state.apply_changes();
    for (&device, tensors) in &mut state.gpus {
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
