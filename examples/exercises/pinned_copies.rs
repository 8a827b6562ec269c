//! Exercise: how much faster is an upload from pinned memory than one from a `Vec`?

use std::io::{Write, stdout};

use anyhow::{Result, bail};
use cudarc::driver::CudaContext;
use cupti_safe::activity::{Kind, Record, Trace};
use cupti_safe::{Device, Error};

const CAPTURED: &str = "book/src/output/cupti-13/pinned_copies.txt";

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let context = match Device::get(0) {
        Err(Error::NoDriver | Error::NoGpu) => bail!("this needs an NVIDIA GPU; see {CAPTURED}"),
        gpu => CudaContext::new(gpu?.ordinal())?,
    };
    // ANCHOR: solution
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

    for record in trace.finish()?.records() {
        if let Record::Memcpy(copy) = record
            && let Some(duration) = copy.duration()
        {
            let (bytes, source) = (copy.bytes(), copy.source_kind());
            let rate = bytes as f64 / duration.as_secs_f64() / 1e9;
            writeln!(
                stdout(),
                "{bytes} bytes at {rate:4.1} GB/s, from {source} memory"
            )?;
        }
    }
    // ANCHOR_END: solution
    Ok(())
}
