//! The `cuda-driver-sys` feature. That crate links libcuda, so run this with
//! `cargo xtask test-driver-sys`, which supplies one to link against.

use std::process::ExitCode;
use std::ptr;

use anyhow::Result;
use cuda_driver_sys::*;
use cupti_safe::activity::{Kind, Record, Trace};
use cupti_safe::{Context, Device};
use fixtures::NotRun;

fn main() -> ExitCode {
    fixtures::run_cases(fixtures::cases![
        a_handle_passes_through_unchanged,
        records_carry_the_ids_of_its_handles,
    ])
}

fn a_handle_passes_through_unchanged() -> Result<()> {
    let handle: CUcontext = ptr::without_provenance_mut(0x1000);
    // SAFETY: only `as_raw` is called, which does not use the context.
    let context = unsafe { Context::from_raw(handle) };
    assert_eq!(context.as_raw().addr(), 0x1000);
    Ok(())
}

fn records_carry_the_ids_of_its_handles() -> Result<()> {
    Device::get(0).map_err(NotRun::because)?;
    let check = |status| assert_eq!(status, CUresult::CUDA_SUCCESS);
    let (mut device, mut handle, mut stream, mut memory) = (0, ptr::null_mut(), ptr::null_mut(), 0);

    // SAFETY: each handle is used after it is made, and before its context is destroyed.
    unsafe {
        check(cuDeviceGet(&mut device, 0));
        check(cuCtxCreate_v2(&mut handle, 0, device));
        check(cuStreamCreate(&mut stream, 0));
        check(cuMemAlloc_v2(&mut memory, 1000));

        let trace = Trace::builder().kinds([Kind::Memset]).start()?;
        check(cuMemsetD8Async(memory, 7, 1000, stream));
        check(cuStreamSynchronize(stream));
        let log = trace.finish()?;

        let [Record::Memset(memset)] = log.records().collect::<Vec<_>>()[..] else {
            panic!("{log:?}");
        };
        let context = Context::from_raw(handle);
        assert_eq!((memset.bytes(), memset.value()), (1000, 7));
        assert_eq!(memset.context_id(), context.id()?);
        assert_eq!(memset.stream_id(), context.raw_stream_id(stream)?);
        check(cuCtxDestroy_v2(handle));
    }
    Ok(())
}
