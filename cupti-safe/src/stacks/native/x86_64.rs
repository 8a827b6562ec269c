//! The parts of unwinding that are particular to x86-64.

use std::arch::asm;

use framehop::x86_64::UnwindRegsX86_64;
pub use framehop::x86_64::{CacheX86_64 as RuleCache, UnwinderX86_64 as Unwinder};

use super::Registers;

/// An instruction can be at any address.
pub const CODE_ALIGNMENT: usize = 1;

/// Returns the registers of the function into which this one is inlined.
#[inline(always)]
pub fn registers() -> Registers {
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
    Registers {
        instruction,
        stack,
        frame,
    }
}

pub fn for_unwinder(registers: Registers) -> UnwindRegsX86_64 {
    UnwindRegsX86_64::new(registers.instruction, registers.stack, registers.frame)
}

/// Returns the address in a word of the stack that may be a return address.
pub fn code_address(word: u64) -> u64 {
    word
}
