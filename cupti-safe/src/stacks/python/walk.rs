//! Follows a thread's frames from the innermost outwards. A walk reads no names and no lines.

use super::generations;
use super::layout::{Layout, OBJECT_TYPE, OLD_CODE_ARGUMENT_COUNT, Position};
use crate::stacks::cache::Fingerprint;
use crate::stacks::memory::Memory;

const MAX_DEPTH: usize = 512;
/// A frame whose owner is this or higher is an entry frame, which marks a call from C.
const FIRST_ENTRY_OWNER: u8 = 3;
/// From 3.14, the low bits of a frame's reference to its code are a tag.
const TAG_BITS: usize = 0b11;

/// The place in a code object that a frame has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The code object's address.
    pub code: usize,
    /// This tells the code object from earlier ones at the same address.
    generation: u32,
    /// The offset in bytes from the first instruction. It is negative before the frame has started.
    pub offset: i32,
    /// The address of the first argument's class, in the versions whose code objects lack their class.
    pub class: Option<usize>,
}

impl Instruction {
    #[inline]
    pub fn add_to(self, fingerprint: &mut Fingerprint) {
        let rest = u64::from(self.generation) << 32 | u64::from(self.offset as u32);
        fingerprint.add(self.code as u64, rest);
        if let Some(class) = self.class {
            fingerprint.add(class as u64, 0);
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RawFrame {
    pub address: usize,
    pub instruction: Instruction,
}

/// Why a walk has ended.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Outermost,
    TooDeep,
    Unreadable,
}

/// Returns the innermost frame of the thread whose `PyThreadState` is at `state`, if it has one.
#[inline]
pub fn top_frame(layout: &Layout, memory: &impl Memory, state: usize) -> Option<usize> {
    let follow = |address: usize, offset: &usize| {
        let next = memory.word(address.wrapping_add(*offset))?;
        (next != 0).then_some(next)
    };
    layout.top_frame.iter().try_fold(state, follow)
}

/// Visits the frame at `top` and its callers.
#[inline]
pub fn frames(
    layout: &Layout,
    memory: &impl Memory,
    top: usize,
    mut visit: impl FnMut(RawFrame),
) -> End {
    let (mut address, mut depth) = (top, 0);
    // Each frame can have an entry frame. The bound also ends a walk that has met a cycle.
    for _ in 0..=2 * MAX_DEPTH + 1 {
        let Some((instruction, caller)) = read_frame(layout, memory, address) else {
            break;
        };
        if let Some(instruction) = instruction {
            if depth == MAX_DEPTH {
                return End::TooDeep;
            }
            depth += 1;
            visit(RawFrame {
                address,
                instruction,
            });
        }
        if caller == 0 {
            return End::Outermost;
        }
        address = caller;
    }
    End::Unreadable
}

/// Returns the frame's instruction, unless it is an entry frame, and the address of its caller.
#[inline]
fn read_frame(
    layout: &Layout,
    memory: &impl Memory,
    address: usize,
) -> Option<(Option<Instruction>, usize)> {
    let field = |offset: usize| address.wrapping_add(offset);
    let caller = memory.word(field(layout.frame.caller))?;
    if let Some(owner) = layout.frame.owner
        && memory.array(field(owner))? >= [FIRST_ENTRY_OWNER]
    {
        return Some((None, caller));
    }
    let code = memory.word(field(layout.frame.code))? & !TAG_BITS;
    let offset = match layout.frame.position {
        Position::Index { offset, unit } => memory.int(field(offset))?.wrapping_mul(unit as i32),
        Position::Pointer { offset } => {
            let first = code.wrapping_add(layout.code.basic_size);
            memory.word(field(offset))?.wrapping_sub(first) as i32
        }
    };
    let class = layout.frame.first_local.and_then(|first_local| {
        let argument_count = memory.int(code.wrapping_add(OLD_CODE_ARGUMENT_COUNT))?;
        let argument = (argument_count > 0).then(|| memory.word(field(first_local)))??;
        (argument != 0).then(|| memory.word(argument.wrapping_add(OBJECT_TYPE)))?
    });
    let instruction = Instruction {
        class,
        code,
        generation: generations::of(code),
        offset,
    };
    Some(((code != 0).then_some(instruction), caller))
}
