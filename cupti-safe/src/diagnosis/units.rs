//! How busy each unit of the GPU was.

use super::SATURATED_PERCENT;
use super::counters::*;

/// Each unit's name, metric and description, and what would speed up a kernel that saturates it.
#[rustfmt::skip]
const UNITS: [[&str; 4]; 10] = [
    ["dram", DRAM_PERCENT, "DRAM's bandwidth", "move fewer bytes: fuse it with its neighbours, or use a narrower type"],
    ["l2", L2_PERCENT, "the L2 cache", "move fewer bytes, or reuse them in shared memory"],
    ["l1", L1_PERCENT, "the L1 cache and shared memory", "use wider loads, or keep more values in registers"],
    ["atomics", ATOMICS_PERCENT, "L2's atomic unit", "do fewer atomics"],
    ["tensor", TENSOR_PERCENT, "the tensor cores", "use a narrower type"],
    ["fp32", FP32_PERCENT, "the FP32 units", "do less arithmetic, or use tensor cores if it is a matrix product"],
    ["fp64", FP64_PERCENT, "the FP64 units", "use float wherever that is precise enough"],
    ["integer", INTEGER_PERCENT, "the integer and logic units", "simplify its indexing and comparisons"],
    ["special", SPECIAL_PERCENT, "the special function unit", "do fewer divisions, exponentials and conversions"],
    ["issue", ISSUE_PERCENT, "the warp schedulers", "run fewer instructions"],
];

/// How busy one unit of the GPU was.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Utilization {
    /// The unit: `dram`, `l2`, `l1`, `atomics`, `tensor`, `fp32`, `fp64`, `integer`, `special` or `issue`.
    pub name: &'static str,
    /// The unit in words, such as `the tensor cores`.
    pub description: &'static str,
    /// The unit's throughput, as a share of its peak.
    pub percent: f64,
    pub(super) relief: &'static str,
}

impl Utilization {
    /// Returns whether the unit is so busy that it limits the kernel.
    pub fn is_saturated(&self) -> bool {
        self.percent >= SATURATED_PERCENT
    }

    /// Returns what orders the units. Some units are busy only because another is: DRAM's bytes all
    /// pass through L2, and each instruction passes through a scheduler. Those two come first only
    /// if they are clearly the busiest.
    fn rank(&self) -> f64 {
        match self.name {
            "l2" | "issue" if self.is_saturated() => (self.percent * 0.8).max(SATURATED_PERCENT),
            _ => self.percent,
        }
    }
}

pub fn of(counters: Counters) -> Vec<Utilization> {
    let mut units = Vec::new();
    for [name, metric, description, relief] in UNITS {
        units.extend(counters.get(metric).map(|percent| Utilization {
            name,
            description,
            percent,
            relief,
        }));
    }
    units.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
    units
}
