//! The diagnoses of two recordings of `--explain`, side by side.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::KernelNames;
use crate::model::{Explanation, Report};

#[derive(Debug, Serialize)]
pub struct ExplanationChange {
    pub name: String,
    /// A side is `None` if its recording does not explain a kernel of this name.
    pub before: Option<Explanation>,
    pub after: Option<Explanation>,
}

/// Pairs the kernels by name. Of a Triton kernel's variants, each side has its heaviest.
pub fn compare([before, after]: [&Report; 2]) -> Vec<ExplanationChange> {
    let names = KernelNames::for_both(&before.kernel_names, &after.kernel_names);
    let mut pairs = BTreeMap::<String, [Option<Explanation>; 2]>::new();
    for (side, report) in [before, after].into_iter().enumerate() {
        for row in &report.explanations {
            let pair = pairs.entry(names.name(&row.symbol)).or_default();
            pair[side].get_or_insert_with(|| row.clone());
        }
    }
    let mut pairs: Vec<_> = pairs.into_iter().collect();
    pairs.sort_by_key(|(_, pair)| Reverse(pair.iter().flatten().map(|row| row.total_ns).max()));
    let rows = pairs
        .into_iter()
        .map(|(name, [before, after])| ExplanationChange {
            name,
            before,
            after,
        });
    rows.collect()
}
