//! What `--sample` read, by GPU and by metric.

use std::collections::BTreeMap;

use crate::model::Samples;
use crate::sums::Mean;
use cuprof_format::{Event, EventKind, Process};

/// Returns the rows as those of recording 0.
pub fn sum_up(sampler: &Process, events: impl Iterator<Item = Event>) -> Vec<Samples> {
    let mut rows = BTreeMap::<_, (Mean, Option<f64>)>::new();
    for event in events {
        let EventKind::Sample(counts) = &event.kind else {
            continue;
        };
        for (index, (_, value)) in sampler.readings(counts).enumerate() {
            let (mean, peak) = rows.entry((counts.device, index)).or_default();
            mean.add(value);
            *peak = peak.iter().copied().chain(value).reduce(f64::max);
        }
    }
    rows.into_iter()
        .map(move |((device, index), (mean, peak))| {
            let metric = &sampler.metrics[&device][index];
            Samples {
                recording: 0,
                device,
                name: metric.name.clone(),
                unit: metric.unit.clone(),
                count: mean.count,
                mean: mean.get(),
                peak,
            }
        })
        .collect()
}
