//! Exercise: how much faster is an upload from pinned memory than one from a `Vec`?

use std::io::{Write, stdout};

use anyhow::{Result, bail};
use cudarc::driver::CudaContext;
use cupti_safe::activity::{Kind, MemoryKind, Record, Trace, TraceLog};
use cupti_safe::{Device, Error, capture};

const NO_GPU: &str = "this needs an NVIDIA GPU; try `make replay EXAMPLE=pinned_copies`";

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    for (bytes, rate, source) in rates(&capture::run_or_replay(upload_twice)?) {
        writeln!(
            stdout(),
            "{bytes} bytes at {rate:4.1} GB/s, from {source} memory"
        )?;
    }
    Ok(())
}

// ANCHOR: task
/// Returns each copy's bytes, its rate in GB/s, and the kind of memory that it reads.
/// The copies are in the order of the log. A GB is 10⁹ bytes.
fn rates(log: &TraceLog) -> Vec<(u64, f64, MemoryKind)> {
    // ANCHOR_END: task
    // ANCHOR: solution
    let mut rates = Vec::new();
    for record in log.records() {
        if let Record::Memcpy(copy) = record
            && let Some(duration) = copy.duration()
        {
            let rate = copy.bytes() as f64 / duration.as_secs_f64() / 1e9;
            rates.push((copy.bytes(), rate, copy.source_kind()));
        }
    }
    rates
    // ANCHOR_END: solution
}

fn upload_twice() -> Result<TraceLog> {
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!(NO_GPU),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    let stream = context.default_stream();
    let pageable = vec![1u8; 64 << 20];
    // SAFETY: the memory is filled before anything reads it.
    let mut pinned = unsafe { context.alloc_pinned(pageable.len()) }?;
    pinned.as_mut_slice()?.copy_from_slice(&pageable);
    let mut device = stream.clone_htod(&pageable)?; // The first copy is slow.

    let trace = Trace::builder().kinds([Kind::Memcpy]).start()?;
    stream.memcpy_htod(&pageable, &mut device)?;
    stream.memcpy_htod(&pinned, &mut device)?;
    stream.synchronize()?;
    Ok(trace.finish()?)
}
