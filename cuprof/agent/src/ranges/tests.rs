use std::collections::HashMap;
use std::sync::{Barrier, Mutex, MutexGuard};
use std::thread;

use cuprof_format::{Event, EventKind, Label, Metadata};
use cupti_safe::injection::nvtx::register;

use super::calls::*;
use super::text::Text;
use super::*;
use crate::clock::Clock;
use crate::lock::lock;

/// Gives the test the registry to itself, with a clock that always says 0.
fn fresh_registry() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = lock(&TURN);
    let stopped: Clock = serde_json::from_value(serde_json::json!({ "zero": u64::MAX })).unwrap();
    set_up(stopped);
    registry::with(|registry| *registry = registry::Registry::new(stopped));
    turn
}

fn text(text: &str) -> Text<'_> {
    Text::narrow(text.as_bytes())
}

fn on_another_thread(work: impl FnOnce() + Send + 'static) {
    thread::spawn(work).join().unwrap();
}

/// Spells a start as `+name`, an end as `-name`, a mark as `!name` and a thread's name as `=name`.
fn spell(events: &[Event]) -> String {
    let mut names = HashMap::new();
    let mut words = Vec::new();
    for event in events {
        words.push(match &event.kind {
            EventKind::RangeStart(label) => {
                assert_eq!(names.insert(event.correlation_id, &label.text), None);
                format!("+{}", label.text)
            }
            EventKind::RangeEnd => format!("-{}", names[&event.correlation_id]),
            EventKind::Mark(label) => format!("!{}", label.text),
            EventKind::ThreadName(label) => format!("={}", label.text),
            other => panic!("{other:?}"),
        });
    }
    words.join(" ")
}

#[test]
fn events_with_equal_times_keep_their_order() {
    let _turn = fresh_registry();
    push(0, text("a"));
    let id = start(0, text("b"));
    mark(0, text("c"));
    on_another_thread(move || {
        end(id);
        mark(0, text("d"));
    });
    end(start(0, text("e")));
    pop(0);
    assert_eq!(spell(&take().events), "+a +b !c -b !d +e -e -a");
}

#[test]
fn each_window_has_the_ranges_that_were_open_before_it() {
    let _turn = fresh_registry();
    let library = register("library".into());
    push(0, text("a"));
    skip_to_next_window();
    push(library, Text::registered(register("b".into())));
    push(0, text("c"));
    start(0, text("d"));
    push(0, text("missed"));
    pop(0);
    name_thread(1, text("main"));
    resume();
    assert_eq!(pop(0), 1);
    assert_eq!(spell(&pause().events), "=main +a +b +c +d -c");
    assert_eq!([pop(library), pop(library)], [0, -1]);
    resume();
    let unsent = take();
    assert_eq!((&*spell(&unsent.events), unsent.dropped), ("+a +d", 0));
}

#[test]
fn a_thread_that_ends_has_its_events_sent_and_its_log_freed() {
    struct PopAtExit;
    impl Drop for PopAtExit {
        fn drop(&mut self) {
            mark(0, text("late"));
            pop(0);
        }
    }
    thread_local!(static POP_AT_EXIT: PopAtExit = const { PopAtExit });

    let _turn = fresh_registry();
    on_another_thread(|| {
        POP_AT_EXIT.with(|_| {});
        push(0, text("a"));
    });
    assert_eq!(spell(&take().events), "+a !late -a");
    take();
    assert_eq!(registry::with(|registry| registry.logs.len()), 0);
}

#[test]
fn the_limit_on_queued_events_is_for_all_threads_together() {
    let _turn = fresh_registry();
    for _ in 0..2 {
        on_another_thread(|| (0..100_003).for_each(|_| mark(0, Text::EMPTY)));
    }
    push(0, text("long"));
    push(0, text("short"));
    pop(0);
    let unsent = take();
    assert_eq!((unsent.events.len(), unsent.dropped), (200_001, 7));
    mark(0, text("room"));
    assert_eq!(spell(&take().events), "!room");
}

#[test]
fn the_oldest_range_of_any_thread_ends_when_too_many_are_open() {
    let _turn = fresh_registry();
    static STEP: Barrier = Barrier::new(2);
    let other = thread::spawn(|| {
        push(0, text("pushed"));
        STEP.wait();
        STEP.wait();
    });
    STEP.wait();
    // This call also adds the other thread's range to the process's count.
    assert_eq!(dropped(), 0);
    start(0, text("started"));
    for depth in 0..65_537 {
        assert_eq!(push(0, text("leaked")), depth);
    }
    let unsent = take();
    STEP.wait();
    other.join().unwrap();
    let spelled = spell(&unsent.events);
    let mut ends: Vec<_> = (spelled.split(' ').filter(|word| word.starts_with('-'))).collect();
    ends.sort_unstable();
    assert_eq!(ends, ["-leaked", "-pushed", "-started"]);
    assert_eq!(unsent.dropped, 3);
    assert!((-1..65_537).rev().all(|depth| pop(0) == depth));
}

#[test]
fn a_thread_is_announced_at_its_first_range_that_is_not_an_operator() {
    let _turn = fresh_registry();
    for operator in ["a, seq = 1", "a, op_id = 2", "a, b, stashed seq = 3"] {
        assert!(text(operator).is_operator());
        assert!(Label::new(0, "", operator).operator_name().is_some());
        push(0, text(operator));
    }
    assert_eq!(take().metadata, []);
    push(0, text("own, seq"));
    push(0, text("own"));
    assert!(matches!(take().metadata[..], [Metadata::RangeThread(_)]));
}

#[test]
fn an_autograd_threads_name_comes_before_its_first_range() {
    let _turn = fresh_registry();
    let autograd = thread::Builder::new().name("pt_autograd_0".into());
    let pushing = autograd.spawn(|| push(0, text("a")));
    pushing.unwrap().join().unwrap();
    let unsent = take();
    assert_eq!(spell(&unsent.events), "=pt_autograd_0 +a -a");
    assert_eq!(unsent.metadata, []);
}

#[test]
fn a_thread_with_a_reused_id_starts_with_no_ranges() {
    let _turn = fresh_registry();
    on_another_thread(|| {
        let old_log = registry::with(|registry| Some(registry.log_of(current_thread::id())));
        lock(&old_log.unwrap()).push(0, text("old"));
        assert_eq!(push(0, text("new")), 0);
    });
    assert_eq!(spell(&take().events), "+old -old +new -new");
}
