//! A process's stacks, as a tree in which stacks share their outer frames.

use std::iter;

use rustc_hash::FxHashMap;

use crate::metadata::StackNode;
use crate::stack::Frame;

/// The most memory that the stacks of one file may take.
pub const MAX_STACK_BYTES: usize = 64 << 20;
/// About what it takes to keep a stack, or which stack a graph has.
pub(super) const BYTES_PER_NODE: usize = 32;
/// Only this many of a stack's innermost frames are read. cuprof never writes more.
const MAX_DEPTH: usize = 8192;

/// The stacks of one process. [`Event::stack`](crate::Event::stack) has their ids.
#[derive(Debug, Default)]
pub struct Stacks {
    pub(super) frames: FxHashMap<u32, Frame>,
    pub(super) nodes: FxHashMap<u32, StackNode>,
    pub(super) graphs: FxHashMap<u32, u32>,
}

impl Stacks {
    /// Returns the stack's frames, from the innermost. In a damaged file they can end early.
    pub fn frames(&self, stack: u32) -> impl Iterator<Item = &Frame> {
        let caller = |node: &&StackNode| self.nodes.get(&node.caller?);
        let nodes = iter::successors(self.nodes.get(&stack), caller).take(MAX_DEPTH);
        nodes.map_while(|node| self.frames.get(&node.frame))
    }

    /// Returns the stack that instantiated the graph with this id.
    pub fn of_graph(&self, graph: u32) -> Option<u32> {
        self.graphs.get(&graph).copied()
    }

    /// Returns whether the process has no stacks.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }
}

/// Returns about how much memory a frame takes.
pub(super) fn bytes_of(frame: &Frame) -> usize {
    let texts = [&frame.file, &frame.module, &frame.text]
        .into_iter()
        .flatten();
    2 * size_of::<Frame>() + frame.function.len() + texts.map(|text| text.len()).sum::<usize>()
}
