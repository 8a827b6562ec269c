use std::collections::BTreeMap;
use std::sync::Arc;

use super::Join;
use crate::activity::{Batch, MarkerEdge, NvtxMarker, OwnedRecord, Record, RecordBuilder};
use crate::{Result, ThreadId};

fn marker(edge: MarkerEdge, id: u32, thread: u32, time: u64) -> OwnedRecord {
    let (thread, name) = (ThreadId(thread), Some(Arc::from(id.to_string())));
    let (domain, data) = (None, None);
    NvtxMarker {
        edge,
        id,
        time,
        thread,
        domain,
        name,
        data,
    }
    .record()
}

fn call(name: &str, id: u32, thread: u32, time: u64) -> Result<OwnedRecord> {
    let call = RecordBuilder::call(name).times(time..time + 1);
    call.correlation_id(id).thread_id(thread).build()
}

fn kernel(id: u32) -> Result<OwnedRecord> {
    RecordBuilder::kernel("k").correlation_id(id).build()
}

/// Returns each piece of work's correlation id, call and ranges, in the order of handing over.
fn join(
    batches: impl IntoIterator<Item = Vec<OwnedRecord>>,
) -> Vec<(u32, Option<&'static str>, String)> {
    let mut joined = Vec::new();
    let mut join = Join::new(|work| {
        let (id, call) = (work.record().correlation_id(), work.call());
        joined.push((
            id.unwrap().get(),
            call.and_then(|call| call.name()),
            work.range_path(),
        ));
    });
    for batch in batches {
        join.add(Batch::from_iter(batch).records());
    }
    join.finish();
    joined
}

#[test]
fn work_gets_the_ranges_of_its_call_in_any_order_of_arrival() -> Result<()> {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut ranges, mut markers) = (BTreeMap::new(), Vec::new());
        for id in 1..40 {
            let (thread, start) = (random.u32(1..4), random.u64(1..1000));
            let end = start + random.u64(..300);
            markers.push(marker(MarkerEdge::START, id, thread, start));
            markers.push(marker(MarkerEdge::END, id, random.u32(1..4), end));
            ranges.insert((start, id), (thread, end));
        }
        let (mut expected, mut others) = (Vec::new(), Vec::new());
        for id in 1..60 {
            let (thread, time) = (random.u32(1..5), random.u64(1..1300));
            let open = (ranges.iter()).filter(|&(&(start, _), &(owner, end))| {
                owner == thread && (start..end).contains(&time)
            });
            let names: Vec<_> = open.map(|((_, id), _)| id.to_string()).collect();
            let path = if names.is_empty() {
                "(no range)".into()
            } else {
                names.join("/")
            };
            others.push(call("cuGraphLaunch", id, thread, time)?);
            for _ in 0..random.u32(1..3) {
                others.push(kernel(id)?);
                expected.push((id, Some("cuGraphLaunch"), path.clone()));
            }
        }
        random.shuffle(&mut markers);
        random.shuffle(&mut others);
        let batches = markers.chunks(7).chain(others.chunks(random.usize(1..20)));
        let mut joined = join(batches.map(<[_]>::to_vec));
        joined.sort();
        assert_eq!(joined, expected, "seed {seed}");
    }
    Ok(())
}

#[test]
fn the_runtimes_call_is_preferred_and_a_missing_call_is_unknown() -> Result<()> {
    let calls = [
        call("cudaLaunchKernel", 1, 1, 5)?,
        call("cuLaunchKernel", 1, 1, 6)?,
    ];
    let joined = join([[&[kernel(2)?, kernel(1)?], &calls[..]].concat()]);
    let expected = [
        (1, Some("cudaLaunchKernel"), "(no range)".into()),
        (2, None, "(unknown)".into()),
    ];
    assert_eq!(joined, expected);
    Ok(())
}

#[test]
fn forgotten_ranges_are_unknown_and_a_range_that_is_still_open_is_kept() -> Result<()> {
    let pair = |id: u32| {
        let time = 10 * u64::from(id);
        [
            marker(MarkerEdge::START, id, 1, time),
            marker(MarkerEdge::END, id, 1, time + 5),
        ]
    };
    let outer = vec![marker(MarkerEdge::START, 1, 1, 1)];
    let late =
        [(1, 21), (2, 1_399_991)].map(|(id, time)| call("cuLaunchKernel", id, 1, time).unwrap());
    let joined = join([
        outer,
        (2..140_000).flat_map(pair).collect(),
        [late, [kernel(1)?, kernel(2)?]].concat(),
    ]);
    let paths: Vec<_> = joined.iter().map(|(_, _, path)| path.as_str()).collect();
    assert_eq!(paths, ["(unknown)", "1/139999"]);
    Ok(())
}

#[test]
fn work_without_calls_is_not_held_for_ever() -> Result<()> {
    let batch = Batch::from_iter(vec![kernel(1)?; 1000]);
    let count = std::cell::Cell::new(0);
    let mut join = Join::new(|work| {
        assert!(matches!(work.record(), Record::Kernel(_)));
        count.set(count.get() + 1);
    });
    (0..70).for_each(|_| join.add(batch.records()));
    assert_eq!(count.get(), 70_000 - 65_536);
    drop(join);
    assert_eq!(count.get(), 70_000);
    Ok(())
}
