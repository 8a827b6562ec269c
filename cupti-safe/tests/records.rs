//! Records laid out by each release's headers, and walked by its real library,
//! read the same.

use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::{Api, Dim3, Functions, metrics};
use cupti_sys::{
    CUPTI_ACTIVITY_KIND_COUNT, CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_ACTIVITY_KIND_RUNTIME,
    CUPTI_SUCCESS, Cupti,
};
use fixtures::{Case, Fake, Headers, Release, assert_contains};

fn main() -> ExitCode {
    let case = |release: Release| {
        Case::new(format!("records_of_{release}"), move || read(release))
            .prepare(move |command| select(release, command))
    };
    // One release has NVLink's ports in the record, and the other has them on the heap.
    let checked =
        [Release::DEFAULT, Release::newest()].map(|release| case(release).under_valgrind());
    fixtures::run_cases(Release::all().map(case).chain(checked).collect())
}

/// Each kind that a current GPU lets a client enable: its C name, the stem of its
/// struct's, and our type.
const KINDS: &str = "
    MEMCPY Memcpy Memcpy
    MEMSET Memset Memset
    KERNEL Kernel Kernel
    CONCURRENT_KERNEL Kernel Kernel
    DRIVER API ApiCall
    RUNTIME API ApiCall
    INTERNAL_LAUNCH_API API InternalLaunch
    DEVICE Device DeviceInfo
    CONTEXT Context ContextInfo
    NAME Name ObjectName
    MARKER Marker Marker
    MARKER_DATA MarkerData MarkerData
    OVERHEAD Overhead Overhead
    PREEMPTION Preemption Preemption
    ENVIRONMENT Environment Environment
    MEMCPY2 MemcpyPtoP PeerCopy
    UNIFIED_MEMORY_COUNTER UnifiedMemoryCounter UnifiedMemory
    FUNCTION Function FunctionInfo
    OPENACC_DATA OpenAccData OpenAccData
    OPENACC_LAUNCH OpenAccLaunch OpenAccLaunch
    OPENACC_OTHER OpenAccOther OpenAccOther
    CUDA_EVENT CudaEvent CudaEvent
    STREAM Stream StreamInfo
    SYNCHRONIZATION Synchronization Synchronization
    EXTERNAL_CORRELATION ExternalCorrelation ExternalCorrelation
    NVLINK NvLink NvLink
    MEMORY Memory MemoryLifetime
    PCIE Pcie Pcie
    OPENMP OpenMp OpenMp
    MEMORY2 Memory MemoryOperation
    MEMORY_POOL MemoryPool MemoryPool
    GRAPH_TRACE GraphTrace Graph
    JIT Jit Jit
    DEVICE_GRAPH_TRACE DeviceGraphTrace DeviceGraph
    MEM_DECOMPRESS MemDecompress Decompression
    CONFIDENTIAL_COMPUTE_ROTATION ConfidentialComputeRotation KeyRotation
    GRAPH_HOST_NODE GraphHostNode GraphHostNode
    COMPUTE_ENGINE_CTX_SWITCH ComputeEngineCtxSwitch ContextSwitch
    HOST_LAUNCH HostLaunch HostFunction
    GREEN_CONTEXT GreenContext GreenContextInfo
";

/// Returns those of `KINDS` that a release has, each with the struct that it writes.
fn kinds_in(headers: &Headers) -> Vec<(&'static str, String, &'static str)> {
    let words: Vec<_> = KINDS.split_whitespace().collect();
    let rows = words
        .chunks(3)
        .filter(|row| headers.declares(&format!("CUPTI_ACTIVITY_KIND_{}", row[0])));
    // The view of this kind needs a field that came in its second struct.
    let rows = rows.filter(|row| row[0] != "JIT" || headers.defines("CUpti_ActivityJit2"));
    let row = |row: &[&'static str]| match format!("CUpti_Activity{}", row[1]) {
        // The numbered structs belong to `MEMORY2`.
        record if row[0] == "MEMORY" => (row[0], record, row[2]),
        stem => (row[0], headers.newest_of(&stem), row[2]),
    };
    rows.map(row).collect()
}

