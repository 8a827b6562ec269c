//! Records of GPU work and of the calls around it.

use anyhow::Result;
use cudarc::driver::{CudaContext, DevicePtr, LaunchConfig, sys};
use cupti_safe::activity::*;
use cupti_safe::{Api, Context, Device, Dim3, Error, Functions, ThreadId, Timestamp, Version};
use fixtures::Case;

use super::Launcher;
use crate::device::{gpu, require_cupti};

pub fn cases() -> Vec<Case> {
    let always = fixtures::cases!["records_of_work":
        #[shared] a_kernel_record_matches_its_launch,
        serial_kernels_do_not_overlap,
        #[shared] copy_and_memset_records_match_their_calls,
        #[shared] an_api_record_matches_its_call,
        #[shared] only_the_chosen_functions_are_traced,
        #[shared] external_ids_reach_their_kernels,
        #[shared] functions_can_be_chosen_before_cuda_starts,
        #[shared] waits_name_what_they_waited_for,
        #[shared] compiling_ptx_is_recorded,
        overhead_names_the_call_that_it_delayed,
        #[shared] a_2d_memset_is_an_internal_launch,
        #[shared] a_loaded_module_lists_its_functions,
        #[shared] a_raw_handle_gives_the_same_ids_as_cudarc,
        #[shared] a_missing_gpu_is_named,
    ];
    let newer = fixtures::cases!["records_of_events": #[shared] a_wait_names_its_event];
    always.into_iter().chain(newer).collect()
}

fn a_kernel_record_matches_its_launch() -> Result<()> {
    let launcher = Launcher::new()?;
    let config = LaunchConfig {
        grid_dim: (7, 5, 3),
        block_dim: (8, 4, 2),
        shared_mem_bytes: 4096,
    };
    let log = launcher.trace(&[Kind::Kernel], || launcher.launch(config, 1))?;
    let [Record::Kernel(kernel)] = log.records().collect::<Vec<_>>()[..] else {
        panic!("{log:?}");
    };
    let name = "accumulate(float const*, float*, unsigned int, unsigned int)";
    assert_eq!(kernel.name().to_string(), name);
    assert_eq!(kernel.grid(), Dim3::new(7, 5, 3));
    assert_eq!(kernel.block(), Dim3::new(8, 4, 2));
    assert_eq!((kernel.cluster(), kernel.graph_id()), (None, None));
    assert_eq!(kernel.dynamic_shared_bytes(), 4096);
    assert_eq!(kernel.static_shared_bytes(), 0);
    // The hardware hands registers out in eights, and the record may count those.
    let registers = launcher.kernel.num_regs()? as u32;
    assert_eq!(
        kernel.registers_per_thread().div_ceil(8),
        registers.div_ceil(8)
    );

    let context = Context::from(launcher.stream.context());
    assert_eq!(kernel.device_id(), gpu()?.id());
    assert_eq!(kernel.device_id(), context.device_id()?);
    assert_eq!(kernel.context_id(), context.id()?);
    assert_eq!(kernel.stream_id(), context.stream_id(&launcher.stream)?);
    Ok(())
}

fn copy_and_memset_records_match_their_calls() -> Result<()> {
    let launcher = Launcher::new()?;
    let stream = &launcher.stream;
    let mut memory = stream.alloc_zeros::<f32>(1000)?;
    stream.synchronize()?;
    let log = launcher.trace(&[Kind::Memcpy, Kind::Memset], || {
        stream.memset_zeros(&mut memory.slice_mut(..10))?;
        stream.memcpy_htod(&[1.0; 20], &mut memory.slice_mut(..20))?;
        stream.memcpy_dtod(&launcher.memory, &mut memory)?;
        stream.clone_dtoh(&memory.slice(..30))?;
        Ok(())
    })?;

    let mut records: Vec<_> = log.records().collect();
    records.sort_by_key(Record::start);
    let [
        Record::Memset(memset),
        Record::Memcpy(a),
        Record::Memcpy(b),
        Record::Memcpy(c),
    ] = records[..]
    else {
        panic!("{records:#?}");
    };
    let (host, device) = (MemoryKind::PAGEABLE, MemoryKind::DEVICE);
    assert_eq!((memset.bytes(), memset.memory_kind()), (40, device));
    assert_eq!(
        [a, b, c].map(|copy| (
            copy.bytes(),
            copy.direction(),
            copy.source_kind(),
            copy.destination_kind()
        )),
        [
            (80, CopyDirection::HOST_TO_DEVICE, host, device),
            (4000, CopyDirection::DEVICE_TO_DEVICE, device, device),
            (120, CopyDirection::DEVICE_TO_HOST, device, host),
        ]
    );
    assert!(memset.is_async() && a.is_async());
    Ok(())
}

fn an_api_record_matches_its_call() -> Result<()> {
    let launcher = Launcher::new()?;
    let before = Timestamp::now()?;
    let log = launcher.trace(&[Kind::DriverApi], || {
        let too_large = LaunchConfig {
            block_dim: (4096, 1, 1),
            ..Launcher::ONE_THREAD
        };
        assert!(launcher.launch(too_large, 1).is_err());
        Ok(())
    })?;
    let after = Timestamp::now()?;

    let launches = log.records().filter_map(|record| match record {
        Record::ApiCall(call) if call.name() == Some("cuLaunchKernel") => Some(call),
        _ => None,
    });
    let [call] = launches.collect::<Vec<_>>()[..] else {
        panic!("{log:?}");
    };
    assert_eq!(
        (call.api(), call.process_id()),
        (Api::Driver, std::process::id())
    );
    assert_eq!(
        call.return_code(),
        cupti_safe::sys::CUDA_ERROR_INVALID_VALUE.0
    );
    assert!([Some(before), call.start(), call.end(), Some(after)].is_sorted());
    Ok(())
}

fn a_raw_handle_gives_the_same_ids_as_cudarc() -> Result<()> {
    let stream = Launcher::new()?.stream;
    let owning = Context::from(stream.context());
    // SAFETY: `stream` keeps itself and its context alive.
    let (raw, raw_stream_id) = unsafe {
        let raw = Context::from_raw(stream.context().cu_ctx().cast::<std::ffi::c_void>());
        (raw.id()?, raw.raw_stream_id(stream.cu_stream())?)
    };
    assert_eq!(
        (raw, raw_stream_id),
        (owning.id()?, owning.stream_id(&stream)?)
    );
    assert_ne!(
        owning.stream_id(&stream.context().default_stream())?,
        raw_stream_id
    );

    // The wrapper alone keeps a context alive.
    let other = Context::from(&CudaContext::new_non_primary(0, 0)?);
    assert_ne!(other.id()?, raw);
    Ok(())
}

fn a_missing_gpu_is_named() -> Result<()> {
    gpu()?;
    let gpus = Device::all()?.len();
    let error = Device::get(gpus).unwrap_err();
    assert!(matches!(error, Error::NoSuchDevice { count, .. } if count == gpus));
    Ok(())
}

fn serial_kernels_do_not_overlap() -> Result<()> {
    let (first, second) = (Launcher::new()?, Launcher::new()?);
    let overlaps = |kind| {
        let log = first.trace(&[kind], || {
            first.launch(Launcher::ONE_THREAD, 1 << 24)?;
            second.launch(Launcher::ONE_THREAD, 1 << 24)?;
            Ok(second.stream.synchronize()?)
        })?;
        let_all!([a, b] = Kernel in log);
        anyhow::Ok(a.start().max(b.start()) < a.end().min(b.end()))
    };
    assert_eq!(
        [overlaps(Kind::Kernel)?, overlaps(Kind::SerialKernel)?],
        [true, false]
    );
    Ok(())
}

fn only_the_chosen_functions_are_traced() -> Result<()> {
    let launcher = Launcher::new()?;
    let calls = |builder| {
        let log = launcher.trace_with(builder, || launcher.launch_one())?;
        anyhow::Ok(
            all!(ApiCall in log)
                .iter()
                .filter_map(ApiCall::name)
                .collect::<Vec<_>>(),
        )
    };
    // Each trace has to leave nothing switched on for the next.
    assert!(calls(Trace::builder().kinds([Kind::DriverApi]))?.contains(&"cuCtxGetCurrent"));
    assert_eq!(
        calls(Trace::builder().functions(Functions::launches()))?,
        ["cuLaunchKernel"]
    );
    assert_eq!(
        calls(Trace::builder().functions(Functions::waits()))?,
        ["cuStreamSynchronize"]
    );
    assert!(calls(Trace::builder().functions(Functions::all()))?.contains(&"cuCtxGetCurrent"));
    assert_eq!(calls(Trace::builder().kinds([Kind::Kernel]))?, [""; 0]);
    Ok(())
}

fn external_ids_reach_their_kernels() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = Trace::builder().kinds([Kind::Kernel, Kind::ExternalCorrelation]);
    let log = launcher.trace_with(builder.functions(Functions::launches()), || {
        let outer = ExternalScope::enter(ExternalSlot::CUSTOM_2, u64::MAX)?;
        let inner = ExternalScope::enter(ExternalSlot::CUSTOM_2, 7)?;
        launcher.launch_one()?;
        drop(inner);
        launcher.launch_one()?;
        drop(outer);
        launcher.launch_one()
    })?;
    let tags = all!(ExternalCorrelation in log);
    let tag_of = |kernel: &Kernel| {
        let tag = tags
            .iter()
            .find(|tag| tag.correlation_id() == kernel.correlation_id());
        tag.map(|tag| (tag.slot(), tag.external_id()))
    };
    let expected = [Some(7), Some(u64::MAX), None].map(|id| Some((ExternalSlot::CUSTOM_2, id?)));
    assert_eq!(
        all!(Kernel in log).iter().map(tag_of).collect::<Vec<_>>(),
        expected
    );
    Ok(())
}

