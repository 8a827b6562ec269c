use std::thread;

use anyhow::Result;
use cudarc::driver::LaunchConfig;
use cupti_safe::activity::{CopyDirection, Kind, MemoryKind, Trace};
use cupti_safe::user_defined::{FieldLog, FieldTrace, RecordKind, driver_api, kernel, memcpy};
use cupti_safe::{Error, Version, driver_version};
use fixtures::{Case, assert_contains};
use serde_json::{Value, json};

use crate::device::{primary_context, require_cupti};
use crate::example::{Example, expect_refusal_under_older_cupti, run_json};
use crate::library::{Launcher, trace_repeatedly_during_copies};

pub const EXAMPLE: Example = Example {
    name: "user_defined_records",
    cases,
    captures: &[("user_defined_records", &[])],
};

pub const OLDEST_CUPTI: Version = Version::new(13, 3);
const SHARING_DRIVER: Version = Version::new(13, 3);
const PTX: &str = include_str!("../../../kernels/external_correlation.ptx");

fn cases() -> Vec<Case> {
    let mut cases = fixtures::cases!["user_defined_records":
        #[shared] chosen_fields_are_right_and_take_fewer_bytes,
        #[shared] kernels_copies_and_calls_have_their_fields_in_two_traces_in_a_row,
        #[shared] a_full_trace_is_refused_afterwards,
        #[shared] two_subscribers_share_or_the_driver_is_named,
    ];
    let stress = fixtures::cases!["user_defined_records": traces_start_and_stop_during_copies];
    cases.extend(stress.into_iter().map(Case::with_freed_memory_spoiled));
    cases
}

fn chosen_fields_are_right_and_take_fewer_bytes() -> Result<()> {
    expect_refusal_under_older_cupti(EXAMPLE.name)?;
    let report = run_json(EXAMPLE.name, &["--rounds", "200"])?;
    let columns = |table: &str, first: &str, second: &str| -> Value {
        let rows = report[table].as_array().unwrap().iter();
        rows.map(|row| json!([row[first], row[second]])).collect()
    };
    let kernels = json!([["matmul", 10], ["reduce", 20], ["elementwise", 30]]);
    assert_eq!(columns("kernels", "name", "blocks"), kernels);
    let counts = json!([
        ["no_trace", 0],
        ["full_records", 100_000],
        ["chosen_fields", 100_000]
    ]);
    assert_eq!(columns("costs", "way", "records"), counts);

    let bytes = |row: usize| report["costs"][row]["bytes_per_record"].as_u64().unwrap();
    // The kind and the four fields take 32 bytes, or 40 with the padding that their order needs.
    assert!(matches!(bytes(2), 32 | 40), "{report}");
    assert!((200..=300).contains(&bytes(1)), "{report}");
    Ok(())
}

/// Copies 4096 bytes to the GPU, and launches `reduce` on 2 x 3 blocks of 64 threads.
fn trace_work(start: impl FnOnce() -> cupti_safe::Result<FieldTrace>) -> Result<FieldLog> {
    require_cupti(OLDEST_CUPTI)?;
    let context = primary_context()?;
    let reduce = context.load_module(PTX.into())?.load_function("reduce")?;
    let stream = context.default_stream();
    let mut memory = stream.alloc_zeros::<u8>(4096)?;
    let config = LaunchConfig {
        grid_dim: (2, 3, 1),
        block_dim: (64, 1, 1),
        shared_mem_bytes: 128,
    };

    let trace = start()?;
    stream.memcpy_htod(&vec![1; 4096], &mut memory)?;
    // SAFETY: the kernel takes no arguments, and touches no memory.
    unsafe { stream.launch_builder(&reduce).launch(config) }?;
    stream.synchronize()?;
    let log = trace.finish()?;
    assert!(log.loss().is_nothing(), "{}: {log:?}", log.loss());
    Ok(log)
}

