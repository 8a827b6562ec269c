//! Counting while modules come and go. Freed memory is spoiled, so that CUPTI's use of it shows.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::Error;
use cupti_safe::range_profiler::{Range, RangeMode, RangeProfiler, RangeProfilerBuilder};
use cupti_safe::sass_metrics::SassProfiler;
use fixtures::Case;

use super::launcher::BLOCKS;
use super::range_profiler::mixture;
use crate::device::primary_context;

/// To count this metric, CUPTI changes a kernel's code.
const FMAS: &str = "flop_count_sp_fma";
const FMAS_PER_BLOCK: u32 = 256 * 13;

pub fn cases() -> Vec<Case> {
    let cases = fixtures::cases!["unloading_modules":
        hardware_counters_do_not_mind,
        a_sass_metric_survives_if_it_is_resumed,
        a_sass_metric_is_an_error_at_the_next_launch,
        a_sass_metric_survives_the_drivers_own_kernels,
        the_sass_profiler_keeps_the_counts_of_the_last_module,
    ];
    cases
        .into_iter()
        .map(Case::with_freed_memory_spoiled)
        .collect()
}

/// Launches 1, 2, ... 10 blocks, each from a module that is then unloaded.
fn come_and_go(context: &Arc<CudaContext>) -> Result<()> {
    (1..=10).try_for_each(|blocks| mixture(context, blocks).map(drop))
}

#[track_caller]
fn assert_counts_grow(ranges: &[Range], metric: &str, per_block: u32) {
    let counts = ranges
        .iter()
        .map(|range| range.readings().value(metric).unwrap());
    let expected = (1..=10).map(|blocks| f64::from(blocks * per_block));
    assert_eq!(counts.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

fn replay(
    builder: RangeProfilerBuilder,
    mode: RangeMode,
    context: &Arc<CudaContext>,
) -> Result<Vec<Range>> {
    let mut replay = builder.start_user_replay(mode)?;
    assert!(replay.pass_count() > 1);
    while let Some(pass) = replay.next_pass()? {
        for blocks in 1..=10 {
            pass.range(&blocks.to_string(), || mixture(context, blocks))?;
        }
    }
    Ok(replay.finish()?.ranges().to_vec())
}

fn hardware_counters_do_not_mind() -> Result<()> {
    let context = primary_context()?;
    let metrics = [BLOCKS, "l2_tex_hit_rate", "stall_sync", "ipc"];
    let builder = RangeProfiler::builder(&context).metrics(metrics);
    let profiler = builder.clone().start()?;
    come_and_go(&context)?;
    assert_counts_grow(profiler.finish()?.ranges(), BLOCKS, 1);
    for mode in [RangeMode::Kernels, RangeMode::Named] {
        assert_counts_grow(&replay(builder.clone(), mode, &context)?, BLOCKS, 1);
    }
    Ok(())
}

fn a_sass_metric_survives_if_it_is_resumed() -> Result<()> {
    let context = primary_context()?;
    let builder = RangeProfiler::builder(&context).metrics([BLOCKS, FMAS]);
    let (mut profiler, mut ranges) = (builder.start()?, Vec::new());
    for blocks in 1..=10 {
        profiler.resume()?;
        // Every third module goes just before the pause.
        let kernel = Some(mixture(&context, blocks)?).filter(|_| blocks % 3 != 0);
        ranges.extend_from_slice(profiler.pause()?.ranges());
        drop(kernel);
        mixture(&context, 99)?;
    }
    assert_counts_grow(&ranges, FMAS, FMAS_PER_BLOCK);
    Ok(())
}

fn a_sass_metric_is_an_error_at_the_next_launch() -> Result<()> {
    let context = primary_context()?;
    let builder = RangeProfiler::builder(&context).metrics([BLOCKS, FMAS]);
    let profiler = builder.clone().start()?;
    come_and_go(&context)?;
    assert!(matches!(
        profiler.finish(),
        Err(Error::ModuleUnloaded { .. })
    ));
    for mode in [RangeMode::Kernels, RangeMode::Named] {
        let error = replay(builder.clone(), mode, &context).unwrap_err();
        let is_ours = matches!(error.downcast_ref(), Some(Error::ModuleUnloaded { .. }));
        assert!(is_ours, "{mode:?}: {error}");
    }

    // A new profiler counts, if the modules stay.
    let profiler = builder.start()?;
    let kernels = (1..=10).map(|blocks| mixture(&context, blocks));
    drop(kernels.collect::<Result<Vec<_>>>()?);
    assert_counts_grow(profiler.finish()?.ranges(), FMAS, FMAS_PER_BLOCK);
    Ok(())
}

fn a_sass_metric_survives_the_drivers_own_kernels() -> Result<()> {
    let context = primary_context()?;
    let builder = RangeProfiler::builder(&context).metrics([FMAS]);
    let mut replay = builder.start_user_replay(RangeMode::Named)?;
    assert_eq!(replay.pass_count(), 1);
    come_and_go(&context)?; // Before the first pass, that does no harm.
    let work = || -> Result<()> {
        let kernels = (1..=10).map(|_| mixture(&context, 1));
        drop(kernels.collect::<Result<Vec<_>>>()?);
        let stream = context.default_stream();
        for bytes in (10..24).map(|bits| (1 << bits) + bits) {
            stream.clone_dtod(&stream.alloc_zeros::<u8>(bytes)?)?;
        }
        Ok(())
    };
    while let Some(pass) = replay.next_pass()? {
        pass.range("work", work)?;
    }
    let fmas = replay.finish()?.ranges()[0].readings().value(FMAS)?;
    assert_eq!(fmas, f64::from(10 * FMAS_PER_BLOCK));
    Ok(())
}

fn the_sass_profiler_keeps_the_counts_of_the_last_module() -> Result<()> {
    let context = primary_context()?;
    let builder = SassProfiler::builder(&context).metrics(["inst_executed_op_global_st"]);
    let profiler = builder.start()?;
    come_and_go(&context)?;
    let _kept = mixture(&context, 100)?;
    let counts = profiler.finish()?;
    assert_eq!(counts.unloaded_modules(), 10);
    let stores = counts.instructions().map(|(_, counts)| counts[0]);
    assert_eq!(stores.sum::<u64>(), 100 * 256 / 32);
    Ok(())
}
