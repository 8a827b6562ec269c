//! The Event and Metric APIs. `fake_events.cpp` says what its events count.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::legacy::{Counters, Counts, Value};
use cupti_safe::sys::*;
use cupti_safe::{Error, Functions, Library};
use fixtures::{Case, Release, assert_contains, cases, error_of, stdout_of, workspace};
use serde_json::json;

use crate::examples::{example, json_of};
use crate::fake::{fake, on_fake};
use crate::work::launch;

const VOLTA: &[(&str, &str)] = &[("FAKE_VOLTA", "1")];
const CUPTI_12: Release = Release::new(12, 6);
const MICROSECOND: Duration = Duration::from_micros(1);

pub fn cases() -> Vec<Case> {
    let mut cases = on_fake(CUPTI_12, VOLTA, || {
        cases!["legacy":
            counts_are_summed_and_normalized,
            passes_come_round_again,
            metrics_have_values_of_each_kind,
            what_does_not_fit_is_named_and_the_rest_is_counted,
            an_overflow_is_unknown_and_not_a_number,
            wrong_names_are_refused,
            groups_go_before_their_context,
            a_failure_at_any_step_leaves_no_group_behind,
        ]
    });
    cases.extend(cases!["legacy":
        the_query_lists_domains_events_and_metrics,
        a_newer_gpu_or_cupti_is_named_with_the_replacement,
        the_tool_before_its_port_prints_what_the_book_shows,
    ]);
    cases
}

fn count(context: &Arc<CudaContext>, counters: &mut Counters, blocks: u32) -> Result<Counts> {
    for pass in 1..=counters.pass_count() {
        counters.start()?;
        launch(context, blocks)?;
        if let Some(counts) = counters.stop()? {
            assert_eq!(pass, counters.pass_count());
            return Ok(counts);
        }
    }
    panic!("the last pass gave no counts");
}

fn counts_are_summed_and_normalized() -> Result<()> {
    let context = CudaContext::new(0)?;
    let builder = Counters::builder(&context).events(["SM_cta_launched, l2_read_sectors"]);
    let counts = count(&context, &mut builder.open()?, 82)?;

    // Four of eight instances count, and the two odd blocks fall to those.
    let blocks = counts.event("sm_cta_launched")?;
    assert!(blocks.by_instance().eq([11, 11, 10, 10].map(Some)));
    assert_eq!((blocks.sum(), blocks.normalized()), (Some(42), Some(84)));
    let sectors = counts.event("l2_read_sectors")?;
    assert_eq!(
        [sectors.sum(), sectors.normalized()],
        [Some(82 * 32 * 4); 2]
    );
    assert!(matches!(
        counts.event("inst_executed"),
        Err(Error::NotMeasured { .. })
    ));
    Ok(())
}

fn passes_come_round_again() -> Result<()> {
    let (context, names) = (
        CudaContext::new(0)?,
        ["sm_cta_launched", "warps_launched", "inst_executed"],
    );
    let mut counters = Counters::builder(&context)
        .events(names)
        .events(names)
        .open()?;
    assert_eq!((counters.pass_count(), fake()?.event_groups()), (2, 2));
    assert!(counters.stop()?.is_none());
    counters.start()?; // Starting again begins the same pass again.
    for blocks in [8, 16] {
        let counts = count(&context, &mut counters, blocks)?;
        let values = names.map(|name| counts.event(name).unwrap().normalized());
        assert_eq!(
            values,
            [1, 32, 320].map(|each| Some(each * u64::from(blocks)))
        );
    }
    Ok(())
}

fn metrics_have_values_of_each_kind() -> Result<()> {
    let expected = [
        ("ipc", Value::Float(3.2), "3.200"),
        ("warps", Value::Unsigned(2560), "2560"),
        ("minus_blocks", Value::Signed(-80), "-80"),
        ("blocks_of_warps", Value::Percent(3.125), "3.1%"),
        (
            "l2_read_throughput",
            Value::BytesPerSecond(327_680_000_000),
            "327680000000 B/s",
        ),
        ("l2_utilization", Value::Utilization(4), "4 of 10"),
        ("blocks_of_an_sm", Value::Unsigned(10), "10"),
    ];
    let context = CudaContext::new(0)?;
    let builder = Counters::builder(&context).metrics(expected.map(|(name, ..)| name));
    let mut counters = builder.events(["warps_launched"]).open()?;
    assert_eq!(counters.pass_count(), 2);
    let counts = count(&context, &mut counters, 80)?;
    for (name, value, text) in expected {
        let found = counts.metric(name, MICROSECOND)?;
        assert_eq!((found, found.to_string()), (value, text.into()));
    }
    assert!(matches!(
        counts.metric("too_many", MICROSECOND),
        Err(Error::NotMeasured { .. })
    ));
    Ok(())
}

fn what_does_not_fit_is_named_and_the_rest_is_counted() -> Result<()> {
    let context = CudaContext::new(0)?;
    let builder = Counters::builder(&context).max_passes(1);
    let names = "sm_cta_launched l2_uncountable warps_launched inst_executed l2_read_sectors";
    let mut counters = builder.clone().events([names]).open()?;
    assert_eq!(counters.skipped(), ["l2_uncountable", "inst_executed"]);
    let counts = count(&context, &mut counters, 8)?;
    assert_eq!(counts.event("l2_read_sectors")?.sum(), Some(1024));

    let both = builder
        .clone()
        .metrics(["ipc", "warps"])
        .events(["l2_read_sectors"]);
    let mut counters = both.open()?;
    assert_eq!(counters.skipped(), ["warps"]);
    let counts = count(&context, &mut counters, 8)?;
    assert_eq!(counts.metric("ipc", MICROSECOND)?, Value::Float(3.2));
    assert_eq!(counts.event("l2_read_sectors")?.sum(), Some(1024));
    // SAFETY: it is refused.
    assert_contains(
        &unsafe { Library::load()?.detach() }
            .unwrap_err()
            .to_string(),
        "by event groups",
    );

    let error = builder.events(["l2_uncountable"]).open().unwrap_err();
    assert_contains(
        &error.to_string(),
        "none of [\"l2_uncountable\"] can be counted",
    );
    Ok(())
}

