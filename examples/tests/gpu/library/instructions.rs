//! PC sampling, SASS metrics and module capture.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, LaunchConfig, PushKernelArg, sys};
use cupti_safe::Error;
use cupti_safe::activity::{Kind, Trace};
use cupti_safe::cubin::ModuleCapture;
use cupti_safe::pc_sampling::{Mode, PcSampler, Samples};
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::sass_metrics::SassProfiler;
use fixtures::{Case, NotRun, assert_contains};

use crate::device::primary_context;
use crate::tolerance::assert_near;

const PTX: &str = include_str!("../../../../kernels/with_a_call.ptx");
const SOURCE: &str = include_str!("../../../../kernels/with_a_call.cu");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["instructions":
        every_sample_is_accounted_for_and_has_a_line,
        a_pause_leaves_kernels_out,
        builds_that_share_a_crc_are_not_confused,
        many_launches_keep_their_samples,
        a_module_does_not_get_the_samples_of_its_successor,
        a_graph_is_sampled_only_continuously,
        a_module_older_than_the_capture_is_sampled_but_has_no_lines,
        sass_metrics_work_once_and_from_any_thread,
        a_trace_alongside_does_not_spoil_sass_metrics,
        an_unloaded_module_is_not_taken_for_an_idle_one,
    ]
}

/// A kernel that spends its time in a function that it calls.
struct Caller {
    kernel: CudaFunction,
    values: CudaSlice<f32>,
}

impl Caller {
    const WARPS: u64 = 8192;

    fn new(context: &Arc<CudaContext>) -> Result<Self> {
        Self::named(context, "caller")
    }

    fn named(context: &Arc<CudaContext>, name: &str) -> Result<Self> {
        // SAFETY: no test reads what the kernel writes.
        unsafe { context.disable_event_tracking() };
        Ok(Self {
            kernel: context
                .load_module(PTX.replace("caller", name).into())?
                .load_function(name)?,
            values: context
                .new_stream()?
                .alloc_zeros(32 * Self::WARPS as usize)?,
        })
    }

    fn launch(&self, rounds: u32) -> Result<()> {
        let mut launch = self.values.stream().launch_builder(&self.kernel);
        let config = LaunchConfig::for_num_elems(self.values.len() as u32);
        // SAFETY: the arguments match the kernel's, and each thread has an element.
        unsafe { launch.arg(&self.values).arg(&rounds).launch(config) }?;
        Ok(())
    }
}

fn at_instructions(samples: &Samples) -> u64 {
    samples
        .instructions()
        .map(|(_, stalls)| stalls.total())
        .sum()
}

fn every_sample_is_accounted_for_and_has_a_line() -> Result<()> {
    let (context, modules) = (primary_context()?, ModuleCapture::start()?);
    let (caller, _twin) = (Caller::new(&context)?, Caller::new(&context)?);
    let cubins = modules.finish()?;
    assert_eq!((cubins.iter().len(), cubins.failures().len()), (1, 0));

    // At the shortest period, the GPU cannot keep up.
    for (period, drops) in [(32, true), (4096, false)] {
        let sampler = PcSampler::builder(&context).period_cycles(period).start()?;
        caller.launch(20_000)?;
        let samples = sampler.finish()?;
        assert_eq!(
            at_instructions(&samples) + samples.dropped() + samples.unattributed(),
            samples.total()
        );
        assert_eq!(samples.dropped() > 0, drops);

        let mut in_callee = 0;
        for (address, stalls) in samples.instructions() {
            let line = cubins.source_line(address)?.unwrap();
            let text = SOURCE.lines().nth(line.number() as usize - 1).unwrap();
            in_callee += stalls.total() * u64::from(text.contains("// Hot."));
            let reasons = stalls.by_reason();
            assert!(
                reasons
                    .iter()
                    .all(|(reason, _)| reason.meaning() != reason.name()),
                "{reasons:?}"
            );
        }
        assert_near(in_callee as f64, at_instructions(&samples) as f64, 10.0);
    }
    Ok(())
}

