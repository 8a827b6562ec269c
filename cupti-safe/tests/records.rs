//! Records laid out by each release's headers, and walked by its real library,
//! read the same.

use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::*;
use fixtures::{Case, Fake, Headers, Release};

fn main() -> ExitCode {
    let case = |release: Release| {
        Case::new(format!("records_of_{release}"), move || read(release))
            .prepare(move |command| select(release, command))
    };
    fixtures::run_cases(Release::all().map(case).collect())
}

fn select(release: Release, command: &mut Command) -> Result<()> {
    let headers = Headers::of(release)?;
    let mut source = String::new();
    for record in ["Kernel", "Memcpy", "Memset"] {
        let newest = headers.newest_of(&format!("CUpti_Activity{record}"));
        source += &format!("#define {} {newest}\n", record.to_uppercase());
    }
    source += include_str!("records.cpp");
    Fake::select_over_real(release, &source, command)
}

fn read(release: Release) -> Result<()> {
    let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
    let fake = Fake::controls()?;
    fake.call("emitSamples");
    let log = trace.finish()?;
    assert!(log.loss().is_nothing());
    check(release, &Vec::from_iter(log.records()));

    let owned = Vec::from_iter(log.records().map(OwnedRecord::from));
    let clones = owned.clone();
    drop((log, owned));
    fake.call("spoilStrings");
    check(
        release,
        &Vec::from_iter(clones.iter().map(OwnedRecord::record)),
    );
    Ok(())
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
    assert_eq!(kernel.registers_per_thread(), 19);
    assert_eq!(kernel.static_shared_bytes(), 20);
    assert_eq!(kernel.dynamic_shared_bytes(), 21);
    assert_eq!(kernel.local_bytes_per_thread(), 22);
    assert_eq!(kernel.priority(), since(13, 1).then_some(-1));

    assert_eq!((copy.bytes(), copy.is_async()), (5_000_000_000, true));
    assert_eq!(copy.direction(), CopyDirection::HOST_TO_DEVICE);
    assert_eq!(copy.source(), MemoryKind::PINNED);
    assert_eq!(copy.destination().to_string(), "unknown (99)");
    assert_eq!(copy.copy_count(), since(12, 8).then_some(6));

    assert_eq!((memset.bytes(), memset.value()), (64, 7));
    assert_eq!(
        (memset.destination(), memset.is_async()),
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
