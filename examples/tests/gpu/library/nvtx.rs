//! NVTX from Rust, into the real CUPTI, with no variable set.

use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::callback::{Callbacks, NvtxAction};
use cupti_safe::{ThreadId, nvtx};
use fixtures::Case;

use super::Launcher;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["nvtx":
        #[shared] ranges_become_records,
        #[shared] ranges_become_callbacks,
        #[shared] naming_a_thread_before_cuda_starts_is_harmless,
    ]
}

fn annotate() -> nvtx::Domain {
    let domain = nvtx::Domain::new("library");
    let outer = nvtx::range("outer \0 é");
    domain.mark("moment");
    let detached = domain.detached_range("detached");
    drop(outer);
    thread::spawn(|| drop(detached)).join().unwrap();
    nvtx::name_thread("tester");
    domain
}

fn ranges_become_records() -> Result<()> {
    let log =
        Launcher::new()?.trace(&[Kind::Marker, Kind::MarkerData, Kind::ObjectName], || {
            annotate();
            Ok(())
        })?;
    let mut markers = all!(Marker in log);
    markers.sort_by_key(Marker::timestamp);
    let text =
        |name: Option<cupti_safe::Name>| name.map(|name| name.to_string()).unwrap_or_default();
    let seen = markers.iter().map(|marker| {
        format!(
            "{} {}/{}",
            marker.edge(),
            text(marker.domain()),
            text(marker.name())
        )
    });
    let expected = [
        "start /outer \u{fffd} é",
        "mark library/moment",
        "start library/detached",
        "end /",
        "end library/",
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert_eq!(
        [markers[3].id(), markers[4].id()],
        [markers[0].id(), markers[2].id()]
    );

    let this_thread = Some(Object::Thread(ThreadId::current()));
    assert_eq!(markers[0].object(), this_thread);
    let_all!([name] = ObjectName in log);
    assert_eq!(
        (name.object(), text(Some(name.name()))),
        (this_thread, "tester".into())
    );

    let data = all!(MarkerData in log);
    let data = data
        .iter()
        .find(|data| data.id() == markers[1].id())
        .unwrap_or_else(|| panic!("{data:?}"));
    assert_eq!((data.color(), data.category()), (None, 0));
    Ok(())
}

fn ranges_become_callbacks() -> Result<()> {
    let (_launcher, (sender, seen)) = (Launcher::new()?, mpsc::channel());
    let callbacks = Callbacks::builder().on_nvtx(move |event| {
        let message = event.message().unwrap_or("").to_owned();
        sender
            .send((event.action(), message, event.domain_id(), event.range_id()))
            .unwrap();
    });
    let callbacks = callbacks.start()?;
    let domain = annotate().id();
    callbacks.finish()?;

    let seen: Vec<_> = seen.into_iter().collect();
    let range = seen.get(3).and_then(|start| start.3);
    let expected = [
        (NvtxAction::CreateDomain, "library", domain, None),
        (NvtxAction::Push, "outer \u{fffd} é", None, None),
        (NvtxAction::Mark, "moment", domain, None),
        (NvtxAction::Start, "detached", domain, range),
        (NvtxAction::Pop, "", None, None),
        (NvtxAction::End, "", domain, range),
        (NvtxAction::NameThread, "tester", None, None),
    ];
    assert_eq!(
        seen,
        expected.map(|(action, text, domain, range)| (action, text.to_owned(), domain, range))
    );
    assert!(domain.is_some() && range.is_some());
    Ok(())
}

fn naming_a_thread_before_cuda_starts_is_harmless() -> Result<()> {
    nvtx::name_thread("early");
    let early = nvtx::range("early");
    let launcher = Launcher::new()?;
    let log = launcher.trace(&[Kind::Marker, Kind::Kernel], || {
        let _late = nvtx::range("late");
        launcher.launch_one()
    })?;
    drop(early);
    assert_eq!(
        (all!(Marker in log).len(), all!(Kernel in log).len()),
        (2, 1)
    );
    Ok(())
}
