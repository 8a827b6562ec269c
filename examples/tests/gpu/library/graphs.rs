//! Records of graphs and of host functions.

use std::ffi::c_void;
use std::sync::mpsc;
use std::time::Duration;
use std::{ptr, thread};

use anyhow::{Context, Result};
use cudarc::driver::sys::CUgraphInstantiate_flags as Flags;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
use cudarc::driver::{CudaGraph, PushKernelArg, result};
use cupti_safe::activity::*;
use cupti_safe::callback::{Callbacks, ResourceAction};
use cupti_safe::{Error, Functions, GraphId, Library};
use fixtures::{Case, NotRun};

use super::Launcher;
use crate::device::{gpu, require_cupti};

pub fn cases() -> Vec<Case> {
    let groups = [
        fixtures::cases!["records_of_graphs":
            #[shared] a_graph_is_traced_by_node,
            #[shared] a_graph_is_traced_whole,
            #[shared] an_older_graph_cannot_meet_such_a_trace,
        ],
        fixtures::cases!["records_of_device_graphs": #[shared] a_kernel_launches_a_graph],
        fixtures::cases!["records_of_host_functions": #[shared] in_a_stream_and_in_a_graph],
    ];
    groups.into_iter().flatten().collect()
}

pub fn capture(
    launcher: &Launcher,
    flags: Flags,
    work: impl FnOnce() -> Result<()>,
) -> Result<CudaGraph> {
    launcher
        .stream
        .begin_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    work()?;
    launcher
        .stream
        .end_capture(flags)?
        .context("the graph is empty")
}

fn of_two_kernels(launcher: &Launcher) -> Result<CudaGraph> {
    capture(launcher, Flags(0), || {
        (0..2).try_for_each(|_| launcher.launch_one())
    })
}

fn with_launches(kind: Kind) -> TraceBuilder {
    Trace::builder()
        .kinds([kind])
        .functions(Functions::named(["cuGraphLaunch"]))
}

fn a_graph_is_traced_by_node() -> Result<()> {
    let (launcher, (sender, events)) = (Launcher::new()?, mpsc::channel());
    let callbacks = Callbacks::builder().on_resource(move |event| {
        let ids = (
            event.graph_id(),
            event.graph_node_id(),
            event.original_graph_node_id(),
        );
        sender.send((event.action(), ids)).unwrap();
    });
    let callbacks = callbacks.start()?;
    let graph = of_two_kernels(&launcher)?;

    let log = launcher.trace_with(with_launches(Kind::Kernel), || Ok(graph.launch()?))?;
    let_all!([call] = ApiCall in log);
    let_all!([a, b] = Kernel in log);
    assert_eq!(
        [a.correlation_id(), b.correlation_id()],
        [call.correlation_id(); 2]
    );
    let instance = Some(GraphId::of(&graph)?);
    assert_eq!([a.graph_id(), b.graph_id()], [instance; 2]);

    // SAFETY: cudarc keeps the graph alive.
    let original = unsafe { GraphId::of_raw(graph.cu_graph().cast()) }?;
    drop(graph);
    callbacks.finish()?;

    let events: Vec<_> = events.into_iter().collect();
    let ids_of = |wanted| {
        let found = events.iter().filter(|(action, _)| *action == wanted);
        found.map(|(_, ids)| *ids).collect::<Vec<_>>()
    };
    let created = ids_of(ResourceAction::NODE_CREATED);
    assert!(
        ids_of(ResourceAction::GRAPH_DESTROYING).contains(&(Some(original), None, None)),
        "{events:?}"
    );
    assert_eq!([created[0].0, created[1].0], [Some(original); 2]);
    let clone = |kernel: Kernel, of: usize| (instance, kernel.graph_node_id(), created[of].1);
    assert_eq!(
        ids_of(ResourceAction::NODE_CLONED),
        [clone(a, 0), clone(b, 1)]
    );
    assert_eq!(
        ids_of(ResourceAction::GRAPH_INSTANTIATED),
        [(instance, None, None)]
    );
    assert_ne!(a.graph_node_id(), b.graph_node_id());
    Ok(())
}

fn a_graph_is_traced_whole() -> Result<()> {
    gpu()?;
    let (trace, launcher) = (with_launches(Kind::Graph).start()?, Launcher::new()?);
    let graph = of_two_kernels(&launcher)?;
    graph.launch()?;
    launcher.stream.synchronize()?;
    let log = trace.finish()?;
    let_all!([call] = ApiCall in log);
    let_all!([whole] = Graph in log);
    assert_eq!(
        (whole.correlation_id(), whole.stream_id(), whole.graph_id()),
        (
            call.correlation_id(),
            launcher.stream_id()?,
            GraphId::of(&graph)?
        )
    );
    Ok(())
}

/// CUPTI 13.0 and earlier would crash in `cuGraphLaunch`.
fn an_older_graph_cannot_meet_such_a_trace() -> Result<()> {
    let launcher = Launcher::new()?;
    let graph = of_two_kernels(&launcher)?;
    let trace = with_launches(Kind::Graph).start();
    assert!(matches!(trace, Err(Error::GraphTraceTooLate)), "{trace:?}");
    if Library::load()?.version().major() < 12 {
        let trace = with_launches(Kind::Kernel).start();
        assert!(
            matches!(trace, Err(Error::GraphOlderThanCupti)),
            "{trace:?}"
        );
        return Ok(());
    }
    assert_eq!(
        launcher
            .trace(&[Kind::Kernel], || Ok(graph.launch()?))?
            .len(),
        2
    );
    Ok(())
}

fn a_kernel_launches_a_graph() -> Result<()> {
    // This has to come before CUDA is initialized, and so before we know of a GPU.
    let trace = Trace::builder()
        .kinds([Kind::Graph, Kind::DeviceGraph])
        // These kinds are switched on first, and must not initialize CUDA.
        .kinds([Kind::DeviceInfo, Kind::ContextInfo, Kind::StreamInfo])
        .start();
    require_cupti(Kind::DeviceGraph.since())?;
    let (trace, launcher) = (trace?, Launcher::new()?);
    let ptx = include_str!("../../../../kernels/device_graph.ptx");
    let kernel = launcher
        .context()
        .load_module(ptx.into())?
        .load_function("launch_graph")?;

    let flags = Flags::CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
    let inner = capture(&launcher, flags, || launcher.launch_one())?;
    inner.upload()?;
    let outer = capture(&launcher, flags, || {
        let handle = inner.cu_graph_exec() as u64;
        let mut launch = launcher.stream.launch_builder(&kernel);
        // SAFETY: the argument is a graph that was made to be launched so.
        unsafe { launch.arg(&handle).launch(Launcher::ONE_THREAD) }?;
        Ok(())
    })?;
    outer.launch()?;
    launcher.stream.synchronize()?;

    let log = trace.finish()?;
    let_all!([outer] = Graph in log);
    let_all!([inner] = DeviceGraph in log);
    assert_eq!(
        (inner.launcher_id(), inner.context_id()),
        (Some(outer.graph_id()), launcher.context_id()?)
    );
    Ok(())
}

fn in_a_stream_and_in_a_graph() -> Result<()> {
    const NAP: Duration = Duration::from_millis(20);
    unsafe extern "C" fn nap(_: *mut c_void) {
        thread::sleep(NAP);
    }
    require_cupti(Kind::HostFunction.since())?;
    if cupti_safe::driver_version() < Some(Kind::HostFunction.since()) {
        return Err(NotRun::because("needs a driver for CUDA 13.1"));
    }
    let launcher = Launcher::new()?;
    let stream = launcher.stream.cu_stream();
    // SAFETY: the function ignores its argument, and calls no CUDA.
    let queue =
        || Ok(unsafe { result::stream::launch_host_function(stream, nap, ptr::null_mut()) }?);

    let log = launcher.trace(&[Kind::HostFunction, Kind::GraphHostNode], || {
        queue()?;
        let graph = capture(&launcher, Flags(0), queue)?;
        graph.launch()?;
        Ok(launcher.stream.synchronize()?)
    })?;
    let_all!([function] = HostFunction in log);
    let_all!([node] = GraphHostNode in log);
    assert_eq!(
        (function.stream_id(), node.context_id()),
        (launcher.stream_id()?, launcher.context_id()?)
    );
    assert!(function.duration() >= Some(NAP) && node.duration() >= Some(NAP));
    Ok(())
}
