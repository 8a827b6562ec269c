use anyhow::{Context, Result};
use fixtures::Case;
use serde_json::Value;

use crate::device::gpu;
use crate::example::{Example, run_json};
use crate::tolerance::assert_near;

const NAME: &str = "concurrent_profiling";
const TIME: &str = "gpu__time_duration.sum";

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["concurrent_profiling":
        counts_add_up_and_times_do_not,
        on_one_stream_the_times_add_up_too,
    ]
}

/// Returns a metric's values for `increment`, for `iterate` and for both.
fn values(report: &Value, metric: &str) -> Result<[f64; 3]> {
    let value = |index: usize| report["ranges"][index]["values"][metric].as_f64();
    let value = |index| value(index).with_context(|| format!("{metric} in {report:#}"));
    Ok([value(0)?, value(1)?, value(2)?])
}

fn counts_add_up_and_times_do_not() -> Result<()> {
    let report = run_json(NAME, &[])?;
    let blocks = f64::from(2 * gpu()?.multiprocessor_count());
    let launched = values(&report, "sm__ctas_launched.sum")?;
    assert_eq!(launched, [blocks, blocks, 2.0 * blocks]);
    let [increment, iterate, both] = values(&report, "smsp__inst_executed.sum")?;
    assert_eq!(both, increment + iterate);
    let [increment, _, both] = values(&report, "dram__bytes_read.sum")?;
    assert_near(increment, f64::from(4 << 27), 5.0);
    assert_near(both, increment, 5.0);
    let [increment, iterate, both] = values(&report, TIME)?;
    assert!(both < 0.85 * (increment + iterate), "{report:#}");
    Ok(())
}

fn on_one_stream_the_times_add_up_too() -> Result<()> {
    let [increment, iterate, both] = values(&run_json(NAME, &["--one-stream"])?, TIME)?;
    assert_near(both, increment + iterate, 10.0);
    Ok(())
}
