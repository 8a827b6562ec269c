//! What a PC sampler found.

use std::collections::BTreeMap;
use std::mem;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Stalls;
use crate::cubin::{Address, as_pairs};
use crate::{CubinCrc, Error, Result};

/// Samples, by instruction. Each is at an instruction, dropped or unattributed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[doc(alias = "CUpti_PCSamplingData")]
pub struct Samples {
    #[serde(with = "as_pairs")]
    pub(super) instructions: BTreeMap<Address, Stalls>,
    pub(super) total: u64,
    pub(super) dropped: u64,
    pub(super) unattributed: u64,
}

impl Samples {
    /// Returns each instruction that has samples, in order of address.
    pub fn instructions(&self) -> impl ExactSizeIterator<Item = (&Address, &Stalls)> {
        self.instructions.iter()
    }

    /// Returns how many samples the GPU took.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Returns how many samples the GPU could not write down in time. A longer
    /// [period](super::PcSamplerBuilder::period_cycles) cures that.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Returns how many samples have no known instruction. They are in the driver's own kernels, or
    /// CUPTI gave them to a module that was unloaded, and whose place another may have taken. Before
    /// CUPTI 13, a graph's samples can be among them too.
    #[doc(alias = "nonUsrKernelsTotalSamples")]
    pub fn unattributed(&self) -> u64 {
        self.unattributed
    }

    /// Counts the samples of stale cubins as unattributed.
    pub(super) fn without(mut self, is_stale: impl Fn(CubinCrc) -> bool) -> Self {
        for (address, stalls) in mem::take(&mut self.instructions) {
            if is_stale(address.cubin) {
                self.unattributed += stalls.total();
            } else {
                self.instructions.insert(address, stalls);
            }
        }
        self
    }

    pub(super) fn unless_empty(self) -> Result<Self> {
        if self.instructions.is_empty() {
            let (dropped, unattributed) = (self.dropped, self.unattributed);
            return Err(Error::NoPcSamples {
                dropped,
                unattributed,
            });
        }
        Ok(self)
    }
}

impl AddAssign<&Samples> for Samples {
    fn add_assign(&mut self, later: &Samples) {
        for (address, stalls) in &later.instructions {
            *self.instructions.entry(address.clone()).or_default() += stalls;
        }
        self.total = self.total.saturating_add(later.total);
        self.dropped = self.dropped.saturating_add(later.dropped);
        self.unattributed = self.unattributed.saturating_add(later.unattributed);
    }
}
