//! What `cupti-safe` promises beyond what the examples show.

use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cupti_safe::activity::{
    Api, CopyDirection, Dim3, Kind, MemoryKind, OwnedRecord, Record, Trace, TraceLog,
};
use cupti_safe::{Context, Device, Error, Library, Timestamp};
use fixtures::{Case, NotRun, assert_contains, stdout_of};

use crate::gpu;

pub fn cases() -> Vec<Case> {
    let library = fixtures::cases!["cupti_safe":
        a_kernel_record_matches_its_launch,
        copy_and_memset_records_match_their_calls,
        an_api_record_matches_its_call,
        a_raw_handle_gives_the_same_ids_as_cudarc,
        records_span_many_buffers,
        each_trace_holds_only_its_own_records,
        an_unfinished_kernel_is_counted,
        names_outlive_their_module_and_context,
        a_missing_gpu_is_named,
    ];
    let interop = fixtures::cases!["cuda_driver_sys": its_handles_are_taken];
    library.into_iter().chain(interop).collect()
}

/// The kernel of `activity_trace`, over no elements unless told otherwise.
struct Launcher {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    memory: CudaSlice<f32>,
}

impl Launcher {
    const ONE_THREAD: LaunchConfig = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (1, 1, 1),
        shared_mem_bytes: 0,
    };

    fn new() -> Result<Self> {
        let context = CudaContext::new(gpu()?.ordinal())?;
        let module =
            context.load_module(include_str!("../../../kernels/activity_trace.ptx").into())?;
        let stream = context.new_stream()?;
        let launcher = Self {
            kernel: module.load_function("_Z10accumulatePKfPfjj")?,
            memory: stream.alloc_zeros(1000)?,
            stream,
        };
        context.synchronize()?;
        Ok(launcher)
    }

    fn launch(&self, config: LaunchConfig, rounds: u32) -> Result<()> {
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch
            .arg(&self.memory)
            .arg(&self.memory)
            .arg(&1u32)
            .arg(&rounds);
        // SAFETY: the arguments match the kernel's, which touches one element.
        unsafe { launch.launch(config) }?;
        Ok(())
    }

    fn trace(&self, kinds: &[Kind], work: impl FnOnce() -> Result<()>) -> Result<TraceLog> {
        let trace = Trace::builder().kinds(kinds.iter().copied()).start()?;
        work()?;
        self.stream.synchronize()?;
        let log = trace.finish()?;
        assert!(log.loss().is_nothing(), "{log:?}");
        Ok(log)
    }

    fn trace_launches(&self, count: usize) -> Result<TraceLog> {
        let launch = |_| self.launch(Self::ONE_THREAD, 1);
        self.trace(&[Kind::Kernel], || (0..count).try_for_each(launch))
    }
}

fn a_kernel_record_matches_its_launch() -> Result<()> {
    let launcher = Launcher::new()?;
    let config = LaunchConfig {
        grid_dim: (7, 5, 3),
        block_dim: (8, 4, 2),
        shared_mem_bytes: 4096,
    };
    let log = launcher.trace(&[Kind::Kernel], || launcher.launch(config, 1))?;
    let [Record::Kernel(kernel)] = Vec::from_iter(log.records())[..] else {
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

    let mut records = Vec::from_iter(log.records());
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
    assert_eq!((memset.bytes(), memset.destination()), (40, device));
    assert_eq!(
        [a, b, c].map(|copy| (
            copy.bytes(),
            copy.direction(),
            copy.source(),
            copy.destination()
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
    let [call] = Vec::from_iter(launches)[..] else {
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

fn records_span_many_buffers() -> Result<()> {
    let log = Launcher::new()?.trace_launches(50_000)?;
    let ids = std::collections::HashSet::<_>::from_iter(log.records().map(|r| r.correlation_id()));
    assert_eq!((log.len(), ids.len()), (50_000, 50_000));
    Ok(())
}

fn each_trace_holds_only_its_own_records() -> Result<()> {
    let launcher = Launcher::new()?;
    for count in 0..10 {
        let abandoned = Trace::builder().kinds([Kind::Kernel]).start()?;
        launcher.launch(Launcher::ONE_THREAD, 1)?;
        drop(abandoned);
        launcher.launch(Launcher::ONE_THREAD, 1)?;
        assert_eq!(launcher.trace_launches(count)?.len(), count);
    }
    Ok(())
}

fn an_unfinished_kernel_is_counted() -> Result<()> {
    let launcher = Launcher::new()?;
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    launcher.launch(Launcher::ONE_THREAD, 1)?;
    launcher.stream.synchronize()?;
    launcher.launch(Launcher::ONE_THREAD, 1 << 30)?; // Seconds long.
    let log = trace.finish()?;
    launcher.stream.synchronize()?;

    let durations = Vec::from_iter(log.records().map(|record| record.duration()));
    match durations[..] {
        [Some(_), None] => assert_eq!(log.loss().to_string(), "untimed records: 1"),
        // CUPTI 12 waits for the kernel.
        [Some(_), Some(long)] if Library::load()?.version().major() == 12 => {
            assert!(long.as_millis() > 500 && log.loss().is_nothing());
        }
        _ => panic!("{durations:?}"),
    }
    assert_eq!(launcher.trace_launches(1)?.len(), 1);
    Ok(())
}

fn names_outlive_their_module_and_context() -> Result<()> {
    let log = Launcher::new()?.trace_launches(1)?;
    // A new context and module would reuse any memory that CUPTI had freed.
    Launcher::new()?.trace_launches(1000)?;
    let record = log.records().next().unwrap();
    let (borrowed, owned) = (format!("{record:?}"), OwnedRecord::from(record));
    drop(log);
    assert_contains(&borrowed, "name: \"accumulate(float const*");
    assert_eq!(format!("{owned:?}"), borrowed);
    Ok(())
}

fn a_missing_gpu_is_named() -> Result<()> {
    gpu()?;
    let gpus = Device::all()?.len();
    let error = Device::get(gpus).unwrap_err();
    assert!(matches!(error, Error::NoSuchDevice { count, .. } if count == gpus));
    Ok(())
}

/// That test is a program of its own, since it cannot start without libcuda.
fn its_handles_are_taken() -> Result<()> {
    gpu()?;
    let program = std::env::current_exe()?.with_file_name("cuda_driver_sys");
    if !program.is_file() {
        return Err(NotRun::because("is built only for the GPU bundle"));
    }
    let output = stdout_of(&mut Command::new(program))?;
    assert_contains(&output, "2 passed; 0 failed; 0 ignored");
    Ok(())
}
