//! One thing to measure, from the name that a person gave it.

use serde::{Deserialize, Serialize};

use super::{Catalogue, shorthand};
use crate::{Error, Result};

/// One value that a [`Plan`](super::Plan) measures: a sub-metric, or a metric of
/// nvprof's, which is worked out from one or more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    name: String,
    /// The metric's bare name, if that name stands for this quantity.
    bare_name: Option<String>,
    unit: Option<String>,
    pub(super) terms: Vec<(f64, String)>,
}

impl Quantity {
    /// Returns a sub-metric's whole name, such as `dram__bytes_read.sum`, or nvprof's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the quantity counts, such as `byte/second`, or `None` for a plain number.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }

    /// Returns how the quantity is worked out from sub-metrics, such as `a.sum + 2 * b.sum`.
    pub fn formula(&self) -> String {
        let terms = self.terms.iter().map(|(factor, name)| match factor {
            1.0 => name.clone(),
            _ => format!("{factor} * {name}"),
        });
        terms.collect::<Vec<_>>().join(" + ")
    }

    /// Returns whether the quantity's values for two ranges or samples add up to its value for
    /// both, as a counter's `.sum` and `.avg` do. Rates, ratios and percentages do not.
    pub fn is_additive(&self) -> bool {
        self.terms
            .iter()
            .all(|(_, name)| match name.rsplit_once('.') {
                Some(("gpu__time_start" | "gpu__time_end", _)) => false,
                other => matches!(other, Some((_, "sum" | "avg"))),
            })
    }

    pub(super) fn is_called(&self, typed: &str) -> bool {
        let mut names = self.bare_name.iter().chain([&self.name]);
        names.any(|name| name.eq_ignore_ascii_case(typed.trim()))
    }

    /// Finds the quantity that was typed. Returns `None` if the catalogue cannot serve the name.
    pub(super) fn find(catalogue: &Catalogue, typed: &str) -> Result<Option<Self>> {
        let known = |name| match catalogue.resolve(name) {
            Err(Error::UnknownMetric { .. }) => Ok(None),
            other => other.map(Some),
        };
        'translations: for translation in shorthand::translations(typed) {
            let mut terms = Vec::new();
            for (factor, name) in translation.terms {
                let Some((_, sub_metric)) = known(name)? else {
                    continue 'translations;
                };
                terms.push((factor, sub_metric.name().to_owned()));
            }
            return Ok(Some(Self {
                name: translation.name.to_owned(),
                bare_name: None,
                unit: translation.unit.map(str::to_owned),
                terms,
            }));
        }
        Ok(known(typed)?.map(|(metric, sub_metric)| Self {
            name: sub_metric.name().to_owned(),
            bare_name: (metric.usual_sub_metric() == sub_metric.name())
                .then(|| metric.name().to_owned()),
            unit: sub_metric.unit().map(str::to_owned),
            terms: vec![(1.0, sub_metric.name().to_owned())],
        }))
    }
}
