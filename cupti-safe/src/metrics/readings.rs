//! The values of one range or one sample.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Image, Plan, Quantity};
use crate::{Error, Result};

/// A value for each quantity of a [`Plan`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "SavedReadings", try_from = "SavedReadings")]
#[doc(alias = "cuptiProfilerHostEvaluateToGpuValues")]
pub struct Readings {
    plan: Plan,
    values: Box<[f64]>,
}

impl Readings {
    /// Works out the values of one range or sample from its raw counts.
    ///
    /// # Safety
    ///
    /// CUPTI has decoded a range or a sample with this `index` into `counts`, which was made for
    /// `plan`.
    pub(crate) unsafe fn evaluate(plan: &Plan, counts: &Image, index: usize) -> Result<Self> {
        Ok(Self {
            // SAFETY: the caller keeps the contract above.
            values: unsafe { plan.evaluate(counts, index) }?,
            plan: plan.clone(),
        })
    }

    /// Takes the values that a capture has for a plan.
    pub(crate) fn from_saved(plan: &Plan, values: SavedValues) -> Result<Self, String> {
        let (found, expected) = (values.len(), plan.quantities().len());
        if found != expected {
            return Err(format!("there are {found} values for {expected} metrics"));
        }
        let values = values.into_iter().map(|value| value.unwrap_or(f64::NAN));
        Ok(Self {
            plan: plan.clone(),
            values: values.collect(),
        })
    }

    pub(crate) fn saved_values(&self) -> SavedValues {
        self.iter().map(|reading| reading.value()).collect()
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Returns each reading, in the plan's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Reading<'_>> {
        let pairs = self.plan.quantities().iter().zip(&self.values);
        pairs.map(|(quantity, &value)| Reading { quantity, value })
    }

    /// Returns one reading, by any name that could have been used to ask for it.
    pub fn get(&self, name: &str) -> Option<Reading<'_>> {
        self.iter().find(|reading| reading.quantity.is_called(name))
    }

    /// Returns the value of one reading. Fails if the quantity was not asked for, or is not
    /// available.
    pub fn value(&self, name: &str) -> Result<f64> {
        let value = self.require(name)?.value();
        value.ok_or_else(|| Error::NotAvailable { name: name.into() })
    }

    /// Returns one reading. Fails if the quantity was not asked for.
    pub(crate) fn require(&self, name: &str) -> Result<Reading<'_>> {
        let reading = self.get(name);
        reading.ok_or_else(|| Error::NotMeasured { name: name.into() })
    }
}

impl fmt::Debug for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.iter().map(|reading| (reading.name(), reading.value()));
        f.debug_map().entries(entries).finish()
    }
}

/// The values of a range or a sample in a capture, in the plan's order. JSON has no NaN, so a value
/// that is not available is `None`.
pub(crate) type SavedValues = Vec<Option<f64>>;

#[derive(Serialize, Deserialize)]
struct SavedReadings {
    plan: Plan,
    values: SavedValues,
}

impl From<Readings> for SavedReadings {
    fn from(readings: Readings) -> Self {
        Self {
            values: readings.saved_values(),
            plan: readings.plan,
        }
    }
}

impl TryFrom<SavedReadings> for Readings {
    type Error = String;

    fn try_from(saved: SavedReadings) -> Result<Self, String> {
        Self::from_saved(&saved.plan, saved.values)
    }
}

/// One value. A reading prints as a number for a person to read, such as `16,777,216` or `26.31`,
/// or as `not available`.
#[derive(Clone, Copy, Debug)]
pub struct Reading<'a> {
    quantity: &'a Quantity,
    value: f64,
}

impl<'a> Reading<'a> {
    /// Returns what was measured.
    pub fn quantity(&self) -> &'a Quantity {
        self.quantity
    }

    /// Returns the quantity's name.
    pub fn name(&self) -> &'a str {
        self.quantity.name()
    }

    /// Returns the quantity's unit, or `None` for a plain number.
    pub fn unit(&self) -> Option<&'a str> {
        self.quantity.unit()
    }

    /// Returns the value, or `None` where CUPTI gives NaN: the GPU lacks the hardware, say, or the
    /// range missed a pass.
    pub fn value(&self) -> Option<f64> {
        Some(self.value).filter(|value| value.is_finite())
    }
}

impl fmt::Display for Reading<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.value().map_or("not available".into(), readable))
    }
}

/// Formats a number with every digit before the point, and at least four significant digits of a
/// fraction.
fn readable(value: f64) -> String {
    if value < 0.0 {
        return format!("-{}", readable(-value));
    }
    if value < 1000.0 && value.fract() != 0.0 {
        let decimals = (3.0 - value.log10().floor()) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{:.0}", value.abs());
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_grouped_and_small_ones_do_not_read_as_zero() {
        for (value, text) in [
            (0.0, "0"),
            (999.0, "999"),
            (1000.0, "1,000"),
            (524_288.0, "524,288"),
            (16_777_216.4, "16,777,216"),
            (26.3111, "26.31"),
            (0.000_012_34, "0.00001234"),
            (-1234.0, "-1,234"),
        ] {
            assert_eq!(super::readable(value), text);
        }
    }
}
