//! The metric catalogue of every release's real library.

use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use cupti_safe::Error;
use cupti_safe::metrics::{self, Catalogue, MetricKind};
use fixtures::{assert_contains, cases};

fn main() -> ExitCode {
    let each = || {
        cases![
            every_listed_chip_has_a_catalogue,
            each_kind_of_metric_is_described,
            passes_are_counted_afresh_each_time,
            wrong_names_are_refused_with_the_nearest,
        ]
    };
    let once = cases![
        names_are_read_as_people_type_them,
        threads_can_share_a_catalogue
    ];
    fixtures::run_under_releases(each, once)
}

fn every_listed_chip_has_a_catalogue() -> Result<()> {
    let chips = metrics::chips()?;
    for known in ["TU104", "GA100", "AD102", "GH100"] {
        assert!(chips.iter().any(|chip| chip == known), "{known}");
    }
    for chip in chips {
        let catalogue = Catalogue::for_chip(&chip)?;
        assert!(catalogue.metrics().len() > 1000, "{chip}");
        assert_eq!(
            catalogue.plan(["sm__cycles_elapsed"])?.pass_count(),
            1,
            "{chip}"
        );
    }
    Ok(())
}

fn each_kind_of_metric_is_described() -> Result<()> {
    let catalogue = Catalogue::for_chip("GH100")?;
    for (name, kind, hardware_unit, unit, sub_metrics) in [
        (
            "dram__bytes_read",
            MetricKind::COUNTER,
            "dram",
            Some("byte"),
            44,
        ),
        ("lts__t_sector_hit_rate", MetricKind::RATIO, "lts", None, 3),
        (
            "sm__throughput",
            MetricKind::THROUGHPUT,
            "sm",
            Some("percent"),
            8,
        ),
    ] {
        let metric = catalogue.metric(name)?;
        assert_eq!((metric.kind(), metric.unit()), (kind, unit));
        assert_eq!(metric.hardware_unit().name(), hardware_unit);
        assert_eq!(catalogue.sub_metrics(metric)?.len(), sub_metrics);
    }
    for (name, unit) in [
        ("dram__bytes_read.max", "byte"),
        ("dram__bytes_read.sum.per_second", "byte/second"),
        ("dram__bytes_read.avg.peak_sustained", "byte/cycle"),
        ("dram__bytes_read.avg.peak_sustained_active", "byte"),
        (
            "dram__bytes_read.sum.pct_of_peak_sustained_active",
            "percent",
        ),
        ("lts__t_sector_hit_rate.pct", "percent"),
    ] {
        assert_eq!(catalogue.sub_metric(name)?.unit(), Some(unit), "{name}");
    }
    let metric = catalogue.metric("dram__bytes_read.sum")?;
    assert_contains(metric.description(), "read from DRAM");
    Ok(())
}

fn passes_are_counted_afresh_each_time() -> Result<()> {
    let catalogue = Catalogue::for_chip("GH100")?;
    assert!(catalogue.plan(["sm__throughput"])?.pass_count() > 4);
    assert_eq!(
        catalogue
            .plan(["dram__bytes_read", "dram__bytes_write"])?
            .pass_count(),
        1
    );
    Ok(())
}

fn wrong_names_are_refused_with_the_nearest() -> Result<()> {
    // CUPTI 12 lists GV11B, and then refuses it.
    for chip in ["H100", "GV11B", "", "GH\0"] {
        let error = Catalogue::for_chip(chip).unwrap_err();
        assert!(matches!(error, Error::UnknownChip { .. }), "{error}");
        assert_contains(&error.to_string(), "GH100, ");
    }

    let catalogue = Catalogue::for_chip("GH100")?;
    for (typed, meant) in [
        ("dram__bytes_raed", "dram__bytes_read"),
        ("dram_bytes_read.sum", "dram__bytes_read"),
        ("dram__bytes_read.summ", "dram__bytes_read.sum"),
        ("dram__bytes_read\0", "dram__bytes_read"),
    ] {
        match catalogue.sub_metric(typed) {
            Err(Error::UnknownMetric { nearest, .. }) => assert_eq!(nearest[0], meant),
            other => panic!("{typed}: {other:?}"),
        }
    }
    Ok(())
}

fn names_are_read_as_people_type_them() -> Result<()> {
    let catalogue = Catalogue::for_chip(" gh100 ")?;
    assert_eq!(catalogue.chip(), "GH100");
    let dotted = "CTC.TriageCompute.ctc__rx_bytes";
    for (typed, meant) in [
        (" DRAM__Bytes_Read.AVG\n", "dram__bytes_read.avg"),
        ("lts__t_sector_hit_rate", "lts__t_sector_hit_rate.ratio"),
        (dotted, &format!("{dotted}.sum")),
        (&format!("{dotted}.max"), &format!("{dotted}.max")),
    ] {
        assert_eq!(catalogue.sub_metric(typed)?.name(), meant);
    }

    let found = catalogue.search("WRITTEN dram__bytes");
    assert_eq!(
        found.iter().map(|m| m.name()).collect::<Vec<_>>(),
        ["dram__bytes_write"]
    );
    Ok(())
}

fn threads_can_share_a_catalogue() -> Result<()> {
    let catalogue = Catalogue::for_chip("GH100")?;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(catalogue.plan(["sm__throughput"]).unwrap().pass_count(), 8));
        }
    });
    Ok(())
}
