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

/// Pairs the kernels by name. A Triton kernel's variants are paired in the order of their times.
pub fn compare([before, after]: [&Report; 2]) -> Vec<ExplanationChange> {
    let names = KernelNames::for_both(&before.kernel_names, &after.kernel_names);
    let mut pairs = BTreeMap::<(String, usize), [Option<Explanation>; 2]>::new();
    for (side, report) in [before, after].into_iter().enumerate() {
        let mut variants = BTreeMap::<String, usize>::new();
        for row in &report.explanations {
            let name = names.name(&row.symbol);
            let number = variants.entry(name.clone()).or_default();
            *number += 1;
            pairs.entry((name, *number)).or_default()[side] = Some(row.clone());
        }
    }
    let mut pairs: Vec<_> = pairs.into_iter().collect();
    pairs.sort_by_key(|(_, pair)| Reverse(pair.iter().flatten().map(|row| row.total_ns).max()));
    let rows = pairs
        .into_iter()
        .map(|((name, _), [before, after])| ExplanationChange {
            name,
            before,
            after,
        });
    rows.collect()
}
