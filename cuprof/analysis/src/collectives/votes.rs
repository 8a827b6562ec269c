//! Finds the offsets between two clocks that many pairs of collectives agree on.
//!
//! Each probe is one collective of a rank, and votes for its distance from every collective that
//! could be its partner. The votes for true partners agree, and the others scatter.

use std::cmp::Reverse;

use cuprof_format::MICROSECOND;

pub const MAX_PROBES: usize = 64;
/// Votes agree if they are within so many microseconds. How closely the ends of a collective agree
/// depends on the job, so each of these is tried.
const TOLERANCES: [u64; 4] = [20, 100, 500, 2500];
const OFFSETS_PER_TOLERANCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Vote {
    pub offset: i64,
    pub probe: usize,
}

/// Returns the offsets that the most probes vote for.
pub fn popular_offsets(mut votes: Vec<Vote>) -> Vec<i64> {
    votes.sort_unstable();
    votes.dedup();
    let peaks = |tolerance| peaks(&votes, tolerance * MICROSECOND);
    TOLERANCES.into_iter().flat_map(peaks).collect()
}

fn peaks(votes: &[Vote], tolerance: u64) -> Vec<i64> {
    let (mut votes_by_probe, mut probes, mut first) = ([0_usize; MAX_PROBES], 0, 0);
    // Each window has a count of probes, and the median of the votes that are within the tolerance.
    let mut windows = Vec::new();
    for (last, vote) in votes.iter().enumerate() {
        probes += usize::from(votes_by_probe[vote.probe] == 0);
        votes_by_probe[vote.probe] += 1;
        while vote.offset.abs_diff(votes[first].offset) > tolerance {
            votes_by_probe[votes[first].probe] -= 1;
            probes -= usize::from(votes_by_probe[votes[first].probe] == 0);
            first += 1;
        }
        windows.push((probes, votes[first.midpoint(last)].offset));
    }
    let mut peaks = Vec::new();
    let merit = |&&(probes, offset): &&(usize, i64)| (probes, Reverse(offset.unsigned_abs()));
    while peaks.len() < OFFSETS_PER_TOLERANCE
        && let Some(&(_, peak)) = windows.iter().max_by_key(merit)
    {
        peaks.push(peak);
        windows.retain(|(_, offset)| offset.abs_diff(peak) > tolerance);
    }
    peaks
}