fn kernels_copies_and_calls_have_their_fields_in_two_traces_in_a_row() -> Result<()> {
    let sizes = [
        kernel::GRID_X,
        kernel::GRID_Y,
        kernel::BLOCK_X,
        kernel::DYNAMIC_SHARED_BYTES,
    ];
    let builder = FieldTrace::builder()
        .field(kernel::NAME)
        .field(kernel::DEVICE_ID)
        .field(kernel::STREAM_ID)
        .field(kernel::CORRELATION_ID)
        .field(memcpy::BYTES)
        .field(memcpy::DIRECTION)
        .field(memcpy::SOURCE_KIND)
        .field(memcpy::STREAM_ID)
        .field(driver_api::NAME)
        .field(driver_api::PROCESS_ID)
        .field(driver_api::CORRELATION_ID);
    let builder = sizes
        .into_iter()
        .fold(builder, |builder, size| builder.field(size));

    for _ in 0..2 {
        let log = trace_work(|| builder.clone().start())?;
        let is_work = |kind| kind != RecordKind::DriverApi;
        let work: Vec<_> = log
            .records()
            .filter(|record| is_work(record.kind()))
            .collect();
        let [run, copy] = work[..] else {
            panic!("{log:?}")
        };
        assert_eq!(run.get(kernel::NAME).unwrap().short(), "reduce");
        assert_eq!(sizes.map(|size| run.get(size)), [2, 3, 64, 128].map(Some));
        assert_eq!(run.get(kernel::DEVICE_ID).unwrap().get(), 0);
        assert_eq!(copy.get(memcpy::BYTES), Some(4096));
        assert_eq!(
            copy.get(memcpy::DIRECTION),
            Some(CopyDirection::HOST_TO_DEVICE)
        );
        assert_eq!(copy.get(memcpy::SOURCE_KIND), Some(MemoryKind::PAGEABLE));
        assert_eq!(
            copy.get(memcpy::STREAM_ID).unwrap(),
            run.get(kernel::STREAM_ID).unwrap()
        );

        let id = run.get(kernel::CORRELATION_ID);
        let call = log
            .records()
            .find(|call| call.get(driver_api::CORRELATION_ID) == id);
        let call = call.unwrap_or_else(|| panic!("{log:?}"));
        assert_eq!(
            call.get(driver_api::NAME).unwrap().short(),
            "cuLaunchKernel"
        );
        assert_eq!(call.get(driver_api::PROCESS_ID), Some(std::process::id()));
    }
    Ok(())
}

/// A `FieldTrace` does not hold other threads' copies back. This workload crashes CUPTI 13.2 in
/// about half its runs, which is why a `FieldTrace` refuses that release.
fn traces_start_and_stop_during_copies() -> Result<()> {
    require_cupti(OLDEST_CUPTI)?;
    Launcher::new()?.launch_one()?;
    let builder = FieldTrace::builder()
        .field(kernel::GRID_X)
        .field(memcpy::BYTES);
    trace_repeatedly_during_copies(|duration| {
        let trace = builder.clone().start()?;
        thread::sleep(duration);
        let log = trace.finish()?;
        let sizes = log.records().filter_map(|record| record.get(memcpy::BYTES));
        Ok(sizes.collect())
    })
}

fn a_full_trace_is_refused_afterwards() -> Result<()> {
    let log = trace_work(|| FieldTrace::builder().field(kernel::GRID_X).start())?;
    assert_eq!(log.records().count(), 1);
    let full = Trace::builder().kinds([Kind::Kernel]).start();
    assert!(matches!(full, Err(Error::ActivityApisMixed { .. })));
    Ok(())
}

fn two_subscribers_share_or_the_driver_is_named() -> Result<()> {
    require_cupti(OLDEST_CUPTI)?;
    let start = |field| {
        FieldTrace::builder()
            .field(field)
            .allow_multiple_subscribers()
            .start()
    };
    let first = start(kernel::GRID_X);
    if driver_version() < Some(SHARING_DRIVER) {
        assert_contains(
            &first.unwrap_err().to_string(),
            "needs a driver for CUDA 13.3",
        );
        return Ok(());
    }
    let first = first?;
    let logs = [trace_work(|| start(kernel::GRID_Y))?, first.finish()?];
    let grids = logs.map(|log| -> Vec<_> {
        let records = log.records();
        records
            .map(|run| [kernel::GRID_X, kernel::GRID_Y].map(|size| run.get(size)))
            .collect()
    });
    assert_eq!(grids, [[[None, Some(3)]], [[Some(2), None]]]);
    Ok(())
}
