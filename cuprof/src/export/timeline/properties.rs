//! What a viewer shows when a span is chosen.

use super::trace_writer::Property::{self, Integer, Real, Size, Text};
use cuprof_analysis::join::{Activity, Range};
use cuprof_analysis::occupancy;
use cuprof_format::{Event, Process, Task};

type Properties<'a> = Vec<(&'a str, Property<'a>)>;

pub fn of_activity<'a>(
    event: &Event,
    activity: Activity<'a>,
    process: &'a Process,
) -> Properties<'a> {
    let mut properties = match activity.gpu.task {
        Task::Kernel(kernel) => {
            let mut properties = vec![
                ("grid", Size(kernel.grid)),
                ("block", Size(kernel.block)),
                ("registers", Integer(kernel.registers.into())),
                ("shared_bytes", Integer(kernel.shared_bytes.into())),
            ];
            let occupancy = occupancy::percent(&kernel, process, activity.gpu.device);
            properties.extend(occupancy.map(|percent| ("occupancy_percent", Real(percent))));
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
        _ => Vec::new(),
    };
    properties.extend(activity.gpu.graph.map(|it| ("graph", Integer(it.into()))));
    properties.extend(if_untimed(event));

    let readings = activity
        .counts
        .into_iter()
        .flat_map(|it| process.readings(it));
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
    let is_cut = !range.name.ends_with(&*range.label.text);
    Vec::from_iter(is_cut.then_some(("text", Text(&range.label.text))))
}
