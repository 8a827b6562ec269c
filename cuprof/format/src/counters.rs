//! Values of hardware counters, and the metadata that names them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Says what the [`Counts`] of one GPU are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// CUDA's number for the GPU.
    pub device: u8,
    /// The metrics, in the order of the values.
    pub metrics: Vec<Metric>,
}

/// A quantity that is computed from hardware counters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metric {
    /// The metric's name, such as `dram__bytes_read.sum`.
    pub name: String,
    /// The unit of its values, if it has one.
    pub unit: Option<String>,
}

impl Metric {
    /// Returns a metric with these fields.
    pub fn new(name: String, unit: Option<String>) -> Self {
        Self { name, unit }
    }
}

/// One reading of a GPU's metrics. [`Process::readings`](crate::Process::readings) names the values.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    /// CUDA's number for the GPU.
    pub device: u8,
    /// A value that is not available is NaN.
    pub values: Arc<[f64]>,
}