fn a_pause_leaves_kernels_out() -> Result<()> {
    let context = primary_context()?;
    let mut sampler = PcSampler::builder(&context).start()?;
    let caller = Caller::new(&context)?;
    let taken = RangeProfiler::builder(&context).metrics(["ipc"]).start();
    assert!(matches!(taken, Err(Error::CountersTaken { .. })));

    caller.launch(20_000)?;
    let one = sampler.pause()?.total();
    caller.launch(200_000)?;
    context.synchronize()?;
    sampler.resume()?;
    caller.launch(40_000)?;
    assert_near(sampler.finish()?.total() as f64, 2.0 * one as f64, 10.0);
    Ok(())
}

fn a_graph_is_sampled_only_continuously() -> Result<()> {
    let (context, _modules) = (primary_context()?, ModuleCapture::start()?);
    let caller = Caller::new(&context)?;
    let stream = caller.values.stream();
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    caller.launch(20_000)?;
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.unwrap();
    let sample = |mode| {
        let sampler = PcSampler::builder(&context).mode(mode).start()?;
        graph.launch().unwrap();
        sampler.finish()
    };
    assert!(at_instructions(&sample(Mode::Continuous)?) > 1000);
    assert!(matches!(
        sample(Mode::Serialized),
        Err(Error::GraphLaunched)
    ));
    Ok(())
}

fn a_module_older_than_the_capture_is_sampled_but_has_no_lines() -> Result<()> {
    let context = primary_context()?;
    let caller = Caller::new(&context)?;
    caller.launch(1)?;
    let (modules, sampler) = (
        ModuleCapture::start()?,
        PcSampler::builder(&context).start()?,
    );
    caller.launch(20_000)?;
    let samples = sampler.finish()?;
    let (address, _) = samples.instructions().next().unwrap();
    let error = modules.finish()?.source_line(address).unwrap_err();
    assert_contains(&error.to_string(), "before the program loads its modules");
    Ok(())
}

fn a_trace_alongside_does_not_spoil_sass_metrics() -> Result<()> {
    let context = primary_context()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let caller = Caller::new(&context)?;
    let profiler = SassProfiler::builder(&context).metrics(["inst_executed_op_global_st"]);
    let profiler = profiler.start()?;
    caller.launch(10)?;
    let counts = profiler.finish()?;
    let stores = counts.instructions().map(|(_, counts)| counts[0]);
    assert_eq!(stores.sum::<u64>(), Caller::WARPS);
    let log = trace.finish()?;
    assert_eq!(all!(Kernel in log).len(), 1);
    Ok(())
}

fn sass_metrics_work_once_and_from_any_thread() -> Result<()> {
    let (context, modules) = (primary_context()?, ModuleCapture::start()?);
    let caller = Caller::new(&context)?;
    let builder = |names: &str| SassProfiler::builder(&context).metrics([names]);
    assert_contains(
        &builder("inst_exceuted").start().unwrap_err().to_string(),
        "are inst_executed, ",
    );

    let names = "INST_EXECUTED_op_global_st, smsp__sass_inst_executed inst_executed,";
    let profiler =
        std::thread::scope(|scope| scope.spawn(|| builder(names).start()).join().unwrap())?;
    caller.launch(10)?;
    caller.launch(20)?;
    let counts = std::thread::spawn(|| profiler.finish()).join().unwrap()?;
    let column = |at: usize| counts.instructions().map(move |(_, counts)| counts[at]);
    assert_eq!(column(0).sum::<u64>(), 2 * Caller::WARPS);
    assert!(column(1).eq(column(2)));
    let (address, hottest) = counts
        .instructions()
        .max_by_key(|(_, counts)| counts[1])
        .unwrap();
    assert_eq!(hottest[1], 30 * Caller::WARPS);
    let line = modules.finish()?.source_line(address)?.unwrap();
    assert_contains(
        SOURCE.lines().nth(line.number() as usize - 1).unwrap(),
        "// Hot.",
    );
    assert_eq!(counts.unloaded_modules(), 0);

    assert!(matches!(
        builder(names).start(),
        Err(Error::SassMetricsUsedUp)
    ));
    Ok(())
}

