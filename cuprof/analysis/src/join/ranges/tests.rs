use super::*;
use cuprof_format::Call;
use std::collections::HashMap;

const MAIN: u32 = 1;

/// Follows a script such as `1+step 2! 1-`, in which thread 1 opens `step`, thread 2 launches, and
/// thread 1 closes its innermost range. `2=name` names a thread. Returns the ranges of each launch.
fn ranges_of_launches(script: &str, handovers: &[(u32, u32)]) -> (Vec<String>, Vec<String>) {
    let mut process = Process::default();
    process.identity.pid = MAIN;
    process.range_handovers.extend(handovers.iter().copied());
    let mut open = OpenRanges::new(&process);
    let (mut stacks, mut launches) = (HashMap::<u32, Vec<u32>>::new(), Vec::new());
    for (mut id, word) in (0..).zip(script.split_whitespace()) {
        let (thread, action, text) = (word[..1].parse().unwrap(), &word[1..2], &word[2..]);
        let (domain, text) = text.split_once(':').unwrap_or(("", text));
        let label = Label::new(thread, domain, text.replace('~', " "));
        let stack = stacks.entry(thread).or_default();
        let kind = match action {
            "+" => {
                stack.push(id);
                EventKind::RangeStart(label)
            }
            "-" => {
                id = stack.pop().unwrap();
                EventKind::RangeEnd
            }
            "=" => EventKind::ThreadName(label),
            _ => EventKind::Call(Call::new(0, Role::Launch, thread)),
        };
        open.follow(&process, &Event::instant(0, id, kind));
        if action == "!" {
            let ranges = open.around_latest_call(thread);
            let names: Vec<&str> = ranges.iter().rev().map(|range| &*range.name).collect();
            launches.push(names.join(" "));
        }
    }
    (launches, open.limits_met())
}

fn last_launch(script: &str) -> String {
    ranges_of_launches(script, &[]).0.pop().unwrap()
}

#[test]
fn a_range_on_a_worker_does_not_take_its_work_from_the_users() {
    for (script, expected) in [
        ("1+backward 2+NCCL:reduce 2!", "NCCL:reduce backward"),
        ("1+backward 2+unknown:call 2!", "unknown:call backward"),
        (
            "1+NCCL:init 1- 1+app:backward 2+NCCL:reduce 2!",
            "NCCL:reduce app:backward",
        ),
        ("1+backward 2+Mm,~seq~=~4 2!", "Mm backward"),
        ("1+backward 2=pt_autograd_0 2+hook 2!", "hook backward"),
    ] {
        assert_eq!(last_launch(script), expected, "{script}");
    }
}

#[test]
fn a_worker_works_for_the_thread_that_trains() {
    let (set_up, forward) = ("1! ".repeat(1000), "2! ".repeat(30));
    for (script, expected) in [
        ("1+waits 2+backward 3!".into(), "backward"),
        ("1+app:waits 2+app:backward 3!".into(), "app:backward"),
        (
            format!("{set_up} 1+waits 2+forward {forward} 2- 2+backward 3!"),
            "backward",
        ),
        (format!("1+waits 2+forward {forward} 2- 3!"), ""),
        (
            format!("{set_up} 1+waits 2+forward 2! 2- 2+backward 3!"),
            "backward",
        ),
        // Thread 4 loads data, and launches kernels of its own meanwhile.
        ("1! 1+backward 4+load 4! 3!".into(), "backward"),
        (
            format!("2+forward {forward} 2- 4+load 4! 2+backward 4! 4- 4+load 3!"),
            "backward",
        ),
        (format!("2+set-up {forward} 2- 1+epoch 3!"), "epoch"),
    ] {
        let script: String = script;
        assert_eq!(last_launch(&script), expected, "{script}");
    }
}