fn waits_name_what_they_waited_for() -> Result<()> {
    let launcher = Launcher::new()?;
    let log = launcher.trace(&[Kind::Synchronization], || {
        Ok(launcher.context().synchronize()?)
    })?;
    let_all!([first, second] = Synchronization in log);
    let context = launcher.context_id()?;
    assert_eq!(
        [first, second].map(|wait| (
            wait.wait(),
            wait.context_id(),
            wait.stream_id(),
            wait.event_id()
        )),
        [
            (WaitKind::HOST_FOR_CONTEXT, context, None, None),
            (
                WaitKind::HOST_FOR_STREAM,
                context,
                Some(launcher.stream_id()?),
                None
            ),
        ]
    );
    Ok(())
}

fn a_wait_names_its_event() -> Result<()> {
    // Earlier releases refuse the kind, at least with a driver for CUDA 13.
    require_cupti(Version::new(12, 9))?;
    let launcher = Launcher::new()?;
    let log = launcher.trace(&[Kind::Synchronization, Kind::CudaEvent], || {
        Ok(launcher.stream.record_event(None)?.synchronize()?)
    })?;
    let_all!([event] = CudaEvent in log);
    let_all!([wait, _] = Synchronization in log);
    assert_eq!(
        (event.stream_id(), event.context_id()),
        (launcher.stream_id()?, launcher.context_id()?)
    );
    assert_eq!(
        (wait.wait(), wait.event_id()),
        (WaitKind::HOST_FOR_EVENT, Some(event.event_id()))
    );
    assert_eq!(wait.recording_id(), event.recording_id());
    Ok(())
}

