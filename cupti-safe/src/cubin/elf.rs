//! Reads a cubin as an ELF file.

use object::elf::{EM_CUDA, FileHeader64};
use object::read::elf::{Crel, ElfFile, FileHeader, SectionHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, SectionIndex, SectionKind, SymbolIndex,
    SymbolKind,
};

use super::line_table::LineTable;

type Elf<'a> = ElfFile<'a, FileHeader64<LittleEndian>>;

/// A kernel, or a function that was compiled apart from its callers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    name: String,
    size: u64,
    /// Where the function begins in the line table.
    address: u64,
}

impl Function {
    /// Returns the function's symbol, which is mangled unless it is `extern "C"`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the offset of each of the function's instructions.
    pub fn offsets(&self) -> impl Iterator<Item = u64> + use<> {
        const INSTRUCTION_BYTES: usize = 16;
        (0..self.size).step_by(INSTRUCTION_BYTES)
    }

    /// Returns the address that the line table has for the instruction at `offset`, if there is
    /// one.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        (offset < self.size).then(|| self.address.wrapping_add(offset))
    }
}

pub(super) struct Contents {
    pub functions: Vec<Function>,
    pub line_table: Option<LineTable>,
}

impl Contents {
    /// Reads a cubin. The error says what is wrong with the file.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.starts_with(b"\x7fELF") {
            return Err("it is not an ELF file".into());
        }
        let damaged = |error: object::Error| format!("it is cut short or damaged ({error})");
        let elf = Elf::parse(bytes).map_err(damaged)?;
        if elf.elf_header().e_machine(LittleEndian) != EM_CUDA {
            return Err("it holds code for a CPU".into());
        }
        for section in elf.sections() {
            section.name().and(section.data()).map_err(damaged)?;
        }
        // The program headers come last, so this is where a short file shows.
        let header = elf.elf_header();
        header
            .program_headers(LittleEndian, bytes)
            .map_err(damaged)?;

        // Before version 8 of the format, the flags' low byte is the compute capability.
        if header.e_ident.abi_version < 8 && header.e_flags(LittleEndian).0 & 0xff < 70 {
            return Err("it is for a GPU older than Volta".into());
        }

        let mut functions = Vec::new();
        for symbol in elf.symbols() {
            let (name, size) = (symbol.name().map_err(damaged)?.to_owned(), symbol.size());
            // A symbol further into a section is a part of the kernel that begins it.
            if symbol.kind() == SymbolKind::Text
                && symbol.address() == 0
                && let Some(index) = symbol.section_index()
            {
                let code = elf
                    .section_by_index(index)
                    .and_then(|section| section.data());
                if size > code.map_err(damaged)?.len() as u64 {
                    return Err(format!("{name:?} is longer than its code"));
                }
                let address = start_of(index);
                functions.push(Function {
                    name,
                    size,
                    address,
                });
            }
        }
        functions.sort();

        let section = elf.section_by_name(".debug_line");
        let section = section.map(|section| section.data()).transpose();
        let line_table = match section.map_err(damaged)? {
            None | Some([]) => None,
            Some(section) => {
                let table = relocate(&elf, section).and_then(|bytes| LineTable::read(&bytes));
                Some(table.ok_or("its line table is damaged")?)
            }
        };
        Ok(Self {
            functions,
            line_table,
        })
    }
}

/// Gives a section an address of its own, since every section of a cubin begins at the address 0.
fn start_of(section: SectionIndex) -> u64 {
    (section.0 as u64) << 32
}

/// Fills in the functions' addresses in a copy of the line table. Returns `None` if the
/// relocations are damaged.
///
/// The sections are found by name, since some compilers link them to the wrong symbol table.
fn relocate(elf: &Elf, line_table: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = line_table.to_vec();
    let has_code = |index| {
        let section = elf.section_by_index(index);
        section.is_ok_and(|section| section.kind() == SectionKind::Text)
    };
    let mut apply = |relocation: Crel, has_addend: bool| {
        let symbol = elf
            .symbol_by_index(SymbolIndex(relocation.r_sym as usize))
            .ok()?;
        // Relocations outside code are of functions that the linker has dropped, or of strings.
        let Some(section) = symbol.section_index().filter(|&index| has_code(index)) else {
            return Some(());
        };
        let place = bytes.get_mut(usize::try_from(relocation.r_offset).ok()?..)?;
        let place = place.first_chunk_mut()?;
        let addend = if has_addend {
            relocation.r_addend
        } else {
            i64::from_le_bytes(*place)
        };
        let address = start_of(section).wrapping_add(symbol.address());
        *place = address.wrapping_add_signed(addend).to_le_bytes();
        Some(())
    };
    if let Some(section) = elf.section_by_name(".rel.debug_line") {
        let (list, _) = section
            .elf_section_header()
            .rel(LittleEndian, elf.data())
            .ok()??;
        for relocation in list {
            apply(Crel::from_rel(relocation, LittleEndian), false)?;
        }
    }
    if let Some(section) = elf.section_by_name(".rela.debug_line") {
        let (list, _) = section
            .elf_section_header()
            .rela(LittleEndian, elf.data())
            .ok()??;
        for relocation in list {
            apply(Crel::from_rela(relocation, LittleEndian, false), true)?;
        }
    }
    Some(bytes)
}
