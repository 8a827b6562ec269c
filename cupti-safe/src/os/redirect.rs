//! Changes where the program goes when it calls a function of a shared library.
//!
//! A module calls such a function through a slot in its table of addresses, which the loader
//! fills in from the library's table of symbols. Both tables are changed here, in memory.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr::NonNull;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use object::elf;
use plt_rs::{DynamicLibrary, LoadedLibrary};

use super::own_memory::OwnMemory;
use super::pthread;

/// The kinds of relocation that store a function's address.
const SLOT_RELOCATIONS: [u32; 3] = if cfg!(target_arch = "aarch64") {
    [
        elf::R_AARCH64_ABS64.0,
        elf::R_AARCH64_GLOB_DAT.0,
        elf::R_AARCH64_JUMP_SLOT.0,
    ]
} else {
    [
        elf::R_X86_64_64.0,
        elf::R_X86_64_GLOB_DAT.0,
        elf::R_X86_64_JUMP_SLOT.0,
    ]
};
/// This flag has `dladdr1` give the symbol's entry in its table.
const RTLD_DL_SYMENT: c_int = 1;

#[derive(Clone, Copy, Debug)]
pub struct Redirection {
    pub original: *const (),
    pub replacement: *const (),
}

/// Redirections for all modules. They are gathered first, since each pass reads every relocation.
#[derive(Debug, Default)]
pub struct Redirections(Vec<Redirection>);

impl Redirections {
    /// # Safety
    ///
    /// Each original is a function of a library that is never unloaded. Its replacement has the same
    /// type, and can run wherever the original can.
    pub unsafe fn add(&mut self, redirections: impl IntoIterator<Item = Redirection>) {
        self.0.extend(redirections);
    }

    /// Redirects the calls of every module but this one, also of those that are loaded later, and
    /// later lookups with `dlsym`. An address that the program has copied stays as it is, and needs a
    /// detour.
    pub fn apply(self) {
        if self.0.is_empty() {
            return;
        }
        let Ok(memory) = OwnMemory::open() else {
            return;
        };
        // The symbols come first, since the loader may fill a slot at any moment.
        for redirection in &self.0 {
            // SAFETY: the caller of `add` has promised what this needs.
            let _ = unsafe { redirect_symbols(&memory, redirection) };
        }
        for_each_module(&mut |module| {
            if contains(module.library(), Self::apply as *const ()) {
                return;
            }
            let tables = [module.plt_rela(), module.addend_relocs()];
            let relocations = tables
                .into_iter()
                .flatten()
                .flat_map(|table| table.entries());
            for relocation in relocations
                .filter(|relocation| SLOT_RELOCATIONS.contains(&relocation.symbol_type()))
            {
                let slot = module.base_addr() + relocation.r_offset as usize;
                // SAFETY: the relocation names a slot of the module, which is loaded.
                let target =
                    unsafe { ptr::with_exposed_provenance::<*const ()>(slot).read_unaligned() };
                if let Some(redirection) = self
                    .0
                    .iter()
                    .find(|redirection| redirection.original == target)
                {
                    // SAFETY: the caller of `add` has promised that the replacement fits the slot.
                    let _ = unsafe { memory.write(slot, redirection.replacement.addr()) };
                }
            }
        });
    }
}

/// Redirects the calls of `function` by the loaded modules whose paths `is_chosen` accepts. The
/// program's own path is empty.
///
/// # Safety
///
/// The original is this module's own address for `function`. The replacement has the same type, and can
/// run wherever the original can.
pub unsafe fn in_modules(
    is_chosen: impl Fn(&str) -> bool,
    function: &str,
    redirection: Redirection,
) {
    let Ok(memory) = OwnMemory::open() else {
        return;
    };
    for_each_module(&mut |module| {
        // If the module's own stub stands for the function, our calls would come back to it.
        if is_chosen(module.library().name())
            && !contains(module.library(), redirection.original)
            && let Some(relocation) = module.try_find_function(function)
        {
            let slot = module.base_addr() + relocation.r_offset as usize;
            // SAFETY: the caller has promised that the replacement fits the slot.
            let _ = unsafe { memory.write(slot, redirection.replacement.addr()) };
        }
    });
}

