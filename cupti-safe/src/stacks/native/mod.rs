//! Unwinds C, C++ and Rust frames with `framehop`.
//!
//! Compilers leave frame pointers out, so unwinding needs each module's `.eh_frame` table. `framehop`
//! caches the rule for each return address, where glibc's `backtrace` looks it up again at every frame.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod module_file;
mod modules;
mod stack_memory;
mod symbols;
mod walks;

use std::sync::{LazyLock, Mutex};

use framehop::{FrameAddress, Unwinder};

use super::cache::{self, Fingerprint, Source};
use super::frame::OUTER_FRAMES;
use super::{Frame, Stack, forks, tree};
use crate::ffi;
use crate::os::redirect::while_modules_stay;
pub use arch::registers;
pub use module_file::ModuleFile;
use modules::{Modules, Role};
use stack_memory::StackMemory;
pub use symbols::frames_at;
use walks::{Start, Walks, Word};

const MAX_DEPTH: usize = 256;
/// A handler and CUPTI have fewer frames than this, which a stack leaves out.
const MAX_HANDLER_DEPTH: usize = 128;
/// One of `framehop`'s caches holds about 500 rules, and a PyTorch step passes thousands of addresses.
const RULE_CACHES: usize = 32;

#[derive(Default)]
struct State {
    modules: Modules,
    rules: [arch::RuleCache; RULE_CACHES],
    walks: Walks,
    /// The addresses of the latest walk's frames, from the innermost.
    addresses: Vec<u64>,
    /// What the latest walk has read.
    words: Vec<Word>,
}

/// This lock is taken before the loader's lock on its list of modules, and before the tree's.
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// The values of the instruction, stack and frame pointers, from which a walk starts.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    instruction: u64,
    stack: u64,
    frame: u64,
}

/// Returns the callers of the function that `registers` are from, which has not returned. The stack
/// ends before the first frame in the module that holds the address `interpreter`.
pub fn callers(registers: Registers, interpreter: Option<usize>) -> Stack {
    if forks::is_child() {
        return Stack::EMPTY;
    }
    let memory = StackMemory::above(registers.stack);
    let start = Start {
        stack_pointer: registers.stack,
        frame_pointer: Some(registers.frame).filter(|&value| can_lead_walk(value, &memory)),
        ends_at_interpreter: interpreter.is_some(),
    };
    let state = &mut *ffi::lock(&STATE);
    let (mut known, mut is_cut) = (None, false);
    while_modules_stay(&mut |version| {
        if version != state.modules.version() {
            state.walks = Walks::default();
        }
        known = state.walks.find(start, &memory);
        if known.is_none() {
            // SAFETY: no module is unloaded until this closure returns.
            unsafe {
                state.modules.update(version);
                is_cut = state.unwind(registers, &memory, interpreter);
            }
        }
    });
    known.unwrap_or_else(|| {
        let stack = state.look_up(is_cut);
        if !is_cut {
            state.remember_walk(start, &memory, stack);
        }
        stack
    })
}

/// Returns whether a frame pointer's register could lead a walk on, or end it. A function that has no
/// frame pointer keeps any data there, which changes from call to call.
fn can_lead_walk(frame_pointer: u64, memory: &StackMemory) -> bool {
    frame_pointer == 0 || memory.is_in_use(frame_pointer)
}

impl State {
    /// Fills `addresses` and `words`, and returns whether the stack has more frames, which are too
    /// many or cannot be unwound.
    ///
    /// # Safety
    ///
    /// `modules` is up to date, and no module is unloaded meanwhile.
    unsafe fn unwind(
        &mut self,
        registers: Registers,
        memory: &StackMemory,
        interpreter: Option<usize>,
    ) -> bool {
        let interpreter = interpreter.and_then(|address| self.modules.containing(address as u64));
        self.words.clear();
        let mut read = |address| {
            let value = memory.word(address).ok_or(())?;
            self.words.push(Word { address, value });
            Ok(value)
        };
        // SAFETY: the caller keeps the contract above.
        let unwinder = unsafe { self.modules.unwinder() };
        // The first frame is that of the function which took the registers, and is left out.
        let mut frame = FrameAddress::from_instruction_pointer(registers.instruction);
        let mut registers = arch::for_unwinder(registers);
        self.addresses.clear();
        let mut is_whole = false;
        for _ in 0..MAX_HANDLER_DEPTH + MAX_DEPTH {
            let rules =
                &mut self.rules[frame.address() as usize / arch::CODE_ALIGNMENT % RULE_CACHES];
            let caller = unwinder.unwind_frame(frame, &mut registers, rules, &mut read);
            let Ok(Some(caller)) =
                caller.map(|caller| caller.and_then(FrameAddress::from_return_address))
            else {
                is_whole = caller.is_ok();
                break;
            };
            frame = caller;
            let address = frame.address_for_lookup();
            let Some(module) = self.modules.containing(address) else {
                break;
            };
            if interpreter.is_some_and(|python| python.range == module.range) {
                is_whole = true;
                break;
            }
            match module.role {
                Role::Cupti => self.addresses.clear(),
                Role::Driver if self.addresses.is_empty() => {}
                _ => self.addresses.push(address),
            }
        }
        let is_cut = !is_whole || self.addresses.len() > MAX_DEPTH;
        self.addresses.truncate(MAX_DEPTH);
        is_cut
    }

    /// Keeps the latest walk, unless it has read from outside the thread's stack, as in a coroutine.
    fn remember_walk(&mut self, start: Start, memory: &StackMemory, stack: Stack) {
        if self.words.iter().all(|word| memory.is_in_use(word.address)) {
            let matters = |word: &Word| {
                can_lead_walk(word.value, memory)
                    || self
                        .modules
                        .containing(arch::code_address(word.value))
                        .is_some()
            };
            let words = self.words.iter().copied().filter(matters);
            self.walks.insert(start, words.collect(), stack);
        }
    }

    /// Returns the stack that has the latest walk's addresses.
    fn look_up(&self, is_cut: bool) -> Stack {
        let mut fingerprint = Fingerprint::new(Source::Native);
        fingerprint.add(self.modules.version(), is_cut.into());
        for &address in &self.addresses {
            fingerprint.add(address, 0);
        }
        cache::get_or_insert_with(fingerprint, || self.add_to_tree(is_cut))
    }

    #[cold]
    fn add_to_tree(&self, is_cut: bool) -> Stack {
        let (mut tree, mut parts) = (tree::lock(), Vec::new());
        if is_cut {
            parts.push(tree.frame(Frame::label(OUTER_FRAMES)));
        }
        for &address in self.addresses.iter().rev() {
            if let Some(module) = self.modules.containing(address) {
                parts.push(tree.address(&module.file, address.wrapping_sub(module.bias)));
            }
        }
        tree.stack_of(parts)
    }
}
