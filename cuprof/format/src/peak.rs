//! Finds what each stack held when memory was at its peak. The agent and the report both need this.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Follows each owner's memory. Every change takes constant time, also when it makes a new peak.
#[derive(Clone, Debug)]
pub struct PeakShares<Owner> {
    owners: FxHashMap<Owner, Holding>,
    peaks: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Holding {
    bytes: u64,
    /// What the owner held at the peak with the number `peak`. If there has been a later peak, the
    /// owner has not changed since that one.
    bytes_at_peak: u64,
    peak: u64,
}

impl Holding {
    fn at(self, latest_peak: u64) -> u64 {
        if self.peak == latest_peak {
            self.bytes_at_peak
        } else {
            self.bytes
        }
    }
}

impl<Owner> Default for PeakShares<Owner> {
    fn default() -> Self {
        Self {
            owners: FxHashMap::default(),
            peaks: 0,
        }
    }
}

impl<Owner: Copy + Ord + Hash> PeakShares<Owner> {
    /// Takes `less` bytes from the owner, and gives it `more`.
    pub fn change(&mut self, owner: Owner, less: u64, more: u64) {
        let holding = self.owners.entry(owner).or_default();
        *holding = Holding {
            bytes: holding.bytes.saturating_sub(less).saturating_add(more),
            bytes_at_peak: holding.at(self.peaks),
            peak: self.peaks,
        };
    }

    /// Leaves each owner with nothing, and keeps what it held at the peak.
    pub fn free_all(&mut self) {
        self.owners.retain(|_, holding| {
            (holding.bytes_at_peak, holding.peak) = (holding.at(self.peaks), self.peaks);
            holding.bytes = 0;
            holding.bytes_at_peak > 0
        });
    }

    /// Makes this moment the peak.
    pub fn mark_peak(&mut self) {
        self.peaks += 1;
    }

    /// Returns the owners that held memory at the peak, with the largest share first.
    pub fn at_peak(&self) -> Vec<(Owner, u64)> {
        let shares = (self.owners.iter()).map(|(&owner, holding)| (owner, holding.at(self.peaks)));
        let mut shares: Vec<_> = shares.filter(|&(_, bytes)| bytes > 0).collect();
        shares.sort_unstable_by_key(|&(owner, bytes)| (Reverse(bytes), owner));
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_agree_with_a_copy_made_at_each_peak() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut shares, mut held, mut copy) = (PeakShares::default(), [0u64; 5], [0; 5]);
        for _ in 0..2000 {
            let owner = random.usize(..5);
            let (less, more) = (random.u64(..=held[owner]), random.u64(..100));
            held[owner] = held[owner] - less + more;
            shares.change(owner, less, more);
            match random.u8(..20) {
                0..3 => {
                    copy = held;
                    shares.mark_peak();
                }
                3 => {
                    held = [0; 5];
                    shares.free_all();
                }
                _ => {}
            }
            let mut found = [0; 5];
            for (owner, bytes) in shares.at_peak() {
                found[owner] = bytes;
            }
            assert_eq!(found, copy);
        }
    }
}
