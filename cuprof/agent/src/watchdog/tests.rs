use cuprof_format::{EventKind, MILLISECOND, Role};

use super::*;

fn work(id: u32, stream: u32) -> Work {
    let activity = GpuActivity::new(0, stream, None, Task::Memset { bytes: 1 });
    Work::new(&event(id, None), activity, None)
}

fn event(id: u32, duration: Option<u64>) -> Event {
    Event::new(id.into(), duration, id, EventKind::RangeEnd)
}

fn snapshot(all: impl IntoIterator<Item = Work>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    all.into_iter().for_each(|work| snapshot.add(work));
    snapshot
}

fn unreadable() -> Snapshot {
    Snapshot {
        has_gaps: true,
        ..Snapshot::default()
    }
}

fn ids(list: &[LaunchedWork]) -> Vec<u32> {
    list.iter().map(|work| work.correlation_id).collect()
}

/// Shows the watchdog `held` twice a second, and returns the hangs that it sends.
fn watch(watchdog: &mut Watchdog, seconds: u64, held: impl Fn(u32) -> Snapshot) -> Vec<Hang> {
    for round in 0..=2 * seconds {
        let now = round * 500 * MILLISECOND;
        watchdog.on_probe(now);
        watchdog.find_hangs(&held(round as u32), now, &mut |id| id.checked_add(100));
    }
    let hangs = watchdog.take_metadata().into_iter().map(|sent| match sent {
        Metadata::Hang(hang) => hang,
        other => panic!("{other:?}"),
    });
    hangs.collect()
}

fn fail(watchdog: &mut Watchdog, id: u32, code: u32) {
    watchdog.on_failed_call(&event(id, Some(0)), Call::new(id, Role::Wait, 1), code);
}

fn sent_fault(watchdog: &mut Watchdog, untimed: impl IntoIterator<Item = Work>) -> GpuFault {
    for work in untimed {
        watchdog.on_work(&event(0, None), work);
    }
    watchdog.send_fault(true, &mut |_| None);
    match watchdog.take_metadata().pop() {
        Some(Metadata::GpuFault(fault)) => fault,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_hang_is_sent_ever_more_rarely_until_its_work_finishes() {
    let mut watchdog = Watchdog::new(true);
    for id in [3, 1, 2, 7, 6, 5, 4] {
        watchdog.on_work(&event(id, Some(1)), work(id, 7));
    }
    let held = |_| snapshot([work(12, 5), work(11, 7), work(10, 7)]);
    let hangs = watch(&mut watchdog, 50, held);
    let seconds: Vec<_> = hangs.iter().map(|hang| hang.duration() / SECOND).collect();
    assert_eq!(seconds, [1, 10, 20, 40]);
    let progress = &hangs[1].progress;
    assert_eq!(ids(&progress.suspects), [10, 12]);
    assert_eq!(ids(&progress.finished), [3, 4, 5, 6, 7]);
    assert_eq!(
        (progress.queued, progress.suspects[0].stack),
        (1, Some(110))
    );

    watchdog.on_work(&event(10, Some(50 * SECOND)), work(10, 7));
    assert_eq!(watchdog.take_metadata(), [Metadata::HangEnd { device: 0 }]);
}

#[test]
fn a_long_queue_that_moves_is_no_hang_even_if_another_stream_waits_for_it() {
    let held = |round| snapshot((round..100).map(|id| work(id, 7)).chain([work(100, 8)]));
    assert_eq!(watch(&mut Watchdog::new(true), 30, held), []);
}

#[test]
fn only_a_graphs_node_is_given_up_once_later_work_has_finished() {
    for (node, hangs) in [(Some(1), 0), (None, 2)] {
        let mut watchdog = Watchdog::new(true);
        watchdog.on_work(&event(11, Some(1)), work(11, 7));
        let overtaken = Work {
            node,
            ..work(10, 7)
        };
        assert_eq!(
            watch(&mut watchdog, 10, |_| snapshot([overtaken])).len(),
            hangs
        );
    }
}

#[test]
fn the_oldest_work_is_found_where_ids_wrap_around() {
    let held = |_| snapshot([work(1, 6), work(0, 7), work(u32::MAX, 7)]);
    let hangs = watch(&mut Watchdog::new(true), 1, held);
    assert_eq!(ids(&hangs[0].progress.suspects), [u32::MAX, 1]);
}

#[test]
fn a_fault_has_its_first_call_and_each_streams_first_work() {
    let mut watchdog = Watchdog::new(true);
    watchdog.on_work(&event(10, None), work(10, 7));
    for (id, code) in [(20, 600), (22, 700), (21, 700), (23, 700)] {
        fail(&mut watchdog, id, code);
    }
    let fault = sent_fault(&mut watchdog, [work(11, 7), work(12, 8)]);
    assert_eq!((fault.function, fault.code), (21, 700));
    assert_eq!(ids(&fault.progress.suspects), [10, 12]);
    assert_eq!(
        (fault.progress.is_narrowed, fault.progress.queued),
        (true, 1)
    );

    fail(&mut watchdog, 24, 700);
    assert!(!watchdog.has_unsent_fault());
}

#[test]
fn without_times_a_fault_has_the_last_launches() {
    let mut watchdog = Watchdog::new(false);
    fail(&mut watchdog, 200, 710);
    let untimed = (1..=100).rev().map(|id| work(id, 7));
    let progress = sent_fault(&mut watchdog, untimed).progress;
    assert_eq!(ids(&progress.suspects), (85..=100).collect::<Vec<_>>());
    assert_eq!((progress.is_narrowed, progress.queued), (false, 84));
}

#[test]
fn with_unreadable_records_a_hang_has_the_last_finished_work() {
    let mut watchdog = Watchdog::new(true);
    for id in [1, 2] {
        watchdog.on_work(&event(id, Some(1)), work(id, 7));
    }
    let progress = watch(&mut watchdog, 10, |_| unreadable())
        .remove(1)
        .progress;
    assert_eq!(
        (progress.is_narrowed, ids(&progress.suspects)),
        (false, vec![1, 2])
    );
}

#[test]
fn records_that_go_to_another_profiler_are_no_hang() {
    let mut watchdog = Watchdog::new(true);
    watchdog.on_work(&event(1, Some(1)), work(1, 7));
    watchdog.on_probe(0);
    for second in 0..30 {
        watchdog.find_hangs(&unreadable(), second * SECOND, &mut |_| None);
    }
    // The suspicion is withdrawn before it is old enough to be reported.
    let sent = watchdog.take_metadata();
    let [Metadata::Hang(hang), Metadata::HangEnd { .. }] = &sent[..] else {
        panic!("{sent:?}");
    };
    assert!(hang.duration() < Hang::TIMEOUT);
}
