//! Converts CUPTI's metrics to a recording's.

use cuprof_format::{Counts, Metric, Metrics};
use cupti_safe::metrics::{Plan, Readings};

pub fn metrics_of(device: u8, plan: &Plan) -> Metrics {
    let metrics = plan
        .quantities()
        .iter()
        .map(|quantity| Metric::new(quantity.name().into(), quantity.unit().map(Into::into)));
    let metrics = metrics.collect();
    Metrics { device, metrics }
}

pub fn counts_of(device: u8, readings: &Readings) -> Counts {
    let values = readings
        .iter()
        .map(|reading| reading.value().unwrap_or(f64::NAN));
    let values = values.collect();
    Counts { device, values }
}
