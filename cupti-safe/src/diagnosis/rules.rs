//! The table of causes. Each rule estimates the share of the kernel's time that its cause takes.

use std::fmt;

use super::SATURATED_PERCENT;
use super::counters::*;
use super::roofline::{self, Roofline};

/// A cause that takes less of the kernel's time than this is not reported.
const MIN_COST: f64 = 0.2;
const SECTOR_BYTES: f64 = 32.0;
const WARP_THREADS: f64 = 32.0;
/// With fewer of an SM's places for warps filled, too few loads are in flight to hide their latency.
const LOW_OCCUPANCY_PERCENT: f64 = 30.0;

/// A reason why a kernel is slower than it has to be. It prints in words, such as `Bank conflicts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CauseKind {
    /// Atomic operations queue for one another.
    Atomics,
    /// Values that do not fit in registers go through local memory.
    RegisterSpills,
    /// The threads of a warp use the same bank of shared memory.
    BankConflicts,
    /// The threads of a warp use addresses of global memory that lie far apart.
    UncoalescedAccess,
    /// The kernel computes in double precision on data that is narrower.
    Fp64,
    /// Most threads of a warp are switched off.
    Divergence,
    /// What looks like a matrix product runs on the ordinary units.
    UnusedTensorCores,
    /// The grid has too few blocks to fill the GPU.
    SmallGrid,
    /// Most SMs are idle while the last blocks run.
    PartialWave,
    /// Too few warps fit on an SM.
    LowOccupancy,
}

/// One cause that was found in a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cause {
    /// Which cause this is.
    pub kind: CauseKind,
    /// A sentence with the figures that show the cause.
    pub evidence: String,
    /// What to try.
    pub advice: &'static str,
    /// The [stall reason](crate::pc_sampling::StallReason::name) whose samples are on the cause's line.
    /// With `None`, that line is simply the hottest.
    pub stall_reason: Option<&'static str>,
}

struct Rule {
    kind: CauseKind,
    name: &'static str,
    title: &'static str,
    /// This returns `None` if the kernel does not have the cause's pattern.
    test: fn(Kernel) -> Option<Symptom>,
    advice: &'static str,
}

/// Of two causes with the same cost, the earlier in this table comes first.
const RULES: [Rule; 10] = [
    Rule {
        kind: CauseKind::Atomics,
        name: "atomics",
        title: "Contended atomics",
        test: atomics,
        advice: "Add up within each warp or block first, and do one atomic for each block. Or spread the atomics over more addresses.",
    },
    Rule {
        kind: CauseKind::RegisterSpills,
        name: "register_spills",
        title: "Register spills",
        test: register_spills,
        advice: "Give each thread less to hold, with smaller tiles or more warps, or loosen __launch_bounds__. An array with a variable index is in local memory too.",
    },
    Rule {
        kind: CauseKind::BankConflicts,
        name: "bank_conflicts",
        title: "Bank conflicts",
        test: bank_conflicts,
        advice: "Pad each row of the shared array by one element, or swizzle its index, so that a warp's threads use different banks.",
    },
    Rule {
        kind: CauseKind::UncoalescedAccess,
        name: "uncoalesced_access",
        title: "Uncoalesced access",
        test: uncoalesced_access,
        advice: "Have neighbouring threads use neighbouring addresses: swap the indexes, change the data's layout, or go through shared memory.",
    },
    Rule {
        kind: CauseKind::Fp64,
        name: "fp64",
        title: "Accidental FP64",
        test: fp64,
        advice: "Write constants as 1.5f and not 1.5, declare no double, and call powf and not pow.",
    },
    Rule {
        kind: CauseKind::Divergence,
        name: "divergence",
        title: "Divergence",
        test: divergence,
        advice: "Give the 32 threads of a warp the same branch and the same number of iterations, and make blocks a multiple of 32 threads.",
    },
    Rule {
        kind: CauseKind::UnusedTensorCores,
        name: "unused_tensor_cores",
        title: "Unused tensor cores",
        test: unused_tensor_cores,
        advice: "If it is a matrix product or a convolution, use TF32, BF16 or FP16 with cuBLAS, cuDNN, tl.dot or WMMA. In PyTorch, set allow_tf32 or use autocast.",
    },
    Rule {
        kind: CauseKind::SmallGrid,
        name: "small_grid",
        title: "Grid too small",
        test: small_grid,
        advice: "Split the work into more blocks, or give each launch more work, such as a larger batch.",
    },
    Rule {
        kind: CauseKind::PartialWave,
        name: "partial_wave",
        title: "Partial last wave",
        test: partial_wave,
        advice: "Use many more, smaller blocks, or a grid that is a multiple of the blocks that the GPU holds at once.",
    },
    Rule {
        kind: CauseKind::LowOccupancy,
        name: "low_occupancy",
        title: "Low occupancy",
        test: low_occupancy,
        advice: "Use fewer registers or less shared memory for each thread, or blocks of 128 threads or more. The theoretical occupancy says which is the limit.",
    },
];

