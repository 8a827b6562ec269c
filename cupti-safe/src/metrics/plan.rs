//! Metrics that can be measured together, and the schedule that does it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::host::{Host, Names, Target};
use super::{Image, Quantity, Refusal};
use crate::Result;

/// What a profiler measures, and in how many passes. A profiler's builder makes
/// one, as does [`Catalogue::plan`](super::Catalogue::plan) with no GPU.
#[derive(Clone)]
pub struct Plan(Arc<Contents>);

#[derive(Serialize, Deserialize)]
struct Contents {
    quantities: Vec<Quantity>,
    skipped: Vec<Refusal>,
    passes: usize,
    /// A plan from a capture has no schedule, and no profiler is ever given such a plan.
    #[serde(skip)]
    schedule: Option<Schedule>,
}

impl Plan {
    pub(super) fn new(
        quantities: Vec<Quantity>,
        skipped: Vec<Refusal>,
        schedule: Schedule,
    ) -> Self {
        Self(Arc::new(Contents {
            quantities,
            skipped,
            passes: schedule.passes,
            schedule: Some(schedule),
        }))
    }

    /// Returns what is measured, in the order in which it was asked for.
    pub fn quantities(&self) -> &[Quantity] {
        &self.0.quantities
    }

    /// Returns what was asked for and is not measured, each with its reason.
    pub fn skipped(&self) -> &[Refusal] {
        &self.0.skipped
    }

    /// Returns how many times the work has to run. A chip has far fewer counting circuits than
    /// things to count.
    #[doc(alias = "cuptiProfilerHostGetNumOfPasses")]
    pub fn pass_count(&self) -> usize {
        self.0.passes
    }

    /// Returns CUPTI's schedule of which counter is read in which pass. Its format is private.
    /// The schedule is empty if the plan comes from a [capture](crate::capture).
    #[doc(alias = "cuptiProfilerHostGetConfigImage")]
    #[doc(alias = "cuptiProfilerHostGetConfigImageSize")]
    pub fn config_image(&self) -> &[u8] {
        (self.0.schedule.as_ref()).map_or(&[], |schedule| schedule.image.bytes())
    }

    fn schedule(&self) -> &Schedule {
        (self.0.schedule.as_ref()).expect("a profiler makes its own plan")
    }

    /// Returns the first quantity that CUPTI counts by changing a kernel's code.
    pub(crate) fn counted_in_code(&self) -> Option<&Quantity> {
        let is_sass = |(_, name): &(f64, String)| name.contains("sass");
        (self.quantities().iter()).find(|quantity| quantity.terms.iter().any(is_sass))
    }

    pub(crate) fn names(&self) -> &Names {
        &self.schedule().names
    }

    /// Returns the value of each quantity.
    ///
    /// # Safety
    ///
    /// CUPTI has decoded a range or a sample with this `index` into `counts`, which
    /// was made for this plan.
    pub(super) unsafe fn evaluate(&self, counts: &Image, index: usize) -> Result<Box<[f64]>> {
        let schedule = self.schedule();
        // SAFETY: the caller keeps the contract above.
        let values = unsafe { schedule.host.evaluate(&schedule.names, counts, index) }?;
        let term = |(factor, name): &(f64, String)| {
            let at = schedule.sub_metrics.binary_search(name);
            factor * values[at.expect("every term was scheduled")]
        };
        let value = |quantity: &Quantity| quantity.terms.iter().map(term).sum();
        Ok(self.quantities().iter().map(value).collect())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.quantities().iter().map(Quantity::name).collect();
        (f.debug_struct("Plan"))
            .field("quantities", &names)
            .field("skipped", &self.skipped())
            .field("passes", &self.pass_count())
            .finish()
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Contents::deserialize(deserializer).map(Arc::new).map(Self)
    }
}

/// CUPTI's side of a plan.
pub(super) struct Schedule {
    pub passes: usize,
    image: Image,
    /// The sub-metrics are sorted, and are the same as `names`.
    sub_metrics: Vec<String>,
    names: Names,
    host: Host,
    /// The target is dropped after the host, which may refer to it.
    _target: Target,
}

impl Schedule {
    pub fn new<'a>(
        target: &Target,
        quantities: impl IntoIterator<Item = &'a Quantity>,
    ) -> Result<Self> {
        let terms = quantities.into_iter().flat_map(|quantity| &quantity.terms);
        let mut sub_metrics: Vec<_> = terms.map(|(_, name)| name.clone()).collect();
        sub_metrics.sort();
        sub_metrics.dedup();

        let (_target, names) = (target.clone(), Names::new(&sub_metrics));
        let mut host = Host::new(&_target)?;
        let (image, passes) = host.schedule(&names)?;
        Ok(Self {
            passes,
            image,
            sub_metrics,
            names,
            host,
            _target,
        })
    }
}