/// Returns PTX that the driver's cache has never seen.
fn fresh_ptx() -> Result<String> {
    let ptx = include_str!("../../../../kernels/activity_trace_async.ptx");
    Ok(ptx.replace("tock", &format!("tock{}", Timestamp::now()?.as_nanos())))
}

fn compiling_ptx_is_recorded() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = Trace::builder().kinds([Kind::Jit]);
    let log = launcher.trace_with(
        builder.functions(Functions::named(["cuModuleLoadData"])),
        || {
            launcher.context().load_module(fresh_ptx()?.into())?;
            Ok(())
        },
    )?;
    let_all!([call] = ApiCall in log);
    let steps = all!(Jit in log);
    let compile = steps
        .iter()
        .find(|step| step.action() == JitAction::COMPILE);
    let compile = compile.unwrap_or_else(|| panic!("{steps:#?}"));
    assert_eq!(compile.stage(), JitStage::PTX_TO_CUBIN);
    assert_eq!(
        (compile.correlation_id(), compile.thread_id()),
        (call.correlation_id(), ThreadId::current())
    );
    assert!([call.start(), compile.start(), compile.end(), call.end()].is_sorted());
    Ok(())
}

fn overhead_names_the_call_that_it_delayed() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = Trace::builder().kinds([Kind::Overhead, Kind::Kernel]);
    let log = launcher.trace_with(builder.functions(Functions::launches()), || {
        // These are more launches than the queue holds, behind a long one.
        launcher.launch(Launcher::ONE_THREAD, 1 << 26)?;
        (0..5000).try_for_each(|_| launcher.launch_one())
    })?;
    let overheads = all!(Overhead in log);
    let full = overheads
        .iter()
        .find(|overhead| overhead.cause() == OverheadCause::COMMAND_BUFFER_FULL);
    let full = full.unwrap_or_else(|| panic!("{overheads:#?}"));
    assert_eq!(full.object(), Some(Object::Thread(ThreadId::current())));
    let calls = all!(ApiCall in log);
    let call = calls
        .iter()
        .find(|call| Some(call.correlation_id()) == full.correlation_id())
        .unwrap();
    assert!([call.start(), full.start(), full.end(), call.end()].is_sorted());
    Ok(())
}

