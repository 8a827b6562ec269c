//! What a viewer shows for each kind of span.

use cuprof_analysis::join::{Activity, Range};
use cuprof_analysis::occupancy;
use cuprof_format::{Event, HotLine, Process, Task};

use super::trace_writer::Label;
use super::trace_writer::Property::{Integer, Real, Size, Text};
use crate::export::sink::kind_of;

pub fn plain<'a>(category: &'static str, name: &'a str) -> Label<'a> {
    Label {
        category,
        name,
        properties: Vec::new(),
    }
}

pub fn of_call<'a>(event: &Event, name: &'a str) -> Label<'a> {
    let mut label = plain("call", name);
    note_if_untimed(&mut label, event);
    label
}

pub fn of_activity<'a>(
    event: &Event,
    activity: Activity<'a>,
    name: &'a str,
    process: &'a Process,
) -> Label<'a> {
    let (gpu, mut label) = (activity.gpu, plain(kind_of(activity.gpu.task), name));
    let properties = &mut label.properties;
    match gpu.task {
        Task::Kernel(kernel) => {
            properties.extend([
                ("grid", Size(kernel.grid)),
                ("block", Size(kernel.block)),
                ("registers", Integer(kernel.registers.into())),
                ("shared_bytes", Integer(kernel.shared_bytes.into())),
            ]);
            let occupancy = occupancy::percent(&kernel, process, gpu.device);
            properties.extend(occupancy.map(|percent| ("occupancy_percent", Real(percent))));
        }
        Task::Copy {
            bytes, is_pageable, ..
        } => {
            properties.push(("bytes", Integer(bytes)));
            properties.extend(is_pageable.then_some(("memory", Text("pageable"))));
        }
        Task::Memset { bytes } => properties.push(("bytes", Integer(bytes))),
        _ => {}
    }
    properties.extend(gpu.graph.map(|graph| ("graph", Integer(graph.into()))));
    note_if_untimed(&mut label, event);

    if let (Some(_), Task::Kernel(kernel)) = (activity.counts, gpu.task) {
        add_explanation(&mut label, process, event.correlation_id, kernel.name);
    }
    let counts = activity.counts.into_iter();
    for (metric, value) in counts.flat_map(|counts| process.readings(counts)) {
        let value = value.map_or(Text("not available"), Real);
        label.properties.push((&metric.name, value));
    }
    label
}

/// Adds what `--explain` found at the launch `id` of the kernel with this name.
fn add_explanation<'a>(label: &mut Label<'a>, process: &'a Process, id: u32, name: u32) {
    let properties = &mut label.properties;
    if let Some(diagnosis) = process.diagnoses.get(&id) {
        properties.push(("verdict", Text(&diagnosis.verdict)));
        for cause in &diagnosis.causes {
            properties.push((&cause.title, Text(&cause.evidence)));
        }
        let at_limit = diagnosis.roofline_ns;
        properties.extend(at_limit.map(|time| ("roofline_ns", Integer(time))));
    }
    let samples = process.pc_samples(id, process.name(name));
    if let Some(HotLine { frame, stalls }) = samples.and_then(|samples| samples.lines.first()) {
        properties.extend(
            frame
                .file
                .as_deref()
                .map(|file| ("hottest_file", Text(file))),
        );
        properties.extend(
            frame
                .line
                .map(|line| ("hottest_line", Integer(line.into()))),
        );
        properties.extend(
            stalls
                .first()
                .map(|stall| ("hottest_stall", Text(&stall.meaning))),
        );
    }
}

/// A range's name lacks the numbers that PyTorch adds, so its whole text is a property.
pub fn of_range(range: &Range) -> Label<'_> {
    let mut label = plain("range", &range.name);
    if !range.name.ends_with(&*range.label.text) {
        label.properties.push(("text", Text(&range.label.text)));
    }
    label
}

/// An event with no times is drawn as an instant, near where it must have been.
fn note_if_untimed(label: &mut Label, event: &Event) {
    if event.duration.is_none() {
        label.properties.push(("time", Text("unknown")));
    }
}
