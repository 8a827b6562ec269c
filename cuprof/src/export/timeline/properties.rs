//! What a viewer shows when a span is chosen.

use super::canvas::Property::{self, Integer, Real, Size, Text};
use crate::export::item::{Job, Range};
use crate::format::{Event, Process, Task};

type Properties<'a> = Vec<(&'a str, Property<'a>)>;

pub fn of_work<'a>(event: &Event, job: Job<'a>, process: &'a Process) -> Properties<'a> {
    let mut properties = match job.work.task {
        Task::Kernel(kernel) => {
            let mut properties = vec![
                ("grid", Size(kernel.grid)),
                ("block", Size(kernel.block)),
                ("registers", Integer(kernel.registers.into())),
                ("shared_bytes", Integer(kernel.shared_bytes.into())),
            ];
            let occupancy = job.occupancy(&kernel, process);
            properties.extend(occupancy.map(|it| ("occupancy_percent", Real(it.percent))));
            properties
        }
        Task::Copy {
            bytes, is_pageable, ..
        } => {
            let pageable = is_pageable.then_some(("memory", Text("pageable")));
            [("bytes", Integer(bytes))]
                .into_iter()
                .chain(pageable)
                .collect()
        }
        Task::Memset { bytes } => vec![("bytes", Integer(bytes))],
        Task::Graph => Vec::new(),
    };
    properties.extend(job.work.graph.map(|it| ("graph", Integer(it.into()))));
    properties.extend(if_untimed(event));

    let readings = job.counts.into_iter().flat_map(|it| process.readings(it));
    properties.extend(
        readings.map(|(metric, value)| (&*metric.name, value.map_or(Text("not available"), Real))),
    );
    properties
}

/// Such an event is drawn as an instant, near where it must have been.
pub fn if_untimed(event: &Event) -> Properties<'static> {
    Vec::from_iter(
        event
            .duration
            .is_none()
            .then_some(("time", Text("unknown"))),
    )
}

/// Its name lacks the numbers that PyTorch adds.
pub fn of_range(range: &Range) -> Properties<'_> {
    let is_cut = !range.name.ends_with(&range.label.text);
    Vec::from_iter(is_cut.then_some(("text", Text(&range.label.text))))
}
