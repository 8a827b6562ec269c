//! The loaded program and libraries, with their tables for unwinding.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Arc;
use std::{fs, ptr, slice};

use framehop::{ExplicitModuleSectionInfo, Unwinder};
use gimli::{BaseAddresses, EhFrameHdr, NativeEndian};

use super::{ModuleFile, arch};
use crate::ffi;

/// A table in a module's memory. It is not really static, and is valid while the module is loaded.
type Table = &'static [u8];

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Cupti,
    Driver,
    Other,
}

#[derive(Debug)]
pub struct Module {
    pub file: Arc<ModuleFile>,
    pub role: Role,
    pub range: Range<u64>,
    /// An address in memory is the address in the file plus this.
    pub bias: u64,
}

#[derive(Default)]
pub struct Modules {
    /// The modules in the order of their addresses.
    list: Vec<Module>,
    unwinder: arch::Unwinder<Table>,
    /// How many loads and unloads the list reflects.
    version: u64,
}

impl Modules {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn containing(&self, address: u64) -> Option<&Module> {
        let index = (self.list).partition_point(|module| module.range.end <= address);
        (self.list.get(index)).filter(|module| module.range.contains(&address))
    }

    /// # Safety
    ///
    /// No module has been unloaded since [`Self::update`], or is while the result is in use.
    pub unsafe fn unwinder(&self) -> &arch::Unwinder<Table> {
        &self.unwinder
    }

    /// Lists the modules again, if the loader's count of loads and unloads has changed.
    ///
    /// # Safety
    ///
    /// No module is unloaded during the call.
    pub unsafe fn update(&mut self, version: u64) {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: `update` has passed this pair, and the loader describes a module that is loaded.
            unsafe {
                let (modules, maps) = &mut *all.cast::<(&mut Modules, &str)>();
                modules.add(&*info, maps);
            }
            0
        }
        if version != self.version {
            *self = Self {
                version,
                ..Self::default()
            };
            let maps = fs::read("/proc/self/maps").unwrap_or_default();
            let maps = String::from_utf8_lossy(&maps);
            let mut pair: (&mut Self, &str) = (self, &maps);
            // SAFETY: the callback gets what it expects.
            unsafe { libc::dl_iterate_phdr(Some(add), ptr::from_mut(&mut pair).cast()) };
            self.list.sort_by_key(|module| module.range.start);
        }
    }

    /// # Safety
    ///
    /// `info` is from the loader, and its module is loaded.
    unsafe fn add(&mut self, info: &libc::dl_phdr_info, maps: &str) {
        // SAFETY: the caller keeps the contract above.
        let (name, headers) = unsafe {
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (ffi::string(info.dlpi_name), headers)
        };
        let bias = info.dlpi_addr;
        let segments = || {
            headers
                .iter()
                .filter(|header| header.p_type == libc::PT_LOAD)
        };
        let start = segments().map(|segment| addresses(segment).start).min();
        let end = segments().map(|segment| addresses(segment).end).max();
        let Some((start, end)) = start.zip(end) else {
            return;
        };
        let range = bias.wrapping_add(start)..bias.wrapping_add(end);
        // SAFETY: the caller keeps the contract above.
        if let Some(tables) = unsafe { unwind_tables(bias, headers) } {
            let module = framehop::Module::new(String::new(), range.clone(), bias, tables);
            self.unwinder.add_module(module);
        }
        let file = ModuleFile::mapped_at(range.start, maps);
        self.list.push(Module {
            role: role_of(&name),
            file: Arc::new(file.unwrap_or_else(|| ModuleFile::new(&name))),
            range,
            bias,
        });
    }
}

fn addresses(segment: &libc::Elf64_Phdr) -> Range<u64> {
    segment.p_vaddr..segment.p_vaddr + segment.p_memsz
}

/// Finds `.eh_frame` through its index, which has a segment of its own. Nothing in memory gives the
/// table's length, so the table is taken to end with the segment that holds it.
///
/// # Safety
///
/// The headers are those of a module that is loaded with this bias.
unsafe fn unwind_tables(
    bias: u64,
    headers: &[libc::Elf64_Phdr],
) -> Option<ExplicitModuleSectionInfo<Table>> {
    let rest_of_segment = |start: u64| {
        let segment = headers.iter().find(|segment| {
            let is_readable = segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_R != 0;
            is_readable && addresses(segment).contains(&start)
        })?;
        let end = addresses(segment).end;
        let pointer = ptr::with_exposed_provenance::<u8>(bias.wrapping_add(start) as usize);
        // SAFETY: the loader has mapped the whole segment, which can be read.
        let bytes: Table = unsafe { slice::from_raw_parts(pointer, (end - start) as usize) };
        Some((start..end, bytes))
    };
    let index = (headers.iter()).find(|segment| segment.p_type == libc::PT_GNU_EH_FRAME)?;
    let (index_range, index) = rest_of_segment(index.p_vaddr)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_range.start);
    let parsed = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
    let (table_range, table) = rest_of_segment(parsed.eh_frame_ptr().direct().ok()?)?;
    Some(ExplicitModuleSectionInfo {
        eh_frame_hdr_svma: Some(index_range),
        eh_frame_hdr: Some(index),
        eh_frame_svma: Some(table_range),
        eh_frame: Some(table),
        ..ExplicitModuleSectionInfo::default()
    })
}

fn role_of(path: &str) -> Role {
    match path.rsplit('/').next().unwrap_or_default() {
        file if file.starts_with("libcupti") => Role::Cupti,
        file if file.starts_with("libcuda.so") => Role::Driver,
        _ => Role::Other,
    }
}