impl CauseKind {
    /// Returns a name for programs, such as `bank_conflicts`.
    pub fn name(self) -> &'static str {
        self.rule().name
    }

    fn rule(self) -> &'static Rule {
        let rule = RULES.iter().find(|rule| rule.kind == self);
        rule.expect("each cause has a rule")
    }

    #[cfg(test)]
    pub(super) fn all() -> impl Iterator<Item = Self> {
        RULES.iter().map(|rule| rule.kind)
    }
}

impl fmt::Display for CauseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.rule().title)
    }
}

/// What a rule can look at.
#[derive(Clone, Copy)]
struct Kernel<'a> {
    counters: Counters<'a>,
    roofline: &'a Roofline,
    has_saturated_unit: bool,
}

struct Symptom {
    /// The estimated share of the kernel's time. Anything above 1 counts as 1.
    cost: f64,
    evidence: String,
}

pub fn apply(counters: Counters, roofline: &Roofline, has_saturated_unit: bool) -> Vec<Cause> {
    let kernel = Kernel {
        counters,
        roofline,
        has_saturated_unit,
    };
    let mut found = Vec::new();
    for rule in &RULES {
        let symptom = (rule.test)(kernel).filter(|symptom| symptom.cost >= MIN_COST);
        found.extend(symptom.map(|symptom| (rule, symptom)));
    }
    found.sort_by(|(_, a), (_, b)| b.cost.min(1.0).total_cmp(&a.cost.min(1.0)));
    let causes = found.into_iter().map(|(rule, symptom)| Cause {
        kind: rule.kind,
        evidence: symptom.evidence,
        advice: rule.advice,
        stall_reason: (rule.kind == CauseKind::BankConflicts).then(|| stall_of_conflicts(counters)),
    });
    causes.collect()
}

/// One slice of L2 serves all the atomics on an address, so the busiest slice shows contention.
fn atomics(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let global = counters.get(ATOMICS_PERCENT)? / 100.0;
    let shared = counters.per_sm_cycle(counters.get(SHARED_ATOMIC_WAVEFRONTS)?)?;
    let (cost, place) = if global >= shared {
        (global, "the busiest slice of L2")
    } else {
        (shared, "shared memory")
    };
    let percent = 100.0 * cost;
    let evidence = format!("Atomics keep {place} busy for {percent:.0}% of the time.");
    Some(Symptom { cost, evidence })
}

fn register_spills(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let local = counters.sum([LOCAL_LOAD_SECTORS, LOCAL_STORE_SECTORS])?;
    let global = counters.sum([LOAD_SECTORS, STORE_SECTORS])?;
    let percent = 100.0 * ratio(local, local + global)?;
    let cost = counters.per_sm_cycle(local)?;
    let evidence = format!(
        "Local memory takes {percent:.0}% of the sectors that the kernel's loads and stores move."
    );
    (percent >= 20.0).then_some(Symptom { cost, evidence })
}

