//! What may cross threads. A private field decides that, so it could change unnoticed.

use cupti_safe::*;

macro_rules! assert_each {
    ($check:ident: $($type:ty),* $(,)?) => { $($check::<$type>();)* };
}

fn is_shareable<T: Send + Sync>() {}

fn is_sendable<T: Send>() {}

#[test]
fn settings_and_results_can_be_shared() {
    assert_each!(is_shareable:
        Context, Device, Error, Functions, Library, Name,
        activity::Batch, activity::OwnedRecord, activity::Record, activity::Summary,
        activity::TraceBuilder, activity::TraceLog,
        callback::CallbacksBuilder,
        cubin::Cubins,
        metrics::Catalogue, metrics::Plan,
        nvtx::Domain,
        openacc::OpenAccLog,
        pc_sampling::PcSamplerBuilder, pc_sampling::Samples,
        pm_sampling::Batch, pm_sampling::PmSamplerBuilder,
        range_profiler::Profile, range_profiler::RangeProfilerBuilder,
        sass_metrics::SassCounts, sass_metrics::SassProfilerBuilder,
        timing::Timer, timing::Times,
    );
    #[cfg(feature = "legacy")]
    assert_each!(is_shareable:
        legacy::Catalogue, legacy::Counters, legacy::CountersBuilder, legacy::Counts,
    );
}

#[test]
fn a_session_can_be_finished_on_another_thread() {
    assert_each!(is_shareable:
        activity::StreamingTrace, activity::Trace,
        callback::Callbacks,
        checkpoint::Checkpoint,
        cubin::ModuleCapture,
        nvtx::DetachedRange,
        openacc::OpenAccTrace,
        pc_sampling::PcSampler,
        range_profiler::RangeProfiler,
        sass_metrics::SassProfiler,
        timing::L2Flush,
    );
    assert_each!(is_sendable: pm_sampling::PmSampler, range_profiler::UserReplay);
}
