//! The exports that have a row for each event.

mod columns;
mod csv;
mod explanations;
mod parquet;

use std::collections::HashSet;

use anyhow::Result;

pub use self::csv::Csv;
pub use self::parquet::Parquet;
use super::sink::{Origin, Sink, kind_of};
use columns::{Row, Sheet};
use cuprof_analysis::attribution::Attributions;
use cuprof_analysis::join::{Activity, Item};
use cuprof_analysis::{occupancy, steps};
use cuprof_format::{Counts, Event, Task};

/// Makes rows of items.
#[derive(Debug)]
pub struct Rows<S> {
    sheet: S,
    /// The path of the current recording.
    file: String,
    attributions: Attributions,
    /// The launches and the names whose PC samples have been written. A graph can run a kernel often.
    written_samples: HashSet<(u32, u32)>,
}

impl<S> Rows<S> {
    pub fn new(sheet: S) -> Self {
        Self {
            sheet,
            file: String::new(),
            attributions: Attributions::default(),
            written_samples: HashSet::new(),
        }
    }
}

impl<S: Sheet> Sink for Rows<S> {
    fn start_process(&mut self, origin: &Origin) {
        self.file = origin.recording.path.to_string_lossy().into_owned();
        self.attributions = Attributions::default();
        self.written_samples.clear();
    }

    fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()> {
        let mut row = common_row(&self.file, origin, event);
        row.name = name;
        let stack = match item {
            Item::Gpu(activity) => activity.stack,
            _ => event.stack,
        };
        let attribution = self.attributions.of(origin.process, stack);
        (row.frame, row.operation) = (attribution.frame.as_ref(), attribution.operation.as_deref());
        match item {
            Item::Call { call, .. } => {
                row.kind = "call";
                (row.thread, row.id) = (Some(call.thread), Some(event.correlation_id));
            }
            Item::Gpu(activity) => {
                row.id = Some(event.correlation_id);
                describe_activity(&mut row, origin, activity);
                if let (Some(counts), Task::Kernel(kernel)) = (activity.counts, activity.gpu.task) {
                    self.sheet.write(&row)?;
                    let (id, process) = (event.correlation_id, origin.process);
                    if let Some(diagnosis) = process.diagnoses.get(&id) {
                        explanations::write_diagnosis(&mut self.sheet, diagnosis, row)?;
                    }
                    if let Some(samples) = process.pc_samples(id, process.name(kernel.name))
                        && self.written_samples.insert((id, kernel.name))
                    {
                        explanations::write_samples(&mut self.sheet, samples, row)?;
                    }
                    return write_counts(&mut self.sheet, "measurement", origin, counts, row);
                }
            }
            Item::RangeEnd {
                range, is_selected, ..
            } if is_selected => {
                row.kind = "range";
                (row.thread, row.symbol) = (Some(range.label.thread), Some(&*range.label.text));
            }
            Item::Mark(label) => {
                row.kind = "mark";
                (row.thread, row.symbol) = (Some(label.thread), Some(&*label.text));
            }
            Item::Memory {
                place,
                is_free,
                bytes,
                level,
            } => {
                row.kind = if is_free { "free" } else { "allocate" };
                (row.device, row.bytes) = (place.device(), Some(bytes));
                (row.value, row.unit) = (Some(level as f64), Some("byte"));
            }
            _ => return Ok(()),
        }
        self.sheet.write(&row)
    }

    fn add_sample(&mut self, origin: &Origin, event: &Event, counts: &Counts) -> Result<()> {
        let row = common_row(&self.file, origin, event);
        write_counts(&mut self.sheet, "sample", origin, counts, row)
    }

    fn finish(self) -> Result<()> {
        self.sheet.finish()
    }
}

/// Returns the cells that every kind of row has.
fn common_row<'a>(file: &'a str, origin: &'a Origin, event: &Event) -> Row<'a> {
    // The start of an event with no duration is only a guess.
    let start = event.duration.and(Some(event.start));
    let times = start.zip(origin.started());
    Row {
        file,
        host: origin.host(),
        pid: Some(origin.process.identity.pid).filter(|&pid| pid != 0),
        rank: origin.rank,
        gpus: Some(origin.gpus),
        step: start.and_then(|start| steps::number_at(origin.steps, start)),
        start,
        duration: event.duration,
        unix_start: times.map(|(start, started)| start.saturating_add(started)),
        ..Row::default()
    }
}

fn describe_activity<'a>(row: &mut Row<'a>, origin: &'a Origin, activity: Activity<'a>) {
    let (gpu, process) = (activity.gpu, origin.process);
    row.kind = kind_of(gpu.task);
    row.thread = activity.launch.map(|launch| launch.thread);
    row.ranges = activity.launch.map(|launch| &launch.ranges);
    (row.device, row.stream, row.graph) = (Some(gpu.device), Some(gpu.stream), gpu.graph);
    row.stream_name = process.stream_names.get(&gpu.stream).map(String::as_str);
    match gpu.task {
        Task::Kernel(kernel) => {
            (row.symbol, row.kernel) = (Some(process.name(kernel.name)), Some(kernel));
            row.occupancy = occupancy::percent(&kernel, process, gpu.device);
        }
        Task::Copy {
            bytes, is_pageable, ..
        } => (row.bytes, row.is_pageable) = (Some(bytes), Some(is_pageable)),
        Task::Memset { bytes } => row.bytes = Some(bytes),
        _ => {}
    }
}

/// Writes a row for each metric, so that every export has the same columns.
fn write_counts(
    sheet: &mut impl Sheet,
    kind: &str,
    origin: &Origin,
    counts: &Counts,
    row: Row,
) -> Result<()> {
    for (metric, value) in origin.process.readings(counts) {
        sheet.write(&Row {
            kind,
            name: &metric.name,
            device: Some(counts.device),
            value,
            unit: metric.unit.as_deref(),
            ..row
        })?;
    }
    Ok(())
}