/// Shared memory serves one wavefront in each cycle, and each conflict adds a wavefront.
fn bank_conflicts(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let conflicts = counters.sum([LOAD_CONFLICTS, STORE_CONFLICTS])?;
    let wavefronts = counters.sum([SHARED_LOAD_WAVEFRONTS, SHARED_STORE_WAVEFRONTS])?;
    let percent = 100.0 * ratio(conflicts, wavefronts)?.min(1.0);
    let cost = counters.per_sm_cycle(conflicts)?;
    let evidence = format!(
        "{percent:.0}% of the accesses to shared memory are repeats that a conflict causes."
    );
    (percent >= 30.0).then_some(Symptom { cost, evidence })
}

/// Conflicts slow every access to shared memory down, so the hottest line may be an innocent one. A load
/// that conflicts is waited for, and a store that conflicts fills the queue.
fn stall_of_conflicts(counters: Counters) -> &'static str {
    if counters.get(LOAD_CONFLICTS) >= counters.get(STORE_CONFLICTS) {
        "short_scoreboard"
    } else {
        "mio_throttle"
    }
}

/// A scattered sector takes an SM about one cycle to load, and four to store.
fn uncoalesced_access(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let sectors = counters.sum([LOAD_SECTORS, STORE_SECTORS])?;
    let requests = counters.sum([LOAD_REQUESTS, STORE_REQUESTS])?;
    let used_bytes = ratio(counters.get(GLOBAL_BYTES)?, sectors)?;
    let sectors_per_request = ratio(sectors, requests)?;
    let cycles = counters.get(LOAD_SECTORS)? + 4.0 * counters.get(STORE_SECTORS)?;
    let cost = counters.per_sm_cycle(cycles * (1.0 - used_bytes / SECTOR_BYTES))?;
    let evidence = format!(
        "A warp's access touches {sectors_per_request:.0} sectors of global memory, and uses {used_bytes:.0} of each sector's 32 bytes."
    );
    // A warp whose threads all read one value uses little of its sector, and loses nothing by that.
    let is_scattered = used_bytes <= 20.0 && sectors_per_request > 4.0;
    // A little scatter is harmless if L1 has room to spare, and serves the rest of each sector later.
    let is_felt = used_bytes <= 12.0
        || counters.get(L1_PERCENT)? >= SATURATED_PERCENT
        || counters.get(DRAM_BYTES)? >= 1.4 * counters.get(GLOBAL_BYTES)?;
    (is_scattered && is_felt).then_some(Symptom { cost, evidence })
}

/// A kernel that loads and stores doubles means to use them.
fn fp64(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let requests = counters.sum([LOAD_REQUESTS, STORE_REQUESTS])?;
    let accesses = requests * counters.active_threads()?;
    let width = ratio(counters.get(GLOBAL_BYTES)?, accesses)?;
    let percent = counters.get(FP64_PERCENT)?;
    let evidence = format!(
        "The FP64 units are busy for {percent:.0}% of the time, though the kernel loads and stores values of {width:.0} bytes."
    );
    let cost = percent / 100.0;
    (width < 6.0).then_some(Symptom { cost, evidence })
}

fn divergence(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let threads = counters.active_threads()?;
    let cost = (1.0 - threads / WARP_THREADS) * counters.get(ISSUE_PERCENT)? / 100.0;
    let evidence = format!("The mean instruction runs for {threads:.1} of its warp's 32 threads.");
    (threads < 20.0).then_some(Symptom { cost, evidence })
}