fn select(release: Release, command: &mut Command) -> Result<()> {
    let headers = Headers::of(release)?;
    let mut source = String::new();
    for record in [
        "Kernel",
        "Memcpy",
        "Memset",
        "Memory4",
        "MarkerData",
        "NvLink",
    ] {
        let newest = headers.newest_of(&format!("CUpti_Activity{record}"));
        source += &format!("#define {} {newest}\n", record.to_uppercase());
    }
    source += "#define EACH_KIND(X) ";
    for (kind, record, _) in kinds_in(&headers) {
        source += &format!("X(CUPTI_ACTIVITY_KIND_{kind}, {record}) ");
    }
    source += "\n";
    source += include_str!("records.cpp");
    Fake::select_over_real(release, &source, command)
}

fn read(release: Release) -> Result<()> {
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let fake = Fake::controls()?;
    fake.call("emitSamples");
    let log = trace.finish()?;
    assert!(log.loss().is_nothing());
    check(release, &log.records().collect::<Vec<_>>());
    check(release, &reloaded(&log)?.records().collect::<Vec<_>>());

    let owned: Vec<_> = log.records().map(OwnedRecord::from).collect();
    let clones = owned.clone();
    drop((log, owned));
    fake.call("spoilStrings");
    check(
        release,
        &clones.iter().map(OwnedRecord::record).collect::<Vec<_>>(),
    );

    let traced = |function| {
        let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
        fake.call(function);
        trace.finish()
    };
    let unions = traced("emitUnions")?;
    for log in [&unions, &reloaded(&unions)?] {
        check_unions(&log.records().map(OwnedRecord::from).collect::<Vec<_>>());
    }
    let every_kind = traced("emitEveryKind")?;
    for log in [&every_kind, &reloaded(&every_kind)?] {
        check_every_kind(release, log)?;
    }
    check_that_a_kind_has_one_size()?;
    check_that_a_peek_steps_over_every_kind(&fake, every_kind.records().count())?;
    if !release.has_counters() {
        check_what_an_old_release_refuses(release);
    }
    if release < Release::new(12, 5) {
        check_that_unchosen_calls_are_left_out(&fake)?;
    }
    Ok(())
}

fn check_what_an_old_release_refuses(release: Release) {
    let with_library = Trace::builder().settings([Setting::AllocatingLibrary]);
    let errors = [
        metrics::chips().unwrap_err(),
        metrics::Catalogue::for_chip("GH100").unwrap_err(),
        with_library.kinds([Kind::Kernel]).start().unwrap_err(),
    ];
    for error in errors.map(|error| error.to_string()) {
        assert_contains(&error, "needs CUPTI 12.6, and ");
        assert_contains(&error, &format!(" is {release}\n"));
    }
}

/// The samples have `cuMemAlloc`, `cudaLaunchKernel`, and a function that this CUPTI cannot name.
fn check_that_unchosen_calls_are_left_out(fake: &Fake) -> Result<()> {
    let chosen = Functions::named(["cuMemAlloc", "cudaMemcpy"]);
    for builder in [Trace::builder(), Trace::builder().one_by_one()] {
        let trace = builder.functions(chosen.clone()).start()?;
        assert_eq!(
            fake.enabled_kinds(),
            [CUPTI_ACTIVITY_KIND_DRIVER.0, CUPTI_ACTIVITY_KIND_RUNTIME.0]
        );
        fake.call("emitSamples");
        let log = trace.finish()?;
        let calls = log.records().filter_map(|record| match record {
            Record::ApiCall(call) => Some(call.name()),
            _ => None,
        });
        assert_eq!(calls.collect::<Vec<_>>(), [Some("cuMemAlloc")]);
        assert_eq!(log.records().count(), 4);
    }
    Ok(())
}

/// Returns the log as a capture gives it back, and checks that no accessor can tell them apart.
fn reloaded(log: &TraceLog) -> Result<TraceLog> {
    let loaded: TraceLog = serde_json::from_str(&serde_json::to_string(log)?)?;
    let described = |log: &TraceLog| format!("{:#?}", log.records().collect::<Vec<_>>());
    assert_eq!(described(&loaded), described(log));
    assert_eq!(loaded.loss(), log.loss());
    Ok(loaded)
}