fn a_2d_memset_is_an_internal_launch() -> Result<()> {
    let launcher = Launcher::new()?;
    let before = Timestamp::now()?;
    let log = launcher.trace(&[Kind::InternalLaunch, Kind::Kernel], || {
        let (address, _in_use) = launcher.memory.device_ptr(&launcher.stream);
        // SAFETY: 30 rows of 100 bytes are within the 4,000 allocated.
        unsafe { sys::cuMemsetD2D8_v2(address, 100, 3, 77, 30) }.result()?;
        Ok(launcher.context().synchronize()?)
    })?;
    let_all!([launch] = InternalLaunch in log);
    assert_eq!(launch.thread_id(), ThreadId::current());
    assert!(
        [
            Some(before),
            launch.start(),
            launch.end(),
            Some(Timestamp::now()?)
        ]
        .is_sorted()
    );
    Ok(())
}

fn a_loaded_module_lists_its_functions() -> Result<()> {
    let launcher = Launcher::new()?;
    let log = launcher.trace(&[Kind::FunctionInfo, Kind::Kernel], || {
        launcher.launch_one()?;
        Launcher::new()?.launch_one()
    })?;
    let_all!([function] = FunctionInfo in log);
    assert_eq!(
        (&*function.name().short(), function.context_id()),
        ("accumulate", launcher.context_id()?)
    );
    Ok(())
}

fn functions_can_be_chosen_before_cuda_starts() -> Result<()> {
    let trace = Trace::builder().functions(Functions::launches()).start();
    Launcher::new()?.launch_one()?;
    let log = trace?.finish()?;
    let names: Vec<_> = all!(ApiCall in log).iter().map(ApiCall::name).collect();
    assert_eq!(names, [Some("cuLaunchKernel")]);
    Ok(())
}
