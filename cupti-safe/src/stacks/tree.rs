//! All of the process's stacks, as a tree in which stacks share their outer frames.

use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::native::ModuleFile;
use super::{Frame, Stack};
use crate::ffi;

const MAX_NODES: usize = 400_000;
const _: () = assert!(MAX_NODES < 1 << Stack::BITS);
const MAX_FRAME_BYTES: usize = 12 << 20;
/// About what a frame takes besides its texts.
const BYTES_PER_FRAME: usize = 256;
/// Joins can make a stack of any length. Only this many of its innermost places are read.
pub const MAX_PLACES: usize = 4096;
/// This label stands for each new frame once the frames have taken all their memory.
const UNKNOWN_FRAME: &str = "(too many frames)";

static TREE: LazyLock<Mutex<Tree>> = LazyLock::new(Mutex::default);
static IS_FULL: AtomicBool = AtomicBool::new(false);

/// Returns whether the memory for stacks has run out, as it does in a program that generates code
/// without end. The stacks that were seen before are still right. A new frame then has the function
/// `(too many frames)`, and later still, a new stack is empty.
pub fn is_full() -> bool {
    IS_FULL.load(Ordering::Relaxed)
}

pub fn lock() -> MutexGuard<'static, Tree> {
    ffi::lock(&TREE)
}

/// What a node adds to the stack of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Frame(u32),
    /// Native code is kept by its address in its module's file, since names are slow to look up.
    Address {
        module: u32,
        address: u64,
    },
    Stack(Stack),
}

/// A [`Part`] that needs no tree to be understood.
#[derive(Clone, Debug)]
pub enum Place {
    Frame(Frame),
    Address {
        module: Arc<ModuleFile>,
        address: u64,
    },
}

#[derive(Debug, Default)]
pub struct Tree {
    /// Each node has its caller's stack. The stack with the number 1 ends at the node of index 0.
    nodes: Interner<(Stack, Part)>,
    frames: Interner<Frame>,
    frame_bytes: usize,
    modules: Interner<Arc<ModuleFile>>,
}

impl Tree {
    pub fn frame(&mut self, mut frame: Frame) -> Part {
        if !self.frames.contains(&frame) {
            if self.frame_bytes < MAX_FRAME_BYTES {
                self.frame_bytes += BYTES_PER_FRAME + frame.text_bytes();
            } else {
                IS_FULL.store(true, Ordering::Relaxed);
                frame = Frame::label(UNKNOWN_FRAME);
            }
        }
        Part::Frame(self.frames.index_of(frame))
    }

    pub fn address(&mut self, module: &Arc<ModuleFile>, address: u64) -> Part {
        let module = self.modules.index_of(module.clone());
        Part::Address { module, address }
    }

    /// Returns the stack in which `caller` has called `part`, or the empty one if there is no room.
    pub fn push(&mut self, caller: Stack, part: Part) -> Stack {
        let node = (caller, part);
        if self.nodes.values.len() >= MAX_NODES && !self.nodes.contains(&node) {
            IS_FULL.store(true, Ordering::Relaxed);
            return Stack::EMPTY;
        }
        Stack(self.nodes.index_of(node) + 1)
    }

    /// Returns the stack of `parts`, which come from the outermost.
    pub fn stack_of(&mut self, parts: impl IntoIterator<Item = Part>) -> Stack {
        let mut stack = Stack::EMPTY;
        for part in parts {
            stack = self.push(stack, part);
            if stack.is_empty() {
                break;
            }
        }
        stack
    }

    /// Returns the stack's places, from the innermost.
    pub fn places(&self, stack: Stack) -> Vec<Place> {
        let (mut places, mut unread) = (Vec::new(), vec![stack]);
        // A number from `Stack::from_number` can make a node its own part, so the steps are counted.
        for _ in 0..4 * MAX_PLACES {
            let Some(stack) = unread.pop().filter(|_| places.len() < MAX_PLACES) else {
                break;
            };
            let index = (stack.0 as usize).wrapping_sub(1);
            let Some(&(caller, part)) = self.nodes.values.get(index) else {
                continue;
            };
            unread.push(caller);
            match part {
                Part::Frame(frame) => {
                    places.push(Place::Frame(self.frames.values[frame as usize].clone()));
                }
                Part::Address { module, address } => {
                    let module = self.modules.values[module as usize].clone();
                    places.push(Place::Address { module, address });
                }
                Part::Stack(inner) => unread.push(inner),
            }
        }
        places
    }
}

/// Gives each distinct value an index.
#[derive(Debug)]
struct Interner<T> {
    values: Vec<T>,
    indexes: FxHashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            indexes: FxHashMap::default(),
        }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    fn contains(&self, value: &T) -> bool {
        self.indexes.contains_key(value)
    }

    fn index_of(&mut self, value: T) -> u32 {
        *self.indexes.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}