/// `cupti-safe` relies on one size for each kind, once CUPTI has stepped over that kind.
fn check_that_a_kind_has_one_size() -> Result<()> {
    let (cupti, mut random) = (Cupti::load()?, fastrand::Rng::with_seed(1));
    let next_of = |words: &mut [u32]| {
        let (base, len) = (words.as_mut_ptr().cast::<u8>(), size_of_val(words));
        let mut record = base.cast();
        // SAFETY: the buffer is longer than any record, and one starts at its start.
        let status = unsafe { cupti.cuptiActivityGetNextRecord(base, len, &mut record) };
        matches!(status, Ok(CUPTI_SUCCESS)).then(|| (record.addr() - base.addr()) / 4)
    };
    let mut checked = 0;
    for kind in 1..CUPTI_ACTIVITY_KIND_COUNT.0 {
        let mut words = vec![kind; 1024];
        let Some(size @ 1..) = next_of(&mut words) else {
            continue;
        };
        for limit in [0, 1, 7, u32::MAX].repeat(10) {
            words[1..size].fill_with(|| random.u32(..=limit));
            assert_eq!(next_of(&mut words), Some(size), "kind {kind}");
        }
        checked += 1;
    }
    assert!(checked >= 34, "{checked}");
    Ok(())
}

/// If the library stepped over a record by another size than its header's struct
/// has, the next would come out wrong. All come three times, and later steps are ours.
fn check_every_kind(release: Release, log: &TraceLog) -> Result<()> {
    let type_of = |record: Record| format!("{record:?}").split('(').next().unwrap().to_owned();
    let expected = kinds_in(&Headers::of(release)?);
    let expected: Vec<_> = expected.iter().map(|kind| kind.2).collect();
    assert_eq!(
        log.records().map(type_of).collect::<Vec<_>>(),
        expected.repeat(3)
    );

    let version = cupti_safe::Version::new(release.major, release.minor);
    let offered = Kind::ALL.iter().filter(|kind| kind.since() <= version);
    assert_eq!(offered.count(), expected.len());
    Ok(())
}

/// The layout test sees where a union is, but not what is where inside it.
fn check_unions(records: &[OwnedRecord]) {
    let records: Vec<_> = records.iter().map(OwnedRecord::record).collect();
    let [
        Record::ObjectName(thread),
        Record::ObjectName(stream),
        Record::Environment(clocks),
        Record::Environment(power),
        Record::MemoryOperation(memory),
        Record::MarkerData(data),
        Record::Pcie(bridge),
        Record::NvLink(link),
    ] = records[..]
    else {
        panic!("{records:#?}");
    };
    assert!(matches!(thread.object(), Some(Object::Thread(id)) if id.get() == 2));
    assert!(matches!(stream.object(), Some(Object::Stream(id)) if id.get() == 5));
    assert!(matches!(
        clocks.reading(),
        Some(SensorReading::Clocks {
            sm_mhz: 6,
            memory_mhz: 7,
            throttle_reasons: 8,
            ..
        })
    ));
    assert!(matches!(
        power.reading(),
        Some(SensorReading::Power {
            milliwatts: 9,
            limit_milliwatts: 10,
            ..
        })
    ));
    assert_eq!(memory.pool_address(), Some(11));
    assert_eq!(
        (data.payload(), data.color()),
        (Some(MarkerPayload::Float(1.5)), Some(12))
    );
    assert_eq!(
        (bridge.device_id(), bridge.secondary_bus()),
        (None, Some(13))
    );

    assert_eq!(link.device_uuids(), [Some([14; 16]), None]);
    assert_eq!(link.ports(), Some([vec![15, 16], vec![17]]));
    assert_eq!(
        (link.bytes_per_second(), link.has_switch()),
        (Some(18_000), Some(true))
    );
}

