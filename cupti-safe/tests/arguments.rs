//! The arguments of every function that callbacks decode, as the oldest and the
//! newest release lay them out, and the sets of functions that they fall in.

use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::Result;
use cupti_safe::Functions;
use cupti_safe::callback::{Arguments, Call, Callbacks};
use fixtures::{Case, Fake, Release};

fn main() -> ExitCode {
    let case = |release: Release| {
        Case::new(format!("arguments_of_{release}"), decode).prepare(move |command| {
            Fake::select_over_real(release, include_str!("arguments.cpp"), command)
        })
    };
    let oldest = Release::new(12, 6);
    fixtures::run_cases(vec![
        case(oldest),
        case(Release::newest()),
        case(oldest).under_valgrind(),
    ])
}

fn describe(call: &Call) -> String {
    let (what, stream) = match call.arguments() {
        Some(Arguments::Launch(l)) => {
            let shared = l.dynamic_shared_bytes();
            (
                format!("{}<<<{}, {}, {shared}>>>", l.name(), l.grid(), l.block()),
                l.stream_id(),
            )
        }
        Some(Arguments::Memcpy(t)) => {
            let (from, to) = (t.source_address(), t.destination_address());
            (
                format!("{} from {from} to {to}, {}", t.bytes(), t.direction()),
                t.stream_id(),
            )
        }
        Some(Arguments::Allocate(a)) => {
            let address = a.address().unwrap();
            (
                format!("{} {} at {address}", a.bytes(), a.memory_kind()),
                a.stream_id(),
            )
        }
        Some(Arguments::Free(f)) => (format!("at {}", f.address()), f.stream_id()),
        _ => ("-".into(), None),
    };
    let stream = stream.map(|id| format!(" on {id}")).unwrap_or_default();
    format!("{} {what}{stream}", call.name())
}

fn decode() -> Result<()> {
    let (sender, seen) = mpsc::channel();
    let mut builder = Callbacks::builder();
    for (set, functions) in [
        ("launch", Functions::launches()),
        ("copy", Functions::copies()),
        ("memset", Functions::memsets()),
        ("allocation", Functions::allocations()),
        ("wait", Functions::waits()),
    ] {
        let sender = sender.clone();
        let on_exit =
            move |call: &Call, ()| sender.send(format!("{set}: {}", describe(call))).unwrap();
        builder = builder.on_call(functions, |_| (), on_exit);
    }
    let callbacks = builder.start()?;
    Fake::controls()?.call("playEveryFunction");
    callbacks.finish()?;

    let expected: Vec<_> = include_str!("arguments.txt").lines().collect();
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), expected);
    Ok(())
}