/// A matrix product is nearly all multiply-adds, keeps loading their operands, and uses each byte
/// from DRAM many times.
fn unused_tensor_cores(kernel: Kernel) -> Option<Symptom> {
    let (counters, roofline) = (kernel.counters, kernel.roofline);
    let arithmetic = roofline.arithmetic.first()?;
    let fmas = counters.sum([FP32_FMAS, FP16_FMAS])?;
    let others = counters.sum([FP32_ADDS, FP32_MULTIPLIES, FP16_ADDS, FP16_MULTIPLIES])?;
    let loads = counters.sum([LOAD_REQUESTS, SHARED_LOAD_WAVEFRONTS])?;
    let operations_per_byte = arithmetic.count / counters.get(DRAM_BYTES)?.max(1.0);
    let looks_like_product = fmas >= 10.0 * others
        && fmas >= 0.15 * counters.get(THREAD_INSTRUCTIONS)?
        && fmas <= 20.0 * WARP_THREADS * loads
        && operations_per_byte >= 50.0;
    let could_use_them = roofline::has_tensor_cores(counters) && !roofline.uses_tensor_cores();
    let (precision, percent) = (arithmetic.name, arithmetic.percent());
    let evidence = format!(
        "Like a matrix product, it does multiply-adds on operands that it loads again and again. \
         It reaches {percent:.0}% of the {precision} peak, and uses no tensor core."
    );
    // The gain cannot be read from the counters, so a cause that clearly takes more comes first.
    let cost = 0.5;
    (looks_like_product && could_use_them && percent < 50.0).then_some(Symptom { cost, evidence })
}

fn small_grid(kernel: Kernel) -> Option<Symptom> {
    let (blocks, sms) = (kernel.counters.get(BLOCKS)?, kernel.counters.sm_count()?);
    if blocks <= 0.75 * sms {
        let evidence =
            format!("The grid has {blocks} of the {sms} blocks that would give each SM one.");
        let cost = 1.0 - blocks / sms;
        // A few SMs can saturate DRAM or L2, and more blocks then gain nothing.
        return (!kernel.has_saturated_unit).then_some(Symptom { cost, evidence });
    }
    let (cost, percent) = lack_of_warps(kernel)?;
    let evidence = format!(
        "All {blocks} blocks run at once, and fill only {percent:.0}% of the places for warps."
    );
    (waves(kernel.counters)? <= 1.5).then_some(Symptom { cost, evidence })
}

fn partial_wave(Kernel { counters, .. }: Kernel) -> Option<Symptom> {
    let (blocks, sms) = (counters.get(BLOCKS)?, counters.sm_count()?);
    let busy = ratio(
        counters.get(MEAN_BUSY_CYCLES)?,
        counters.get(MOST_BUSY_CYCLES)?,
    )?;
    let (cost, percent) = (1.0 - busy, 100.0 * (1.0 - busy));
    let evidence = format!(
        "{blocks} blocks do not divide evenly among {sms} SMs, so the mean SM is idle for {percent:.0}% of the time."
    );
    (blocks > sms && blocks % sms != 0.0 && waves(counters)? < 4.0)
        .then_some(Symptom { cost, evidence })
}

fn low_occupancy(kernel: Kernel) -> Option<Symptom> {
    let (cost, percent) = lack_of_warps(kernel)?;
    let evidence = format!(
        "Only {percent:.0}% of the places for warps are filled, while more blocks wait for room."
    );
    // The GPU starts about one block in each cycle. Blocks that end as fast as that never fill it.
    let blocks_per_cycle = ratio(kernel.counters.get(BLOCKS)?, kernel.counters.get(CYCLES)?)?;
    (waves(kernel.counters)? > 1.5 && blocks_per_cycle < 0.7).then_some(Symptom { cost, evidence })
}

/// Returns the cost and the occupancy, if more warps would help. Kernels for tensor cores have few
/// warps by design.
fn lack_of_warps(kernel: Kernel) -> Option<(f64, f64)> {
    let percent = kernel.counters.get(OCCUPANCY)?;
    let could_gain = !kernel.has_saturated_unit && !kernel.roofline.uses_tensor_cores();
    let cost = 0.5 - 0.3 * percent / LOW_OCCUPANCY_PERCENT;
    (could_gain && percent < LOW_OCCUPANCY_PERCENT).then_some((cost, percent))
}

/// Returns how many times the grid fills the GPU with the blocks that were resident at once.
fn waves(counters: Counters) -> Option<f64> {
    let at_once = counters.sm_count()? * counters.get(RESIDENT_BLOCKS)?;
    ratio(counters.get(BLOCKS)?, at_once)
}
