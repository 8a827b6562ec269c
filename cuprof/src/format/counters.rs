//! Values of hardware counters, and the note that names them.

use cupti_safe::metrics::{Plan, Readings};
use serde::{Deserialize, Serialize};

/// What the [`Counts`] of one GPU are, in their order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub device: u8,
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: Option<String>,
}

// ANCHOR: counts
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub device: u8,
    /// NaN for one that is not available.
    pub values: Vec<f64>,
}
// ANCHOR_END: counts

impl Metrics {
    pub fn of(device: u8, plan: &Plan) -> Self {
        let metrics = plan.quantities().iter().map(|quantity| Metric {
            name: quantity.name().into(),
            unit: quantity.unit().map(Into::into),
        });
        let metrics = metrics.collect();
        Self { device, metrics }
    }
}

impl Counts {
    pub fn of(device: u8, readings: &Readings) -> Self {
        let values = readings.iter().map(|it| it.value().unwrap_or(f64::NAN));
        let values = values.collect();
        Self { device, values }
    }
}
