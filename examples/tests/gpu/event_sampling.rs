use anyhow::Result;
use cupti_safe::Library;
use cupti_safe::metrics::Catalogue;
use fixtures::{Case, NotRun, assert_contains};
use serde_json::Value;

use crate::device::gpu;
use crate::example::{Example, error_of, run, run_json};
use crate::tolerance::assert_near;

const NAME: &str = "event_sampling";
/// CUPTI 12.6 can sample these metrics too.
pub const PERCENTAGES: [&str; 2] = ["--metrics", "dram__read_throughput,compute"];
const FOR_THE_PICTURE: &[&str] = &[
    PERCENTAGES[0],
    PERCENTAGES[1],
    "--interval-us=4000",
    "--json",
];

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[
        (NAME, &[]),
        ("event_sampling-percentages", &PERCENTAGES),
        ("event_sampling-json", FOR_THE_PICTURE),
    ],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["event_sampling":
        the_phases_appear_in_order,
        dram_bytes_add_up,
        the_drawing_and_the_csv_show_the_samples,
    ]
}

/// Returns the values of `metric` in the samples that lie wholly in a phase.
fn values_in(report: &Value, phase: usize, metric: &str) -> Vec<f64> {
    let (phase, samples) = (
        &report["phases"][phase],
        report["samples"].as_array().unwrap(),
    );
    let is_inside = |sample: &&Value| {
        sample["start_ns"].as_u64() >= phase["start_ns"].as_u64()
            && sample["end_ns"].as_u64() <= phase["end_ns"].as_u64()
    };
    let inside = samples.iter().filter(is_inside);
    inside
        .map(|sample| sample["values"][metric].as_f64().unwrap())
        .collect()
}

fn the_phases_appear_in_order() -> Result<()> {
    let report = run_json(NAME, &PERCENTAGES)?;
    assert_eq!(report["lost_ns"], 0);
    let means = |metric: &str| {
        [0, 1, 2].map(|phase| {
            let values = values_in(
                &report,
                phase,
                &format!("{metric}.avg.pct_of_peak_sustained_elapsed"),
            );
            assert!(values.len() > 50, "{values:?}");
            values.iter().sum::<f64>() / values.len() as f64
        })
    };
    // The kernel writes as much as it reads, so reading can reach only half the peak.
    let [memory, idle, compute] = means("dram__read_throughput");
    assert!(
        memory > 20.0 && idle < 1.0 && compute < memory / 4.0,
        "{memory} {idle} {compute}"
    );
    let [memory, idle, compute] = means("sm__inst_executed_realtime");
    assert!(
        compute > 40.0 && idle < 1.0 && memory < compute / 2.0,
        "{memory} {idle} {compute}"
    );
    Ok(())
}

fn dram_bytes_add_up() -> Result<()> {
    if Catalogue::for_sampling(&gpu()?.chip()?)?
        .plan(["dram_read_bytes"])
        .is_err()
    {
        let limit = format!(
            "CUPTI {} measures it over a range, but cannot sample it",
            Library::load()?.version()
        );
        assert_contains(
            &error_of(NAME, &[])?,
            &format!("\"dram_read_bytes\": {limit}"),
        );
        return Err(NotRun::because(format!(
            "dram_read_bytes: {limit}, and the example says so"
        )));
    }
    let report = run_json(NAME, &[])?;
    let sum = |list: &str, value: &dyn Fn(&Value) -> &Value| -> f64 {
        report[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| value(item).as_f64().unwrap())
            .sum()
    };
    let expected = sum("phases", &|phase| &phase["bytes"]);
    for metric in ["dram_read_bytes", "dram_write_bytes"] {
        assert_near(
            sum("samples", &|sample| &sample["values"][metric]),
            expected,
            10.0,
        );
    }
    Ok(())
}

fn the_drawing_and_the_csv_show_the_samples() -> Result<()> {
    let drawing = run(NAME, &["--metrics", "sm_efficiency"])?;
    let [_, bars, labels, ..] = drawing.lines().collect::<Vec<_>>()[..] else {
        panic!("{drawing}");
    };
    let bar_in = |phase| bars.chars().nth(labels.find(phase).unwrap() + 8).unwrap();
    assert!(
        bar_in("|memory") > '▄' && bar_in("|compute") > '▄',
        "{drawing}"
    );
    assert_eq!(bar_in("|idle"), ' ', "{drawing}");

    let csv = run(
        NAME,
        &[
            "--metrics",
            "gpu__time_duration",
            "--interval-us",
            "2000",
            "--csv",
        ],
    )?;
    let mut lines = csv.lines();
    assert_eq!(lines.next(), Some("start_ns,end_ns,gpu__time_duration.sum"));
    assert!(lines.clone().count() > 75);
    for line in lines {
        let cells: Vec<u64> = line.split(',').map(str::parse).collect::<Result<_, _>>()?;
        assert_near(cells[2] as f64, (cells[1] - cells[0]) as f64, 1.0);
    }
    Ok(())
}