fn an_unloaded_module_is_not_taken_for_an_idle_one() -> Result<()> {
    let context = primary_context()?;
    let profiler = SassProfiler::builder(&context)
        .metrics(["inst_executed"])
        .start()?;
    let (kept, unloaded) = (Caller::new(&context)?, Caller::new(&context)?);
    kept.launch(1)?;
    unloaded.launch(1)?;
    context.synchronize()?;
    drop(unloaded);
    assert_eq!(profiler.finish()?.unloaded_modules(), 1);
    Ok(())
}

fn builds_that_share_a_crc_are_not_confused() -> Result<()> {
    let (context, modules) = (primary_context()?, ModuleCapture::start()?);
    let caller = Caller::new(&context)?;
    // This is the same kernel, from a file whose name differs in one letter.
    let other = context.load_module(PTX.replace("with_a_call.cu", "with_b_call.cu").into())?;
    other.load_function("caller")?;
    let sampler = PcSampler::builder(&context).start()?;
    caller.launch(20_000)?;
    let (samples, cubins) = (sampler.finish()?, modules.finish()?);

    let crcs: Vec<_> = cubins.iter().map(|cubin| cubin.crc()).collect();
    if crcs[0] != crcs[1] {
        return Err(NotRun::because(
            "needs a CUPTI whose CRC overlooks that letter",
        ));
    }
    let line = cubins.source_line(samples.instructions().next().unwrap().0);
    assert!(
        matches!(line, Err(Error::CubinAmbiguous { .. })),
        "{line:?}"
    );
    Ok(())
}

fn samples_of(function: &str, samples: &Samples) -> u64 {
    let own = samples
        .instructions()
        .filter(|(address, _)| address.function() == function);
    own.map(|(_, stalls)| stalls.total()).sum()
}

/// In serialized mode, these launches give more records than one buffer holds.
fn many_launches_keep_their_samples() -> Result<()> {
    let context = primary_context()?;
    let (first, second) = (
        Caller::named(&context, "first")?,
        Caller::named(&context, "second")?,
    );
    for mode in [Mode::Continuous, Mode::Serialized] {
        let sampler = PcSampler::builder(&context)
            .mode(mode)
            .period_cycles(1024)
            .start()?;
        for (caller, launches) in [(&first, 100), (&second, 200)] {
            (0..launches).try_for_each(|_| caller.launch(1000))?;
            context.synchronize()?;
        }
        let samples = sampler.finish()?;
        let [first, second] = ["first", "second"].map(|name| samples_of(name, &samples));
        assert_near((first + second) as f64, samples.total() as f64, 1.0);
        assert_near(second as f64, 2.0 * first as f64, 5.0);
    }
    Ok(())
}

fn a_module_does_not_get_the_samples_of_its_successor() -> Result<()> {
    let context = primary_context()?;
    let sample = |name| {
        let sampler = PcSampler::builder(&context).start()?;
        let caller = Caller::named(&context, name)?;
        caller.launch(20_000)?;
        anyhow::Ok(sampler.finish())
    };
    assert!(samples_of("first", &sample("first")??) > 1000);
    // Whether the second module takes the first one's address is up to the driver.
    match sample("second")? {
        Ok(samples) => assert_eq!(samples_of("second", &samples), at_instructions(&samples)),
        Err(error) => assert!(
            matches!(
                error,
                Error::NoPcSamples {
                    unattributed: 1000..,
                    ..
                }
            ),
            "{error}"
        ),
    }
    Ok(())
}
