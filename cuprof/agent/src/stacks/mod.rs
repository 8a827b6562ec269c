//! Records which of the program's lines each call, graph node and tensor comes from.
//!
//! The program's threads only take a [`Stack`], which is an id, and leave it in a table. When
//! CUPTI's record of the call arrives, the [`Exporter`] finds the stack there, and sends its frames
//! if they are new.

mod backward;
mod calls;
mod child_graphs;
mod exporter;
mod graphs;
mod inductor;
mod sampler;
mod table;
mod tensors;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use cuprof_format::{Metadata, StackDetail};
use cupti_safe::os::fork;
use cupti_safe::stacks::{self, Stack};

pub use backward::{NodeKey, on_backward_call, on_node_created, run_node};
pub use calls::{functions, on_call};
pub use exporter::{Exporter, place_in_graph};
pub use graphs::{ACTIONS as GRAPH_ACTIONS, on_resource};
pub use tensors::{Change as TensorChange, on_tensor_change};

use crate::connection::Connection;
use crate::protocol::Config;

#[derive(Clone, Copy, Debug)]
struct Settings {
    has_python: bool,
    has_native: bool,
    follows_tensors: bool,
}

/// This is set only if the process is to have stacks, and can.
static SETTINGS: OnceLock<Settings> = OnceLock::new();
static IS_STOPPED: AtomicBool = AtomicBool::new(false);
/// Calls and samples need stacks only in a window. Graphs and tensors outlive windows.
static IS_IN_WINDOW: AtomicBool = AtomicBool::new(false);

/// Starts taking stacks, if `config` asks for a language that the process has. Call this function on
/// the thread that starts CUDA.
pub fn start(config: &Config, connection: &Connection) {
    if config.stacks == StackDetail::None {
        return;
    }
    let send_problem = |text| connection.send_metadata(Metadata::StackProblem { text });
    let python = stacks::python_version();
    let settings = Settings {
        has_python: matches!(python, Ok(Some(_))),
        has_native: config.stacks == StackDetail::Native,
        // A report under `--duty` leaves memory out, so following tensors would only cost time.
        follows_tensors: !config.has_duty,
    };
    if let Err(error) = python {
        send_problem(error.to_string());
    }
    if settings.has_python || settings.has_native {
        SETTINGS.get_or_init(|| settings);
    }
    if settings.has_python
        && let Err(error) = sampler::start(config.clock)
    {
        send_problem(format!(
            "cannot start the thread that samples stacks: {error}"
        ));
    }
}

/// Stops taking stacks for good.
pub fn stop() {
    IS_STOPPED.store(true, Ordering::Relaxed);
}

pub fn set_in_window(is_in_window: bool) {
    IS_IN_WINDOW.store(is_in_window, Ordering::Relaxed);
}

/// Returns whether stacks are being taken. They are not in a forked child, where a lock may be stuck.
#[inline]
pub fn are_on() -> bool {
    SETTINGS.get().is_some() && !IS_STOPPED.load(Ordering::Relaxed) && !fork::is_child()
}

#[inline]
pub fn are_on_for_python() -> bool {
    are_on() && SETTINGS.get().is_some_and(|settings| settings.has_python)
}

pub fn are_on_for_tensors() -> bool {
    are_on_for_python()
        && SETTINGS
            .get()
            .is_some_and(|settings| settings.follows_tensors)
}

#[inline]
fn is_in_window() -> bool {
    IS_IN_WINDOW.load(Ordering::Relaxed)
}

/// Returns the stack that a call of CUDA on this thread is charged to.
#[inline]
fn of_cuda_call() -> Stack {
    let python = Stack::python();
    let has_native = SETTINGS.get().is_some_and(|settings| settings.has_native);
    in_context(python, if has_native { Stack::native() } else { python })
}

/// Adds the frames of the thread that this thread works for, if any. `own` has this thread's frames,
/// and `python` has those of them that are Python's.
#[inline]
fn in_context(python: Stack, own: Stack) -> Stack {
    if let Some(stack) = backward::in_pass(own) {
        stack
    } else if python.is_empty() {
        sampler::of_main_thread().join(own)
    } else {
        sampler::note_activity();
        own
    }
}
