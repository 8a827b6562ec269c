use std::any::Any;
use std::sync::{Arc, Mutex, mpsc};

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::activity::{Kind, OwnedRecord, Trace, TraceBuilder};
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::pc_sampling::PcSampler;
use cupti_safe::pm_sampling::PmSampler;
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{Device, Error, Functions, Library};
use fixtures::{Case, Release, assert_contains, cases};

use crate::fake::on_fake;
use crate::work::{BLOCKS, launch};

pub fn cases() -> Vec<Case> {
    on_fake(Release::DEFAULT, &[], || {
        cases!["detaching":
            each_kind_of_session_holds_it_off_until_it_is_dropped,
            a_handler_cannot_detach_even_after_finishing_its_session,
            whole_graphs_and_pc_samples_hold_it_off_for_good,
        ]
    })
}

fn detach() -> Result<(), Error> {
    // SAFETY: there is one thread, and nothing else uses the fake.
    unsafe { Library::load()?.detach() }
}

fn kernels() -> TraceBuilder {
    Trace::builder().kinds([Kind::Kernel])
}

fn each_kind_of_session_holds_it_off_until_it_is_dropped() -> Result<()> {
    let context = CudaContext::new(0)?;
    let check = |user: &str, session: Box<dyn Any>| {
        assert_contains(&detach().unwrap_err().to_string(), user);
        drop(session);
        detach()
    };
    check("by a trace\n", Box::new(kernels().start()?))?;
    check("by a trace\n", Box::new(kernels().stream(|_| {})?))?;
    check("by the records", Box::new(kernels().start()?.finish()?))?;
    check(
        "by callbacks",
        Box::new(Callbacks::builder().on_resource(|_| {}).start()?),
    )?;
    check(
        "by a profiler",
        Box::new(RangeProfiler::builder(&context).metrics([BLOCKS]).start()?),
    )?;
    check(
        "by a profiler",
        Box::new(
            PmSampler::builder(&Device::get(0)?)
                .metrics([BLOCKS])
                .start()?,
        ),
    )?;

    let (sender, contexts) = mpsc::channel();
    let keep = move |call: &Call| {
        if let Some(Arguments::Launch(launch)) = call.arguments() {
            sender.send(launch.context()).unwrap();
        }
    };
    let callbacks = Callbacks::builder().on_call(Functions::launches(), keep, |_, ()| {});
    let callbacks = callbacks.start()?;
    launch(&context, 1)?;
    callbacks.finish()?;
    check("by callbacks", Box::new(contexts.recv()??))?;

    let trace = kernels().start()?;
    launch(&context, 7)?;
    let kept: Vec<_> = trace.finish()?.records().map(OwnedRecord::from).collect();
    detach()?;
    assert_eq!(
        kept[0].record().duration().map(|time| time.as_nanos()),
        Some(7)
    );
    Ok(())
}

fn a_handler_cannot_detach_even_after_finishing_its_session() -> Result<()> {
    let (own, (sender, results)) = (Arc::new(Mutex::new(None)), mpsc::channel());
    let shared = own.clone();
    let on_entry = move |_: &Call| {
        drop(shared.lock().unwrap().take());
        sender.send(detach()).unwrap();
    };
    let callbacks = Callbacks::builder().on_call(Functions::launches(), on_entry, |_, ()| {});
    *own.lock().unwrap() = Some(callbacks.start()?);
    launch(&CudaContext::new(0)?, 1)?;
    assert_contains(
        &results.recv()?.unwrap_err().to_string(),
        "the running handler",
    );
    Ok(detach()?)
}

fn whole_graphs_and_pc_samples_hold_it_off_for_good() -> Result<()> {
    Trace::builder().kinds([Kind::Graph]).start()?.finish()?;
    drop(PcSampler::builder(&CudaContext::new(0)?).start()?);
    assert_contains(&detach().unwrap_err().to_string(), "an earlier PC sampler");
    assert_contains(
        &detach().unwrap_err().to_string(),
        "an earlier trace of whole graphs",
    );
    Ok(())
}
