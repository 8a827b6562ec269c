//! Exercise: which of a program's allocations are never freed?

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use cudarc::driver::CudaContext;
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::{Device, Error, Functions};

const NO_GPU: &str = "this needs an NVIDIA GPU; \
    try `cargo run -p cupti-host -- run cargo run --example find_leak`";

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    for bytes in leaks(&context)? {
        writeln!(stdout(), "{bytes} bytes were never freed")?;
    }
    Ok(())
}

// ANCHOR: task
/// Calls `run_program` once, and returns the size in bytes of each allocation that it never frees.
/// The sizes are in the order of the allocations' addresses.
fn leaks(context: &Arc<CudaContext>) -> Result<Vec<u64>> {
    // ANCHOR_END: task
    // ANCHOR: solution
    /// The size of each allocation that is still there, by its address.
    static LIVE: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let live = || LIVE.lock().expect("no handler runs after a panic");

    // Once a free has returned, another thread may have been given its address.
    let on_entry = move |call: &Call| {
        if let Some(Arguments::Free(memory)) = call.arguments() {
            live().remove(&memory.address());
        }
    };
    // An allocation has no address until it returns.
    let on_exit = move |call: &Call, ()| {
        if let Some(Arguments::Allocate(memory)) = call.arguments()
            && let Some(address) = memory.address()
        {
            live().insert(address, memory.bytes());
        }
    };
    let callbacks = Callbacks::builder()
        .on_call(Functions::allocations(), on_entry, on_exit)
        .start()?;
    run_program(context)?;
    callbacks.finish()?;
    Ok(live().values().copied().collect())
    // ANCHOR_END: solution
}

// ANCHOR: program
fn run_program(context: &Arc<CudaContext>) -> Result<()> {
    for size in 1..=20 {
        let buffer = context.default_stream().alloc_zeros::<f32>(size * 1000)?;
        if size == 14 {
            std::mem::forget(buffer);
        }
    }
    Ok(())
}
// ANCHOR_END: program
