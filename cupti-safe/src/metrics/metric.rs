//! The entries of a catalogue.

use super::HardwareUnit;

open_enum! {
    /// What sort of value a metric is, which decides its sub-metrics.
    #[doc(alias = "CUpti_MetricType")]
    pub struct MetricKind {
        /// A count of events, kept by each instance of a hardware unit.
        COUNTER = CUPTI_METRIC_TYPE_COUNTER => "counter",
        /// One counter divided by another.
        RATIO = CUPTI_METRIC_TYPE_RATIO => "ratio",
        /// How close a unit's busiest part came to its peak rate.
        THROUGHPUT = CUPTI_METRIC_TYPE_THROUGHPUT => "throughput",
    }
}

impl MetricKind {
    pub(super) const ALL: [Self; 3] = [Self::COUNTER, Self::RATIO, Self::THROUGHPUT];

    /// Returns the sub-metric that people mean by a bare name.
    pub(super) fn usual_suffix(self) -> &'static str {
        match self {
            Self::RATIO => ".ratio",
            Self::THROUGHPUT => ".avg.pct_of_peak_sustained_elapsed",
            _ => ".sum",
        }
    }
}

/// A family of values that a chip can measure, such as `dram__bytes_read`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "cuptiProfilerHostGetMetricProperties")]
pub struct Metric {
    pub(super) name: String,
    pub(super) kind: MetricKind,
    pub(super) description: String,
    pub(super) hardware_unit: HardwareUnit,
    pub(super) unit: Option<String>,
}

impl Metric {
    /// Returns the name, with no sub-metric's suffix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns whether the metric is a counter, a ratio or a throughput.
    pub fn kind(&self) -> MetricKind {
        self.kind
    }

    /// Returns CUPTI's description of the metric.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Returns the part of the chip that measures the metric.
    pub fn hardware_unit(&self) -> &HardwareUnit {
        &self.hardware_unit
    }

    /// Returns what the metric's usual sub-metric counts, such as `byte`, or `None` for a plain
    /// number.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }

    pub(super) fn usual_sub_metric(&self) -> String {
        format!("{}{}", self.name, self.kind.usual_suffix())
    }

    /// Returns the sub-metric with this suffix, and works out its unit. `Fault::RateHasCountUnit`:
    /// from 13.1 on, `cuptiProfilerHostGetMetricProperties` gives the metric's own unit for every
    /// sub-metric, so that a rate would be in bytes.
    pub(super) fn with_suffix(&self, suffix: &str) -> SubMetric {
        let per = |what| Some(format!("{}/{what}", self.unit().unwrap_or("1")));
        let unit = match suffix.rsplit('.').next().unwrap_or_default() {
            last if last.starts_with("pct") => Some("percent".into()),
            "per_second" => per("second"),
            "per_cycle_active" | "per_cycle_elapsed" | "peak_sustained" => per("cycle"),
            _ => self.unit.clone(),
        };
        SubMetric {
            name: format!("{}{suffix}", self.name),
            metric_name_len: self.name.len(),
            unit,
        }
    }
}

/// One value that can be measured, such as `dram__bytes_read.sum.per_second`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubMetric {
    name: String,
    metric_name_len: usize,
    unit: Option<String>,
}

impl SubMetric {
    /// Returns the whole name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what follows the metric's name, such as `.sum.per_second`.
    pub fn suffix(&self) -> &str {
        &self.name[self.metric_name_len..]
    }

    /// Returns what the sub-metric counts, such as `byte/second`, or `None` for a plain number.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }
}
