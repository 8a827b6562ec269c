//! What `--sample` read, by GPU and by metric.

use std::collections::BTreeMap;

use super::model::Samples;
use crate::format::{Detail, Event, Process};
use crate::scan::rows::Mean;

pub fn sum_up(
    recording: usize,
    sampler: &Process,
    events: impl Iterator<Item = Event>,
) -> impl Iterator<Item = Samples> {
    let mut rows = BTreeMap::<_, (Mean, Option<f64>)>::new();
    for event in events {
        let Detail::Sample(counts) = &event.detail else {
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
                recording,
                device,
                name: metric.name.clone(),
                unit: metric.unit.clone(),
                count: mean.count,
                mean: mean.get(),
                peak,
            }
        })
}
