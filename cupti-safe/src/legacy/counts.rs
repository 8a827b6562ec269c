//! What was counted, and the metrics that follow from it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cupti_sys::{CUpti_EventID, CUpti_MetricValue};

use super::{Catalogue, ValueKind};
use crate::{Error, Result};

/// CUPTI gives this value for a counter that overflowed, and one less for a counter that is
/// invalid.
const OVERFLOW: u64 = u64::MAX;

/// One event's count for one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Count {
    pub(super) values: Vec<u64>,
    /// How many instances the domain has, counted or not.
    pub(super) instances: u32,
}

impl Count {
    /// Returns the count of each instance that was counted, or `None` for one that overflowed.
    pub fn by_instance(&self) -> impl Iterator<Item = Option<u64>> {
        (self.values.iter()).map(|&value| (value < OVERFLOW - 1).then_some(value))
    }

    /// Returns the sum of the instances' counts, or `None` if one of them overflowed.
    pub fn sum(&self) -> Option<u64> {
        (self.by_instance()).try_fold(0u64, |sum, value| sum.checked_add(value?))
    }

    /// Returns the sum, scaled up to all of the domain's instances. Where only some are counted,
    /// this is an estimate, which takes the others to have done as much.
    pub fn normalized(&self) -> Option<u64> {
        self.for_instances(self.instances)
    }

    fn for_instances(&self, instances: u32) -> Option<u64> {
        let scaled = u128::from(self.sum()?) * u128::from(instances);
        scaled
            .checked_div(self.values.len() as u128)?
            .try_into()
            .ok()
    }
}

pub(super) type PassCounts = BTreeMap<CUpti_EventID, Count>;

/// The counts of one kernel, from all of its passes.
#[derive(Clone)]
pub struct Counts {
    pub(super) catalogue: Arc<Catalogue>,
    pub(super) passes: Vec<PassCounts>,
}

impl Counts {
    /// Returns the count of an event that was asked for, or that a metric needed.
    pub fn event(&self, name: &str) -> Result<&Count> {
        self.count(self.catalogue.event(name)?.id, &[], name)
    }

    /// Works out a metric from the [normalized](Count::normalized) counts. One that is defined
    /// only for a single instance is worked out for the mean instance.
    ///
    /// Throughputs and utilizations need the kernel's `duration`. Counting slows it down, so
    /// take that from another run, with a [`Timer`](crate::timing::Timer).
    #[doc(alias = "cuptiMetricGetValue")]
    pub fn metric(&self, name: &str, duration: Duration) -> Result<Value> {
        let metric = self.catalogue.metric(name)?;
        let value_of = |&id| {
            let count = self.count(id, &metric.events, name)?;
            let instances = if metric.takes_totals {
                count.instances
            } else {
                1
            };
            Ok(count.for_instances(instances).unwrap_or(OVERFLOW))
        };
        let mut ids = metric.events.clone();
        let mut values = ids.iter().map(value_of).collect::<Result<Vec<_>>>()?;
        let nanoseconds = duration.as_nanos().try_into().unwrap_or(u64::MAX);
        let mut value = CUpti_MetricValue {
            metricValueUint64: 0,
        };
        // SAFETY: each array has the size given, and any bytes of the union are a `u64`.
        let bits = unsafe {
            cupti!(cuptiMetricGetValue(
                self.catalogue.device.handle(),
                metric.id,
                size_of_val(&ids[..]),
                ids.as_mut_ptr(),
                size_of_val(&values[..]),
                values.as_mut_ptr(),
                nanoseconds,
                &mut value,
            ))?;
            value.metricValueUint64
        };
        Ok(match metric.kind() {
            ValueKind::FLOAT => Value::Float(f64::from_bits(bits)),
            ValueKind::UNSIGNED => Value::Unsigned(bits),
            ValueKind::SIGNED => Value::Signed(bits as i64),
            ValueKind::PERCENT => Value::Percent(f64::from_bits(bits)),
            ValueKind::THROUGHPUT => Value::BytesPerSecond(bits),
            ValueKind::UTILIZATION => Value::Utilization(bits as u32),
            _ => return Err(Error::NotAvailable { name: name.into() }),
        })
    }

    fn count(&self, id: CUpti_EventID, beside: &[CUpti_EventID], name: &str) -> Result<&Count> {
        let not_measured = || Error::NotMeasured { name: name.into() };
        find(&self.passes, id, beside).ok_or_else(not_measured)
    }
}

/// Finds an event's count. An event can be in several passes, since a metric is accurate only if
/// some of its events come from the same pass. So this function takes the pass that has most of the
/// events in `beside`.
fn find<'a>(
    passes: &'a [PassCounts],
    id: CUpti_EventID,
    beside: &[CUpti_EventID],
) -> Option<&'a Count> {
    let neighbour_count =
        |pass: &&PassCounts| beside.iter().filter(|id| pass.contains_key(id)).count();
    let with_event = passes.iter().filter(|pass| pass.contains_key(&id));
    with_event.max_by_key(neighbour_count)?.get(&id)
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Counts").field(&self.passes).finish()
    }
}

/// A metric's value. `Display` adds its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(alias = "CUpti_MetricValue")]
#[non_exhaustive]
pub enum Value {
    /// A number, such as a ratio.
    Float(f64),
    /// A count.
    Unsigned(u64),
    /// A count that can be negative.
    Signed(i64),
    /// A percentage: 50.0 is a half.
    Percent(f64),
    /// A throughput.
    BytesPerSecond(u64),
    /// How busy something was, from 0 for idle to 10 for its peak.
    Utilization(u32),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Float(number) => format!("{number:.3}"),
            Self::Unsigned(count) => count.to_string(),
            Self::Signed(count) => count.to_string(),
            Self::Percent(percent) => format!("{percent:.1}%"),
            Self::BytesPerSecond(bytes) => format!("{bytes} B/s"),
            Self::Utilization(level) => format!("{level} of 10"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_of_two_passes_comes_from_the_one_with_events_metrics_others() {
        let pass = |ids: [u32; 2], value| {
            let (values, instances) = (vec![value], 1);
            PassCounts::from(ids.map(|id| {
                (
                    id,
                    Count {
                        values: values.clone(),
                        instances,
                    },
                )
            }))
        };
        let passes = [pass([1, 2], 10), pass([1, 3], 20)];
        let sum = |id, beside: &[u32]| find(&passes, id, beside)?.sum();
        assert_eq!(
            [sum(1, &[1, 2]), sum(1, &[1, 3]), sum(4, &[])],
            [Some(10), Some(20), None]
        );
    }
}
