//! What each kernel's symbol says, worked out once.

use cuprof_format::symbol::{self, Kind};
use cuprof_format::{Process, Task};

use crate::name::Name;
use crate::recent::Recent;

/// XLA runs kernels with these names only while it tries out ways to run an operation.
const AUTOTUNERS: [&str; 4] = [
    "RedzoneAllocatorKernel",
    "RepeatBufferKernel",
    "DelayKernel",
    "xla_fp_comparison",
];

#[derive(Clone, Debug)]
pub struct KernelSymbol {
    pub symbol: Name,
    pub kind: Kind,
    pub is_nccl: bool,
    pub is_autotuners: bool,
    /// Whether the symbol [is a plain name](symbol::is_plain).
    pub is_plain: bool,
    /// How often the symbol has been looked up lately.
    pub uses: u64,
}

impl KernelSymbol {
    /// Returns whether this lookup is the symbol's first, and so is for its kernel's first run.
    pub fn is_first_use(&self) -> bool {
        self.uses == 1
    }
}

/// The symbols of one process, by the ids of their names.
#[derive(Clone, Debug, Default)]
pub struct KernelSymbols(Recent<u32, KernelSymbol>);

impl KernelSymbols {
    #[inline]
    pub fn of(&mut self, process: &Process, name: u32) -> &KernelSymbol {
        let known = self.0.get_or_insert_with(name, || {
            let symbol = Name::new(process.shared_name(name));
            let kind = Kind::of(&symbol);
            KernelSymbol {
                kind,
                is_nccl: kind == Kind::Collective && symbol::is_nccl(&symbol),
                is_autotuners: AUTOTUNERS.iter().any(|name| symbol.contains(name)),
                is_plain: symbol::is_plain(symbol.as_bytes()),
                uses: 0,
                symbol,
            }
        });
        known.uses += 1;
        known
    }

    #[inline]
    pub fn of_task(&mut self, process: &Process, task: Task) -> Option<&KernelSymbol> {
        match task {
            Task::Kernel(kernel) => Some(self.of(process, kernel.name)),
            _ => None,
        }
    }
}