/// Thread 2 is in `backward` while thread 4 takes the lead, and thread 3 is the worker.
#[test]
fn a_worker_works_for_the_thread_that_waits_and_not_for_the_one_that_launches() {
    let [two, four] = ["2! ", "4! "].map(|launch| launch.repeat(50));
    let waiting = format!("2+A 2+forward {two} 2- 2+backward 2! 3!");
    for (script, expected, is_said) in [
        (
            format!("{waiting} 4+B 4+forward {four} 3!"),
            "backward A",
            false,
        ),
        (
            format!("{waiting} 4+augment {four} 4- 3!"),
            "backward A",
            false,
        ),
        (
            format!("{waiting} 4+A 4+forward {four} 4- 4+backward 4! 3!"),
            "backward A",
            false,
        ),
        (
            format!("{waiting} 4+B 4+forward {four} 4- 4+backward 4! 3!"),
            "backward",
            true,
        ),
        (
            format!("{waiting} 2- 2- 4+B 4+forward {four} 4- 4+backward 4! 3!"),
            "backward B",
            false,
        ),
        (
            format!("{waiting} 4+B 4+forward {four} 4- 3!"),
            "backward A",
            false,
        ),
        // These threads have no range for the backward pass.
        (
            format!("4+augment {four} 4- 2+step {two} 3! 4+augment {four} 4- 3!"),
            "step",
            false,
        ),
        (format!("2+A {two} 4+B {four} 3! {two} 3!"), "", true),
        (
            format!("2+step {two} 4+step {four} 3! {two} 3!"),
            "step",
            false,
        ),
        (format!("2+set-up {two} 4+step {four} 3!"), "step", false),
        // Thread 2 is joining thread 4, or has ended.
        (
            format!("2+set-up {two} 2+join 2! 4+step {four} 3!"),
            "step",
            false,
        ),
        (
            format!("4+set-up {four} 4- 2+load {two} 2- 2! 4+step {four} 3!"),
            "step",
            false,
        ),
    ] {
        let (mut launches, warnings) = ranges_of_launches(&script, &[]);
        assert_eq!(launches.pop().unwrap(), expected, "{script}");
        assert_eq!(
            warnings.concat().contains("made 1 launches"),
            is_said,
            "{script}"
        );
    }
}

/// Each script repeats, and the words of the two are taken in a random order. Thread 3 is the worker.
#[test]
fn a_thread_beside_the_trainer_gets_none_of_the_backward_pass() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let (own, prepared) = (
            random.usize(..4),
            random.choice([1, 10, 100, 1000]).unwrap(),
        );
        let (forward, backward) = ("2! ".repeat(20), "2! ".repeat(own) + &"3! ".repeat(40));
        let step = format!("2+forward {forward} 2- 2+backward {backward} 2- ").repeat(20);
        let batch = format!("4+prepare {} 4- ", "4! ".repeat(prepared));
        let (mut beside, speed) = (batch.split_whitespace().cycle(), random.usize(1..6));
        let mut words = Vec::new();
        for word in step.split_whitespace() {
            words.extend(beside.by_ref().take(random.usize(..=speed)));
            words.push(word);
        }
        let (launches, warnings) = ranges_of_launches(&words.join(" "), &[]);
        let launchers = words.iter().filter(|word| word.ends_with('!'));
        let of_worker = launchers.zip(launches).filter(|(word, _)| **word == "3!");
        let others: Vec<String> = (of_worker.map(|(_, ranges)| ranges))
            .filter(|ranges| ranges != "backward")
            .collect();
        let case = format!("{own} own, {prepared} prepared, speed {speed}: {others:?}");
        assert!(
            others.iter().all(String::is_empty) && others.len() <= 40,
            "{case}"
        );
        assert_eq!(others.is_empty(), warnings.is_empty(), "{case}");
    }
}

#[test]
fn an_annotated_thread_has_only_its_own_ranges() {
    assert_eq!(last_launch("1+waits 2+step 2- 2!"), "");
    assert_eq!(last_launch("2+load 1!"), "");
}

#[test]
fn a_range_that_changes_threads_has_the_work_of_both_and_of_no_other() {
    let script = "2+first 2+second 3! 1! 2!";
    let (launches, _) = ranges_of_launches(script, &[(0, 3), (1, MAIN)]);
    assert_eq!(launches, ["first", "second", "second first"]);
}

#[test]
fn meeting_a_limit_is_said() {
    let limits = |depth: usize, launch| ranges_of_launches(&("1+a ".repeat(depth) + launch), &[]).1;
    assert!(limits(MAX_DEPTH, "1!").is_empty() && limits(MAX_OPEN, "").is_empty());
    fixtures::assert_contains(&limits(MAX_DEPTH + 1, "1!").concat(), "innermost 128");
    fixtures::assert_contains(&limits(MAX_OPEN + 1, "").concat(), "ended early");
}
