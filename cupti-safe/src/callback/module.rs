//! A module that a resource event is about.

use std::fmt;

use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use crate::ModuleId;

type Elf<'a> = object::read::elf::ElfFile64<'a, LittleEndian>;

/// A module, as it is loaded or unloaded.
#[derive(Clone, Copy)]
#[doc(alias = "CUpti_ModuleResourceData")]
pub struct Module<'a> {
    id: ModuleId,
    cubin: &'a [u8],
}

impl<'a> Module<'a> {
    pub(super) fn new(id: ModuleId, cubin: &'a [u8]) -> Self {
        Self { id, cubin }
    }

    /// Returns the id by which records refer to the module.
    pub fn id(&self) -> ModuleId {
        self.id
    }

    /// Returns the module's machine code, as an ELF file. For PTX, it is what the driver compiled.
    pub fn cubin(&self) -> &'a [u8] {
        self.cubin
    }

    /// Returns how much of the GPU's memory the module's `__device__` variables take.
    pub fn variable_bytes(&self) -> u64 {
        let Some(elf) = self.elf() else {
            return 0;
        };
        let sections = [".nv.global", ".nv.global.init"].map(|name| elf.section_by_name(name));
        let sizes = sections.into_iter().flatten().map(|section| section.size());
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns whether the module's code can launch kernels, which is called dynamic parallelism. A
    /// trace has no record of such child kernels, and their time counts as their parent's.
    pub fn can_launch_kernels(&self) -> bool {
        self.has_symbol(|name| {
            name.contains("cuda") && name.trim_end_matches("V2").ends_with("LaunchDevice")
        })
    }

    /// Returns whether the module's code can launch graphs. A trace has no record of their nodes.
    pub fn can_launch_graphs(&self) -> bool {
        self.has_symbol(|name| name == "cudaGraphLaunch")
    }

    /// Returns whether the module says which source line each instruction came from, as one from
    /// `nvcc -lineinfo` or from Triton does.
    pub fn has_line_info(&self) -> bool {
        (self.elf()).is_some_and(|elf| elf.section_by_name(".debug_line").is_some())
    }

    fn has_symbol(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let has_symbol = |elf: Elf| {
            elf.symbols()
                .any(|symbol| symbol.name().is_ok_and(&is_wanted))
        };
        self.elf().is_some_and(has_symbol)
    }

    fn elf(&self) -> Option<Elf<'a>> {
        Elf::parse(self.cubin).ok()
    }
}

impl fmt::Debug for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({}, {} bytes)", self.id, self.cubin.len())
    }
}
