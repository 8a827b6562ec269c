//! Charges the work of PyTorch's backward pass to Python lines.
//!
//! An autograd thread runs the pass, and has no Python frames. So its launches get the stack that
//! called `backward()`. Inside that come the frames of the forward line that created the node which
//! the thread is running. [`crate::os::pytorch`] says where the calls come from.

use std::cell::Cell;
use std::sync::LazyLock;

use cupti_safe::stacks::Stack;

use super::table::StackTable;
use crate::ranges;

/// The label between the frames of `backward()` and those of the forward line.
pub const LABEL: &str = "(backward pass)";

static LABEL_STACK: LazyLock<Stack> = LazyLock::new(|| Stack::label(LABEL));
/// Each thread's latest call of `backward()`, followed by [`LABEL`], by the system's id for the thread.
static CALLS: StackTable<4096> = StackTable::new();
/// A forward pass with more nodes than this loses the lines of its first ones.
static FORWARD_LINES: StackTable<{ 1 << 18 }> = StackTable::new();

thread_local! {
    /// The stack that created the node which this thread is running.
    static FORWARD: Cell<Stack> = const { Cell::new(Stack::EMPTY) };
}

/// What identifies a node of the autograd graph. Each thread numbers its nodes from 0.
#[derive(Clone, Copy, Debug)]
pub struct NodeKey {
    /// PyTorch's number for the thread that created the node, which counts from 1.
    pub thread: u64,
    pub sequence_number: u64,
}

impl NodeKey {
    /// Returns the key as one number, or `None` if no node can have it. Each thread starts at a slot
    /// of its own.
    fn packed(self) -> Option<u64> {
        let is_plausible = (1..1 << 20).contains(&self.thread) && self.sequence_number < 1 << 40;
        is_plausible.then(|| (self.thread << 41) + self.thread * 40_503 + self.sequence_number)
    }
}

/// Remembers the calling thread's stack, since the thread may be starting a backward pass.
pub fn on_backward_call(thread: u32) {
    if super::are_on_for_python() {
        CALLS.insert(thread.into(), Stack::python().join(*LABEL_STACK));
    }
}

pub fn on_node_created(node: NodeKey) {
    if let Some(key) = node.packed().filter(|_| super::are_on()) {
        FORWARD_LINES.insert(key, Stack::python());
    }
}

/// Runs `work`, which is a node's part of a backward pass.
pub fn run_node(node: NodeKey, work: impl FnOnce()) {
    /// This also restores the outer node when `work` throws.
    struct Restore(Stack);
    impl Drop for Restore {
        fn drop(&mut self) {
            FORWARD.set(self.0);
        }
    }
    let forward = node.packed().map(|key| FORWARD_LINES.get(key));
    let _outer = Restore(FORWARD.replace(forward.unwrap_or_default()));
    work();
}

/// Returns the whole stack of a thread whose own frames are `own`, if it is in a backward pass.
#[inline]
pub fn in_pass(own: Stack) -> Option<Stack> {
    let forward = FORWARD.get();
    let Some(caller) = ranges::backward_caller() else {
        // The thread that called `backward()` runs the nodes on the CPU itself.
        return (!forward.is_empty()).then(|| own.join(LABEL_STACK.join(forward)));
    };
    let call = match CALLS.get(caller.into()) {
        Stack::EMPTY => *LABEL_STACK,
        call => call,
    };
    Some(call.join(forward).join(own))
}
