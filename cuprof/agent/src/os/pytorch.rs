//! Follows PyTorch's autograd nodes and tensors, by redirecting three of its functions.
//!
//! None of these is a public interface. A release that lacks one of the mangled names loses only
//! what that function shows.

use std::ffi::{CStr, c_void};
use std::mem;
use std::sync::OnceLock;

use cupti_safe::os::redirect::{Redirection, Redirections};

use super::autograd::find;
use crate::stacks::{self, NodeKey, TensorChange};

/// Each node's constructor calls `at::sequence_number::get_and_increment()` for its number.
const NEXT_NUMBER: &CStr = c"_ZN2at15sequence_number17get_and_incrementEv";
/// This symbol is `at::RecordFunction::currentThreadId()`, which the constructor stores too.
const THREAD_NUMBER: &CStr = c"_ZN2at14RecordFunction15currentThreadIdEv";
/// This symbol is `torch::autograd::Engine::evaluate_function`, which runs one node.
const RUN_NODE: &CStr = c"_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE";
/// The caching allocator calls `c10::reportMemoryUsageToProfiler` at each allocation and free.
const REPORT_MEMORY: &CStr = c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";

/// A node's number is its first field. That comes after its base class, which has 3 words while
/// nodes are held by `shared_ptr`, and 2 once they are held by `intrusive_ptr`.
const SHARED_BASE_WORDS: usize = 3;
const INTRUSIVE_BASE_WORDS: usize = 2;
/// The thread's number is this many words after the node's.
const THREAD_WORDS: usize = 3;
const CUDA_DEVICE_TYPE: i8 = 1;

/// This is `c10::Device`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Device {
    kind: i8,
    index: i8,
}

type Pointer = *mut c_void;
type GetNumber = unsafe extern "C-unwind" fn() -> u64;
type RunNode = unsafe extern "C-unwind" fn(Pointer, Pointer, *const u64, Pointer, Pointer);
type ReportMemory = unsafe extern "C-unwind" fn(Pointer, i64, usize, usize, Device);

struct NodeFunctions {
    next_number: GetNumber,
    thread_number: GetNumber,
    run: RunNode,
}

static NODES: OnceLock<NodeFunctions> = OnceLock::new();
static MEMORY: OnceLock<ReportMemory> = OnceLock::new();

/// Adds the functions, if the program has loaded PyTorch and is to have Python's stacks.
pub fn watch(redirections: &mut Redirections) {
    if stacks::are_on_for_python() {
        watch_nodes(redirections);
    }
    if stacks::are_on_for_tensors() {
        watch_tensors(redirections);
    }
}

fn watch_nodes(redirections: &mut Redirections) {
    let [Some(next_number), Some(thread_number), Some(run)] =
        [NEXT_NUMBER, THREAD_NUMBER, RUN_NODE].map(find)
    else {
        return;
    };
    // SAFETY: `find` keeps the library loaded. A mangled name fixes its function's parameters, and
    // each replacement has the type of its original.
    unsafe {
        let functions = NodeFunctions {
            next_number: mem::transmute::<*const (), GetNumber>(next_number),
            thread_number: mem::transmute::<*const (), GetNumber>(thread_number),
            run: mem::transmute::<*const (), RunNode>(run),
        };
        if NODES.set(functions).is_ok() {
            redirections.add([
                Redirection {
                    original: next_number,
                    replacement: instead_of_next_number as _,
                },
                Redirection {
                    original: run,
                    replacement: instead_of_run_node as _,
                },
            ]);
        }
    }
}

fn watch_tensors(redirections: &mut Redirections) {
    let Some(original) = find(REPORT_MEMORY) else {
        return;
    };
    let replacement = instead_of_report_memory as _;
    // SAFETY: the reasons in `watch_nodes` hold here too.
    unsafe {
        let report = mem::transmute::<*const (), ReportMemory>(original);
        if MEMORY.set(report).is_ok() {
            redirections.add([Redirection {
                original,
                replacement,
            }]);
        }
    }
}

unsafe extern "C-unwind" fn instead_of_next_number() -> u64 {
    let functions = NODES.wait();
    // SAFETY: this is PyTorch's own call, and the other function only reads a thread's variable.
    let node = unsafe {
        NodeKey {
            sequence_number: (functions.next_number)(),
            thread: (functions.thread_number)(),
        }
    };
    stacks::on_node_created(node);
    node.sequence_number
}

unsafe extern "C-unwind" fn instead_of_run_node(
    engine: Pointer,
    task: Pointer,
    node: *const u64,
    inputs: Pointer,
    queue: Pointer,
) {
    // SAFETY: the node is alive, and has far more than these 7 words.
    let word = |index| unsafe { node.add(index).read_volatile() };
    // The base class for `shared_ptr` points to the node itself, where the other has its counts.
    let base_words = if word(1) == node.addr() as u64 {
        SHARED_BASE_WORDS
    } else {
        INTRUSIVE_BASE_WORDS
    };
    let key = NodeKey {
        sequence_number: word(base_words),
        thread: word(base_words + THREAD_WORDS),
    };
    // SAFETY: this is PyTorch's own call.
    stacks::run_node(key, || unsafe {
        (NODES.wait().run)(engine, task, node, inputs, queue)
    });
}

unsafe extern "C-unwind" fn instead_of_report_memory(
    address: Pointer,
    change: i64,
    allocated: usize,
    reserved: usize,
    device: Device,
) {
    if device.kind == CUDA_DEVICE_TYPE {
        stacks::on_tensor_change(TensorChange {
            device: device.index as u8,
            address: address.addr(),
            bytes: change,
            total_bytes: allocated as u64,
        });
    }
    // SAFETY: this is PyTorch's own call.
    unsafe { MEMORY.wait()(address, change, allocated, reserved, device) }
}
