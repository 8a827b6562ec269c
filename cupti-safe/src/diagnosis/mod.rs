//! Why a kernel is slow, in words, from its counters.
//!
//! Measure the set of metrics called [`METRICS`], with any [range profiler](crate::range_profiler),
//! and give one kernel's readings to [`Diagnosis::of`]:
//!
//! ```no_run
//! use cupti_safe::diagnosis::{self, Diagnosis};
//! use cupti_safe::range_profiler::RangeProfiler;
//!
//! # fn launch_one_kernel() {}
//! # fn explain(context: &cupti_safe::Context) -> cupti_safe::Result<()> {
//! let profiler = RangeProfiler::builder(context)
//!     .metrics([diagnosis::METRICS])
//!     .start()?;
//! launch_one_kernel();
//! let diagnosis = Diagnosis::of(profiler.finish()?.ranges()[0].readings())?;
//! println!("{}", diagnosis.verdict);
//! for cause in &diagnosis.causes {
//!     println!("{}: {} {}", cause.kind, cause.evidence, cause.advice);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The book's page "The rules of a diagnosis" has each rule's condition. Counters cannot say on which
//! line a cause is. For that, see [`Samples::by_line`](crate::pc_sampling::Samples::by_line).

mod counters;
mod roofline;
mod rules;
#[cfg(test)]
mod tests;
mod units;

use counters::Counters;
pub use roofline::{Rate, Roofline};
pub use rules::{Cause, CauseKind};
pub use units::Utilization;

use crate::Result;
use crate::metrics::{Catalogue, Readings};

/// The name of the set of metrics that a diagnosis needs. Its members depend on the chip.
pub const METRICS: &str = "diagnosis";

/// From this share of its peak on, a unit limits the kernel. Nsight Compute draws the same line.
const SATURATED_PERCENT: f64 = 60.0;

/// What limits one run of a kernel, and what the kernel wastes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// How long the kernel ran.
    pub duration_ns: f64,
    /// How busy each unit of the GPU was. The busiest comes first.
    pub units: Vec<Utilization>,
    /// The warps that were resident on a busy SM, as a share of those that it can hold.
    pub achieved_occupancy_percent: Option<f64>,
    /// The kernel's bytes and operations, beside what the GPU can do.
    pub roofline: Roofline,
    /// The causes of slowness. The one that probably costs the most comes first.
    pub causes: Vec<Cause>,
    /// Whether a unit is saturated, and there is no cause.
    pub is_fine: bool,
    /// A sentence or two on what limits the kernel.
    pub verdict: String,
}

impl Diagnosis {
    /// Diagnoses the kernel whose readings these are. Fails if they lack any of [`METRICS`].
    pub fn of(readings: &Readings) -> Result<Self> {
        for name in counters::ALL {
            readings.require(name)?;
        }
        readings.value(counters::DURATION)?;
        Ok(Self::from_counters(Counters::new(&|name| {
            readings.get(name)?.value()
        })))
    }

    fn from_counters(counters: Counters) -> Self {
        let (units, roofline) = (units::of(counters), Roofline::of(counters));
        let saturated = units.first().filter(|unit| unit.is_saturated());
        let causes = rules::apply(counters, &roofline, saturated.is_some());
        let is_fine = saturated.is_some() && causes.is_empty();
        Self {
            duration_ns: counters.get(counters::DURATION).unwrap_or(f64::NAN),
            achieved_occupancy_percent: counters.get(counters::OCCUPANCY),
            verdict: verdict(units.first(), causes.is_empty()),
            units,
            roofline,
            causes,
            is_fine,
        }
    }
}

fn verdict(busiest: Option<&Utilization>, wastes_nothing: bool) -> String {
    let Some(unit) = busiest else {
        return "The GPU gave no figure for any of its units.".into();
    };
    let load = format!("{}, at {:.0}% of peak", unit.description, unit.percent);
    match (unit.is_saturated(), wastes_nothing) {
        (true, true) => format!(
            "Fine: it is near the limit of {load}. To go faster, {}.",
            unit.relief
        ),
        (true, false) => format!("It is limited by {load}."),
        (false, false) => format!("No unit is saturated. The busiest is {load}."),
        (false, true) => format!(
            "No unit is saturated, and no known cause applies. The busiest is {load}. \
             The stall reasons show what its warps wait for."
        ),
    }
}

/// Returns the members of [`METRICS`] on a chip. The kernel's duration is the first.
pub(crate) fn metrics_for(catalogue: &Catalogue) -> Vec<String> {
    let has = |name: &str| {
        let base = name.split('.').next();
        (catalogue.metrics().iter()).any(|metric| Some(metric.name()) == base)
    };
    let common = counters::ALL.iter().map(|&name| name.to_owned());
    common.chain(roofline::tensor_metrics(has)).collect()
}
