//! The parts of unwinding that are particular to aarch64.

use std::arch::asm;

pub use framehop::aarch64::{CacheAarch64 as RuleCache, UnwinderAarch64 as Unwinder};
use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

use super::Registers;

/// Each instruction's address is a multiple of this.
pub const CODE_ALIGNMENT: usize = 4;

/// Linux loads code in the low 48 bits. Pointer authentication signs a return address in the others.
const ADDRESS_BITS: PtrAuthMask = PtrAuthMask((1 << 48) - 1);

/// Returns the registers of the function into which this one is inlined.
#[inline(always)]
pub fn registers() -> Registers {
    let (instruction, stack, frame): (u64, u64, u64);
    // SAFETY: the instructions only copy registers. None of the outputs can be `x29` or `sp`.
    unsafe {
        asm!(
            "adr x0, .",
            "mov x1, sp",
            "mov x2, x29",
            out("x0") instruction,
            out("x1") stack,
            out("x2") frame,
            // This makes the function save its return address first, so a walk needs no link register.
            out("x30") _,
            options(nomem, preserves_flags),
        );
    }
    Registers {
        instruction,
        stack,
        frame,
    }
}

pub fn for_unwinder(registers: Registers) -> UnwindRegsAarch64 {
    UnwindRegsAarch64::new_with_ptr_auth_mask(ADDRESS_BITS, 0, registers.stack, registers.frame)
}

/// Returns the address in a word of the stack that may be a return address.
pub fn code_address(word: u64) -> u64 {
    ADDRESS_BITS.strip_ptr_auth(word)
}
