//! Takes a stack at each call of CUDA, and keeps it until the call's record arrives.

use std::cell::Cell;

use cupti_safe::callback::Call;
use cupti_safe::stacks::Stack;
use cupti_safe::{Api, Functions};

use super::table::StackTable;
use crate::ranges;

/// Records arrive within a second. A call's stack is lost only if a million later calls come first.
static STACKS_BY_CORRELATION_ID: StackTable<{ 1 << 20 }> = StackTable::new();

thread_local! {
    /// The correlation id of this thread's latest call that has a stack.
    static LATEST_ID: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Returns the functions that [`on_call`] is for. The runtime's launches are left out to save time:
/// each calls the driver's, under the same correlation id.
pub fn functions() -> Functions {
    Functions::launches() & Functions::of(Api::Driver)
        | Functions::copies()
        | Functions::memsets()
        | Functions::allocations()
        | Functions::waits()
        | Functions::preparations()
}

pub fn on_call(call: &Call) {
    let id = call.correlation_id().get();
    // A driver's call inside a runtime's has its stack already.
    if super::is_in_window() && super::are_on() && LATEST_ID.replace(Some(id)) != Some(id) {
        let operation = ranges::xla_operation();
        STACKS_BY_CORRELATION_ID.insert(id.into(), super::of_cuda_call().join(operation));
    }
}

pub fn stack_of(correlation_id: u32) -> Stack {
    STACKS_BY_CORRELATION_ID.get(correlation_id.into())
}
