//! Unwinds C, C++ and Rust frames with `framehop`.
//!
//! Compilers leave frame pointers out, so unwinding needs each module's `.eh_frame` table. `framehop`
//! caches the rule for each return address, where glibc's `backtrace` looks it up again at every frame.

mod modules;
mod stack_memory;
mod symbols;

use std::arch::asm;
use std::sync::{LazyLock, Mutex};

use framehop::Unwinder;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};

use super::cache::{self, Fingerprint, Source};
use super::frame::OUTER_FRAMES;
use super::{Frame, Stack, tree};
use crate::ffi;
use crate::os::redirect::while_modules_stay;
use modules::{Modules, Role};
use stack_memory::StackMemory;
pub use symbols::frames_at;

const MAX_DEPTH: usize = 256;
/// A handler and CUPTI have fewer frames than this, which a stack leaves out.
const MAX_HANDLER_DEPTH: usize = 128;

#[derive(Default)]
struct State {
    modules: Modules,
    rules: CacheX86_64,
    /// The addresses of the latest stack, from the innermost. This is kept only for its memory.
    addresses: Vec<u64>,
}

/// This lock is taken before the loader's lock on its list of modules, and before the tree's.
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// Returns the registers of the function into which this one is inlined.
#[inline(always)]
pub fn registers() -> UnwindRegsX86_64 {
    let (instruction, stack, frame): (u64, u64, u64);
    // SAFETY: the instructions only copy registers. None of the outputs can be `rbp` or `rsp`.
    unsafe {
        asm!(
            "lea rax, [rip]",
            "mov rcx, rsp",
            "mov rdx, rbp",
            out("rax") instruction,
            out("rcx") stack,
            out("rdx") frame,
            options(nomem, preserves_flags),
        );
    }
    UnwindRegsX86_64::new(instruction, stack, frame)
}

/// Returns the callers of the function that `registers` are from, which has not returned. The stack
/// ends before the first frame in the module that holds the address `interpreter`.
pub fn callers(registers: UnwindRegsX86_64, interpreter: Option<usize>) -> Stack {
    let memory = StackMemory::above(registers.sp());
    let state = &mut *ffi::lock(&STATE);
    let mut is_cut = false;
    while_modules_stay(&mut |version| {
        // SAFETY: no module is unloaded until this closure returns.
        unsafe {
            state.modules.update(version);
            is_cut = state.unwind(registers, &memory, interpreter);
        }
    });

    let mut fingerprint = Fingerprint::new(Source::Native);
    fingerprint.add(state.modules.version(), is_cut.into());
    for &address in &state.addresses {
        fingerprint.add(address, 0);
    }
    cache::get_or_insert_with(fingerprint, || state.look_up(is_cut))
}

impl State {
    /// Fills `addresses`, and returns whether the stack has more frames.
    ///
    /// # Safety
    ///
    /// `modules` is up to date, and no module is unloaded meanwhile.
    unsafe fn unwind(
        &mut self,
        registers: UnwindRegsX86_64,
        memory: &StackMemory,
        interpreter: Option<usize>,
    ) -> bool {
        let interpreter = interpreter.and_then(|address| self.modules.containing(address as u64));
        let mut read = |address| memory.word(address).ok_or(());
        // SAFETY: the caller keeps the contract above.
        let unwinder = unsafe { self.modules.unwinder() };
        let mut frames =
            unwinder.iter_frames(registers.ip(), registers, &mut self.rules, &mut read);
        // The first frame is that of the function which took the registers.
        let _ = frames.next();
        self.addresses.clear();
        for _ in 0..MAX_HANDLER_DEPTH + MAX_DEPTH {
            let Ok(Some(frame)) = frames.next() else {
                break;
            };
            let address = frame.address_for_lookup();
            let Some(module) = self.modules.containing(address) else {
                break;
            };
            match module.role {
                _ if interpreter.is_some_and(|python| python.range == module.range) => break,
                Role::Cupti => self.addresses.clear(),
                Role::Driver if self.addresses.is_empty() => {}
                _ => self.addresses.push(address),
            }
        }
        let is_cut = self.addresses.len() > MAX_DEPTH;
        self.addresses.truncate(MAX_DEPTH);
        is_cut
    }

    #[cold]
    fn look_up(&self, is_cut: bool) -> Stack {
        let (mut tree, mut parts) = (tree::lock(), Vec::new());
        if is_cut {
            parts.push(tree.frame(Frame::label(OUTER_FRAMES)));
        }
        for &address in self.addresses.iter().rev() {
            if let Some(module) = self.modules.containing(address) {
                parts.push(tree.address(&module.path, address.wrapping_sub(module.bias)));
            }
        }
        tree.stack_of(parts)
    }
}