fn an_overflow_is_unknown_and_not_a_number() -> Result<()> {
    let context = CudaContext::new(0)?;
    let mut counters = Counters::builder(&context).metrics(["too_many"]).open()?;
    let counts = count(&context, &mut counters, 8)?;
    let count = counts.event("l2_too_many")?;
    assert!(count.by_instance().eq([Some(0), None]));
    assert_eq!((count.sum(), count.normalized()), (None, None));
    let error = counts.metric("too_many", MICROSECOND).unwrap_err();
    assert_contains(&error.to_string(), "A counter overflowed");
    Ok(())
}

fn wrong_names_are_refused() -> Result<()> {
    let builder = Counters::builder(&CudaContext::new(0)?);
    let error = builder
        .clone()
        .events(["sm_cta_launched, warp_launched"])
        .open()
        .unwrap_err();
    assert_contains(&error.to_string(), "The nearest are warps_launched");
    assert!(matches!(
        builder.events([" , "]).open(),
        Err(Error::NothingToObserve)
    ));
    assert_eq!(fake()?.event_groups(), 0);
    Ok(())
}

/// The fake aborts if a group is touched after its context has gone.
fn groups_go_before_their_context() -> Result<()> {
    let (sender, opened) = std::sync::mpsc::channel();
    let open = move |call: &Call| {
        let Some(Arguments::Launch(launch)) = call.arguments() else {
            panic!("{call:?}");
        };
        let builder = Counters::builder(launch.context().unwrap());
        sender
            .send(builder.events(["warps_launched"]).open())
            .unwrap();
    };
    let callbacks = Callbacks::builder().on_call(Functions::launches(), open, |_, ()| {});
    let callbacks = callbacks.start()?;
    let [first, second] = [CudaContext::new(0)?, CudaContext::new_non_primary(0, 0)?];
    launch(&first, 1).and(launch(&second, 1))?;
    callbacks.finish()?;

    let (mut of_first, mut of_second) = (opened.recv()??, opened.recv()??);
    of_second.start()?;
    drop(second);
    assert_eq!(fake()?.event_groups(), 1);
    assert!(matches!(of_second.stop(), Err(Error::NoContext)));
    assert!(matches!(of_second.start(), Err(Error::NoContext)));
    let counts = count(&first, &mut of_first, 8)?;
    assert_eq!(counts.event("warps_launched")?.normalized(), Some(256));
    Ok(())
}

fn a_failure_at_any_step_leaves_no_group_behind() -> Result<()> {
    let (context, fake) = (CudaContext::new(0)?, fake()?);
    let builder =
        Counters::builder(&context).events(["sm_cta_launched, warps_launched, inst_executed"]);
    for function in [
        c"cuptiEventGroupSetsCreate",
        c"cuptiEventGroupSetAttribute",
        c"cuptiEventGroupSetEnable",
        c"cuptiEventGroupGetAttribute",
        c"cuptiEventGroupReadEvent",
        c"cuptiEventGroupSetDisable",
    ] {
        fake.fail(function, CUPTI_ERROR_HARDWARE.0, 1);
        let attempt = || count(&context, &mut builder.clone().open()?, 8);
        assert_contains(&attempt().unwrap_err().to_string(), function.to_str()?);
        assert_eq!(fake.event_groups(), 0, "{function:?}");
        attempt()?;
    }
    Ok(())
}

fn the_query_lists_domains_events_and_metrics() -> Result<()> {
    let query = || example("cupti_query", CUPTI_12, VOLTA);
    let text = stdout_of(query()?.arg("--legacy"))?;
    let kinds = text.lines().filter_map(|line| line.split(' ').next());
    let expected = [
        ("domain", 1),
        ("event", 4),
        ("domain", 1),
        ("event", 3),
        ("metric", 8),
    ];
    assert!(
        kinds.eq(expected.iter().flat_map(|&(kind, count)| vec![kind; count])),
        "{text}"
    );
    assert_contains(&text, "A made-up metric (throughput)\n");
    assert_eq!(
        json_of(query()?.arg("--legacy"))?["legacy"][0],
        json!({"kind": "domain", "name": "domain_sm", "description": "4 of its 8 instances are counted"})
    );
    Ok(())
}

fn a_newer_gpu_or_cupti_is_named_with_the_replacement() -> Result<()> {
    for (release, variables, obstacle) in [
        (
            CUPTI_12,
            &[("FAKE_TURING", "1")][..],
            "Fake GPU (compute capability 7.5)",
        ),
        (Release::DEFAULT, VOLTA, "CUPTI 13.0"),
    ] {
        let error = error_of(example("cupti_query", release, variables)?.arg("--legacy"))?;
        assert_contains(&error, &format!("do not work with {obstacle}\n"));
        assert_contains(&error, "use the Range Profiler");
    }
    Ok(())
}

fn the_tool_before_its_port_prints_what_the_book_shows() -> Result<()> {
    let shown = fs::read_to_string(workspace().join("book/src/output/fake/port_before.txt"))?;
    let (_, shown) = shown.split_once("--example port_before\n").unwrap();
    assert_eq!(
        stdout_of(&mut example("port_before", CUPTI_12, VOLTA)?)?,
        shown
    );
    Ok(())
}
