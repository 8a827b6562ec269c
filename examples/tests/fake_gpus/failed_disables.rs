//! CUPTI fails to disable an object, and goes on using the memory that it was lent.

use std::ffi::CStr;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::checkpoint::Checkpoint;
use cupti_safe::pc_sampling::PcSampler;
use cupti_safe::pm_sampling::PmSampler;
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::sys::CUPTI_ERROR_UNKNOWN;
use cupti_safe::{Device, Error};
use fixtures::{Case, Release, assert_contains, cases};

use crate::fake::{fake, on_fake};
use crate::work::{BLOCKS, launch};

pub fn cases() -> Vec<Case> {
    on_fake(Release::DEFAULT, &[], || {
        cases!["failed_disables":
            a_range_profiler_keeps_its_images_and_its_context,
            a_renewed_range_profiler_keeps_its_images,
            samplers_and_checkpoints_keep_their_memory,
        ]
    })
}

fn drop_while_failing<T>(function: &CStr, object: T) -> Result<()> {
    let fake = fake()?;
    fake.fail(function, CUPTI_ERROR_UNKNOWN.0, 0);
    drop(object);
    fake.call("fakeUseLentMemory");
    Ok(())
}

fn a_range_profiler_keeps_its_images_and_its_context() -> Result<()> {
    let builder = RangeProfiler::builder(&CudaContext::new(0)?).metrics([BLOCKS]);
    drop_while_failing(c"cuptiRangeProfilerDisable", builder.clone().start()?)?;
    assert!(matches!(builder.start(), Err(Error::ProfilerStuck)));
    Ok(())
}

fn a_renewed_range_profiler_keeps_its_images() -> Result<()> {
    let (fake, context) = (fake()?, CudaContext::new(0)?);
    let builder = RangeProfiler::builder(&context).metrics(["fake__sass_inst_executed"]);
    let mut profiler = builder.start()?;
    launch(&context, 1)?; // This unloads the kernel's module too.
    profiler.pause()?;
    fake.fail(c"cuptiRangeProfilerDisable", CUPTI_ERROR_UNKNOWN.0, 0);
    let error = profiler.resume().unwrap_err().to_string();
    assert_contains(&error, "cuptiRangeProfilerDisable");
    drop(profiler);
    fake.call("fakeUseLentMemory");
    Ok(())
}

fn samplers_and_checkpoints_keep_their_memory() -> Result<()> {
    let context = CudaContext::new(0)?;
    drop_while_failing(c"cuptiCheckpointFree", Checkpoint::save(&context)?)?;
    let sampler = PcSampler::builder(&context).start()?;
    drop_while_failing(c"cuptiPCSamplingDisable", sampler)?;
    let builder = PmSampler::builder(&Device::get(0)?).metrics([BLOCKS]);
    drop_while_failing(c"cuptiPmSamplingDisable", builder.start()?)
}
