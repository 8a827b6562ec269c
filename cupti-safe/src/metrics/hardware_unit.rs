//! The parts of a chip, in plain words.

use std::fmt;

/// A part of a chip that has counters, such as `dram` or `lts`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HardwareUnit(pub(super) String);

impl HardwareUnit {
    /// Returns CUPTI's abbreviation for the unit. Most of the unit's metrics start with it.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// Returns a few words on what the unit is, where we know.
    pub fn description(&self) -> Option<&'static str> {
        Some(match self.name() {
            "ctc" => "chip-to-chip link",
            "dram" => "device memory",
            "dramc" => "memory controller",
            "fbp" | "fbpa" => "memory partition",
            "fe" => "command front end",
            "gcc" => "cluster constant cache",
            "gpc" => "cluster of TPCs",
            "gpu" => "the whole GPU",
            "gr" => "compute engine",
            "icc" => "instruction cache",
            "idc" => "indexed constant cache",
            "imc" => "immediate constant cache",
            "l1tex" => "L1 and shared memory",
            "lrc" => "L2 request coalescer",
            "ltc" => "L2 cache",
            "lts" => "L2 cache slice",
            "mcc" => "memory channel",
            "nvlrx" => "NVLink, receiving",
            "nvltx" => "NVLink, sending",
            "pcie" => "PCI Express link",
            "sm" => "multiprocessor",
            "smsp" => "quarter of an SM",
            "sys" => "chip-wide units",
            "syslrc" => "host memory coalescer",
            "syslts" => "L2 slice for host memory",
            "tpc" => "pair of SMs",
            _ => return None,
        })
    }
}

impl fmt::Display for HardwareUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
