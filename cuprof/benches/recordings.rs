//! Each stage that an event goes through, from the profiled program to the report.
//!
//! ```text
//! cargo bench --package cuprof --bench recordings
//! ```

mod long_run;

use std::io;

use anyhow::Result;
use criterion::{BatchSize, Criterion, Throughput};
use fixtures::Cuprof;

use cuprof_agent::protocol::frame;
use cuprof_format::{Contents, Event, Recording, Run, Writer};
use long_run::{LongRun, PROCESS};

const KERNELS: usize = 100_000;
/// About what one of CUPTI's buffers holds.
const EVENTS_IN_BATCH: usize = 500;

fn main() -> Result<()> {
    let (mut run, cuprof) = (LongRun::new()?, Cuprof::new()?);
    let kernels = run.save(KERNELS, &cuprof.file())?;
    let events: Vec<Event> = run.events(KERNELS).flatten().collect();
    let batches: Vec<_> = events
        .chunks(EVENTS_IN_BATCH)
        .map(<[Event]>::to_vec)
        .collect();
    let sent = encode(batches.clone());

    let report = cuprof.report(&[])?;
    report.assert_whole();
    assert_eq!(report.rows("gpus")[0]["kernels"], kernels);
    assert_eq!(decode(&cuprof)?, events.len());

    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut group = criterion.benchmark_group("recordings");
    group.throughput(Throughput::Elements(kernels as u64));
    group.bench_function("encode", |bencher| {
        bencher.iter_batched(|| batches.clone(), encode, BatchSize::LargeInput);
    });
    group.bench_function("store", |bencher| {
        bencher.iter(|| store(&sent).expect("it is whole"))
    });
    group.bench_function("decode", |bencher| {
        bencher.iter(|| decode(&cuprof).expect("it is whole"))
    });
    group.bench_function("report", |bencher| {
        bencher.iter(|| cuprof.report(&[]).expect("it is whole"))
    });
    Ok(())
}

/// Does what the agent does to send the events.
fn encode(batches: Vec<Vec<Event>>) -> Vec<u8> {
    let frames = |batch| frame::encode(&Contents::Events(batch));
    batches.into_iter().map(frames).collect::<Vec<_>>().concat()
}

/// Does what `cuprof record` does with what it is sent.
fn store(mut sent: &[u8]) -> Result<()> {
    let mut writer = Writer::new(io::sink(), Run::default())?;
    while let Some(contents) = frame::decode(&mut sent)? {
        writer.add(PROCESS, contents)?;
    }
    Ok(writer.flush()?)
}

/// Reads the file's events in the order of time, and returns how many there are.
fn decode(cuprof: &Cuprof) -> Result<usize> {
    let recording = Recording::open(cuprof.file())?;
    Ok(recording.events(&recording.processes[&PROCESS]).count())
}
