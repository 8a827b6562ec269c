//! The exports that have a row for each event.

mod columns;
mod csv;
mod parquet;

use anyhow::Result;

pub use self::csv::Csv;
pub use self::parquet::Parquet;
use super::item::{Item, Job, Origin, Sink};
use crate::format::{Counts, Event, Task};
use crate::scan::ranges;
use columns::Row;

/// A format of rows.
pub trait Sheet {
    fn write(&mut self, row: &Row) -> Result<()>;
    fn finish(self) -> Result<()>;
}

/// Makes rows of items.
#[derive(Debug)]
pub struct Rows<S>(pub S);

impl<S: Sheet> Sink for Rows<S> {
    fn add(&mut self, origin: Origin, event: &Event, item: Item) -> Result<()> {
        let (identity, file) = (
            &origin.process.identity,
            origin.recording.path.to_string_lossy(),
        );
        // The start of an event with no duration is only a guess.
        let start = event.duration.and(Some(event.start));
        let mut row = Row {
            file: &file,
            host: origin.host(),
            pid: Some(identity.pid).filter(|&pid| pid != 0),
            rank: origin.rank,
            gpus: Some(origin.gpus),
            start,
            duration: event.duration,
            unix_start: start
                .zip(origin.started())
                .map(|(a, b)| a.saturating_add(b)),
            ..Row::default()
        };
        match item {
            Item::Call(call) => {
                (row.kind, row.name) = ("call", origin.process.name(call.name));
                (row.thread, row.id) = (Some(call.thread), Some(event.id));
            }
            Item::Work(job) => return self.add_work(origin, event, job, row),
            Item::Range(range) => {
                (row.kind, row.name) = ("range", &range.name);
                (row.thread, row.symbol) = (Some(range.label.thread), Some(&*range.label.text));
            }
            Item::Mark(label) => {
                let name = &ranges::name_of(label);
                (row.kind, row.thread, row.symbol) =
                    ("mark", Some(label.thread), Some(&*label.text));
                return self.0.write(&Row { name, ..row });
            }
            Item::Memory {
                place,
                is_free,
                bytes,
                level,
            } => {
                row.kind = if is_free { "free" } else { "allocate" };
                (row.name, row.device, row.bytes) = (place.name(), place.device(), Some(bytes));
                (row.value, row.unit) = (Some(level as f64), Some("byte"));
            }
            Item::Sample(counts) => return self.add_counts("sample", origin, counts, row),
            Item::RangeStart(_) | Item::RangeLeftOut(_) | Item::Level(..) => return Ok(()),
        }
        self.0.write(&row)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.0.finish()
    }
}

impl<S: Sheet> Rows<S> {
    fn add_work(&mut self, origin: Origin, event: &Event, job: Job, row: Row) -> Result<()> {
        let stream_name = origin.process.stream_names.get(&job.work.stream);
        let mut row = Row {
            kind: job.kind(),
            name: job.name,
            id: Some(event.id),
            thread: job.launch.map(|it| it.thread),
            device: Some(job.work.device),
            stream: Some(job.work.stream),
            stream_name: stream_name.map(String::as_str),
            graph: job.work.graph,
            ranges: job.launch.map(|it| &*it.ranges),
            ..row
        };
        match job.work.task {
            Task::Kernel(kernel) => {
                (row.symbol, row.kernel) = (Some(origin.process.name(kernel.name)), Some(kernel));
                row.occupancy = job.occupancy(&kernel, origin.process).map(|it| it.percent);
            }
            Task::Copy {
                bytes, is_pageable, ..
            } => (row.bytes, row.is_pageable) = (Some(bytes), Some(is_pageable)),
            Task::Memset { bytes } => row.bytes = Some(bytes),
            Task::Graph => {}
        }
        self.0.write(&row)?;
        (job.counts).map_or(Ok(()), |counts| {
            self.add_counts("measurement", origin, counts, row)
        })
    }

    /// A row for each metric, so that every export has the same columns.
    fn add_counts(&mut self, kind: &str, origin: Origin, counts: &Counts, row: Row) -> Result<()> {
        origin
            .process
            .readings(counts)
            .try_for_each(|(metric, value)| {
                self.0.write(&Row {
                    kind,
                    name: &metric.name,
                    device: Some(counts.device),
                    value,
                    unit: metric.unit.as_deref(),
                    ..row
                })
            })
    }
}