/// Makes each of the library's names for the original function stand for the replacement.
///
/// # Safety
///
/// The redirection is as [`Redirections::add`] needs it.
unsafe fn redirect_symbols(memory: &OwnMemory, redirection: &Redirection) -> io::Result<()> {
    /// No function that is redirected has more names.
    const MAX_ALIASES: usize = 8;
    let distance = (redirection.replacement.addr()).wrapping_sub(redirection.original.addr());
    // A symbol that has been changed no longer has the address, so each round finds another.
    for _ in 0..MAX_ALIASES {
        let Some(symbol) = symbol_of(redirection.original) else {
            break;
        };
        // SAFETY: the library is never unloaded.
        let value = unsafe { symbol.as_ref() }.st_value as usize;
        let field = symbol.addr().get() + mem::offset_of!(libc::Elf64_Sym, st_value);
        // SAFETY: the caller has promised that the replacement can stand for the symbol.
        unsafe { memory.write(field, value.wrapping_add(distance)) }?;
    }
    Ok(())
}

/// Returns the entry for `function` in its library's table of symbols.
pub fn symbol_of(function: *const ()) -> Option<NonNull<libc::Elf64_Sym>> {
    let mut place = MaybeUninit::<libc::Dl_info>::zeroed();
    let mut symbol = ptr::null_mut::<c_void>();
    // SAFETY: both pointers are places for the answer, and zeroes are a valid `Dl_info`.
    let place = unsafe {
        libc::dladdr1(
            function.cast(),
            place.as_mut_ptr(),
            &mut symbol,
            RTLD_DL_SYMENT,
        );
        place.assume_init()
    };
    NonNull::new(symbol.cast()).filter(|_| place.dli_saddr.addr() == function.addr())
}

/// Visits the loaded modules, none of which can be unloaded meanwhile. `visit` must not call
/// `dlopen`, `dlsym` or `dladdr`, whose lock is taken before the one that is held here.
pub fn for_each_module(visit: &mut dyn FnMut(&DynamicLibrary)) {
    while_modules_stay(&mut |_| {
        let modules = plt_rs::collect_modules().into_iter();
        modules
            .flat_map(DynamicLibrary::initialize)
            .for_each(|module| visit(&module));
    });
}

/// Runs `work` under the loader's lock on the list of modules, with the same rules as
/// [`for_each_module`]. `work` is told how many loads and unloads there have been.
pub(crate) fn while_modules_stay(mut work: &mut dyn FnMut(u64)) {
    /// `dl_iterate_phdr` holds the lock, and calls this once.
    extern "C" fn run(first: *mut libc::dl_phdr_info, _: usize, work: *mut c_void) -> c_int {
        // SAFETY: `while_modules_stay` has passed its own argument, and is waiting. The loader has
        // passed the description of a module.
        let (work, first) = unsafe { (&mut *work.cast::<&mut dyn FnMut(u64)>(), &*first) };
        work(first.dlpi_adds + first.dlpi_subs);
        1
    }
    // SAFETY: the callback gets what it expects.
    without_forks(|| unsafe { libc::dl_iterate_phdr(Some(run), (&raw mut work).cast()) });
}

/// A child that was forked while another thread held the lock on the list of modules would hang
/// in its first `dlopen`. So forks wait until `work` is done, and `work` waits for a fork.
///
/// Both waits are bounded. A fork handler or a signal handler of the program's can run during
/// either, and may be what the other side is waiting for.
fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    const TURN_TIMEOUT: Duration = Duration::from_secs(1);
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    static ONCE: Once = Once::new();
    extern "C" fn acquire() {
        let start = Instant::now();
        while IS_BUSY.swap(true, Ordering::Acquire) && start.elapsed() < TURN_TIMEOUT {
            thread::yield_now();
        }
    }
    extern "C" fn release() {
        IS_BUSY.store(false, Ordering::Release);
    }
    ONCE.call_once(|| pthread::at_fork(Some(acquire), Some(release), Some(release)));
    acquire();
    let result = work();
    release();
    result
}

/// Returns whether `function`, which is this module's address for `name`, is libc's own. It is not if
/// another tool has redirected the function, or if the program's own stub stands for it.
pub fn is_libcs(name: &CStr, function: *const ()) -> bool {
    // Before glibc 2.34, libpthread is a library of its own, and has its own `sigaction`.
    [c"libc.so.6", c"libpthread.so.0"].iter().any(|file| {
        // SAFETY: with this flag nothing is loaded, so no constructor runs. Neither is ever unloaded.
        unsafe {
            let library = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            !library.is_null() && libc::dlsym(library, name.as_ptr()).addr() == function.addr()
        }
    })
}

fn contains(module: &LoadedLibrary, address: *const ()) -> bool {
    module.load_headers().any(|segment| {
        let start = module.addr() + segment.virtual_addr();
        (start..start + segment.memory_size()).contains(&address.addr())
    })
}