fn check(release: Release, records: &[Record]) {
    let since = |major, minor| release >= Release::new(major, minor);
    let [
        Record::Kernel(kernel),
        Record::Memcpy(copy),
        Record::Memset(memset),
        Record::ApiCall(driver),
        Record::ApiCall(runtime),
        Record::ApiCall(unnamed),
    ] = records
    else {
        panic!("{records:#?}");
    };

    for (index, record) in records.iter().enumerate() {
        assert_eq!(record.start().map(|time| time.as_nanos()), Some(1000));
        assert_eq!(record.duration(), Some(Duration::from_nanos(250)));
        assert_eq!(record.correlation_id().map(|id| id.get()), Some(9));
        assert_eq!(
            record.stream_id().map(|id| id.get()),
            (index < 3).then_some(3)
        );
    }

    assert_eq!(kernel.name().demangled(), "void scale<float>(float*, int)");
    assert_eq!(
        (kernel.device_id().get(), kernel.context_id().get()),
        (1, 2)
    );
    assert_eq!(kernel.graph_id().map(|id| id.get()), Some(4));
    assert_eq!(kernel.grid(), Dim3::new(10, 11, 12));
    assert_eq!(kernel.block(), Dim3::new(13, 14, 15));
    assert_eq!(kernel.cluster(), Some(Dim3::new(16, 17, 18)));
    assert_eq!(
        kernel.max_active_clusters(),
        since(12, 0).then_some(0xABAB_ABAB)
    );
    assert_eq!(kernel.registers_per_thread(), 19);
    assert_eq!(kernel.static_shared_bytes(), 20);
    assert_eq!(kernel.dynamic_shared_bytes(), 21);
    assert_eq!(kernel.local_bytes_per_thread(), 22);
    assert_eq!(kernel.preferred_shared_percent(), Some(0));
    assert_eq!(kernel.priority(), since(13, 1).then_some(-1));

    assert_eq!((copy.bytes(), copy.is_async()), (5_000_000_000, true));
    assert_eq!(copy.direction(), CopyDirection::HOST_TO_DEVICE);
    assert_eq!(copy.source_kind(), MemoryKind::PINNED);
    assert_eq!(copy.destination_kind().to_string(), "unknown (99)");
    assert_eq!(copy.copy_count(), since(12, 8).then_some(6));

    assert_eq!((memset.bytes(), memset.value()), (64, 7));
    assert_eq!(
        (memset.memory_kind(), memset.is_async()),
        (MemoryKind::DEVICE, false)
    );

    // Before 13.0, this byte is padding, and holds junk here.
    let launched = [
        kernel.is_device_launched(),
        copy.is_device_launched(),
        memset.is_device_launched(),
    ];
    assert_eq!(launched, [since(13, 0).then_some(false); 3]);

    assert_eq!(
        (driver.api(), driver.name()),
        (Api::Driver, Some("cuMemAlloc"))
    );
    assert_eq!(
        (runtime.api(), runtime.name()),
        (Api::Runtime, Some("cudaLaunchKernel"))
    );
    assert_eq!((unnamed.callback_id(), unnamed.name()), (60000, None));
    assert_eq!((driver.process_id(), driver.return_code()), (30, 2));
    assert_eq!(driver.thread_id().get(), 0x8000_0001);
}

/// The work and the calls come early, and the other kinds once CUPTI returns the buffer.
fn check_that_a_peek_steps_over_every_kind(fake: &Fake, records: usize) -> Result<()> {
    let (sender, sizes) = mpsc::channel();
    let builder = Trace::builder().kinds([Kind::Kernel]);
    let mut trace = builder.stream(move |batch| sender.send(batch.len()).unwrap())?;
    fake.hold_buffers(true);
    fake.call("emitEveryKind");
    let is_whole = trace.peek(|record| panic!("{record:?} is finished"))?;
    let early: usize = sizes.try_iter().sum();
    fake.hold_buffers(false);
    trace.finish()?;
    // QEMU lacks `process_vm_readv`. A peek then says that it could not read, and nothing is lost.
    let can_read = fixtures::emulator().is_none();
    let expected = if can_read { 15..records } else { 0..1 };
    assert_eq!(is_whole, can_read);
    assert!(expected.contains(&early), "{early}");
    assert_eq!(early + sizes.try_iter().sum::<usize>(), records);
    Ok(())
}
