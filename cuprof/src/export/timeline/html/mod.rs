//! One page that needs no network: the report, and a timeline.
//!
//! The page's first chunk of data is the summary. This module writes the others, as the spans come.

mod labels;
pub mod page;
mod summary;

use std::collections::BTreeMap;
use std::io::Write;
use std::mem;

use anyhow::Result;
use cuprof_analysis::model::Report;
use cuprof_format::Process;
use serde::Serialize;

use super::trace_writer::{Context, Label, Span, TraceWriter, Track};
use crate::export::pipeline::Pipeline;
use crate::export::sink::Origin;
use labels::Labels;
use page::PageStep;

/// About how many bytes a chunk has before it is compressed.
const CHUNK_BYTES: usize = 2 << 20;
/// About how many bytes a span or a value takes.
const BYTES_PER_ENTRY: usize = 32;

#[derive(Debug)]
pub struct Html<W> {
    out: W,
    chunk: Chunk,
    series: BTreeMap<(u32, Layer), Series>,
    bytes: usize,
    encoding: Pipeline<String>,
    labels: Labels,
    group: u32,
    /// The serial numbers of the ranges that have begun, by their track, start and label.
    open_ranges: BTreeMap<(u32, u64, u64), Vec<u32>>,
    range_count: u32,
}

/// `Chunk` in `types.d.ts` is the other side of this.
#[derive(Debug, Default, Serialize)]
struct Chunk {
    /// Each group is its id and its name.
    groups: Vec<(u32, String)>,
    processes: Vec<Coverage>,
    /// Each track is its id, its group, its name, and whether it is a counter's.
    tracks: Vec<(u32, u32, String, bool)>,
    /// Each entry is the JSON of a label, a list of ranges, a stack or a frame.
    entries: Vec<String>,
    /// Each series is its track, its layer and its [numbers](Series::numbers).
    series: Vec<(u32, u8, Vec<i64>)>,
    /// Each value is its track, its time, and the number if there is one.
    values: Vec<(u32, u64, Option<f64>)>,
}

/// The parts of a track, from the top. Kept apart, calls and GPU activity need no sorting in the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Layer {
    Ranges,
    Work,
    Instants,
}

/// The spans that one layer of one track has in the current chunk.
#[derive(Debug, Default)]
struct Series {
    /// Each span is its start, its duration, its label and its correlation id. A range has a serial
    /// number for an id. The start and the id are the differences from those of the span before.
    numbers: Vec<i64>,
    last_start: u64,
    last_id: i64,
}

/// What is known of a process's time. Times other than `offset` are by the process's own clock.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Coverage {
    group: u32,
    index: Option<usize>,
    pid: u32,
    rank: Option<u32>,
    offset: u64,
    windows: Vec<(u64, u64)>,
    /// The stretches that were both traced and selected.
    shown: Vec<(u64, u64)>,
    steps: Vec<PageStep>,
    recording_end: Option<u64>,
    lacks_last_records: bool,
    /// Whether records are missing, from times that are unknown.
    lacks_some_records: bool,
}

impl<W: Write> Html<W> {
    pub fn new(mut out: W, report: &Report) -> Result<Self> {
        page::RECORDING.write_start(&mut out, &summary::of(report))?;
        Ok(Self {
            out,
            chunk: Chunk::default(),
            series: BTreeMap::new(),
            bytes: 0,
            encoding: Pipeline::new(),
            labels: Labels::default(),
            group: 0,
            open_ranges: BTreeMap::new(),
            range_count: 0,
        })
    }

    fn add_span(&mut self, span: &Span<u64>, layer: Layer, duration: u64, id: u32) -> Result<()> {
        let series = self.series.entry((span.track.id, layer)).or_default();
        let id = i64::from(id);
        series.numbers.extend([
            span.start.wrapping_sub(series.last_start) as i64,
            duration.try_into().unwrap_or(i64::MAX),
            span.label as i64,
            id - series.last_id,
        ]);
        (series.last_start, series.last_id) = (span.start, id);
        self.grow(0)
    }

    /// Notes that the chunk has one more entry, with this many bytes of text.
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes + BYTES_PER_ENTRY;
        if self.bytes + self.labels.unwritten_bytes() >= CHUNK_BYTES {
            self.end_chunk()?;
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        let mut chunk = mem::take(&mut self.chunk);
        chunk.entries = self.labels.take_unwritten();
        for ((track, layer), series) in mem::take(&mut self.series) {
            chunk.series.push((track, layer as u8, series.numbers));
        }
        self.bytes = 0;
        let element = self.encoding.push(move || page::encode_chunk(&chunk))?;
        Ok(self.out.write_all(element.unwrap_or_default().as_bytes())?)
    }
}

impl<W: Write> TraceWriter for Html<W> {
    /// The page knows a label by its number.
    type Label = u64;

    const SHOWS_IDLE_TIME: bool = true;

    fn group(&mut self, id: u32, name: &str) -> Result<()> {
        self.group = id;
        self.labels.start_process();
        self.chunk.groups.push((id, name.into()));
        self.grow(name.len())
    }

    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()> {
        (self.chunk.tracks).push((track.id, track.group, name.into(), is_counter));
        self.grow(name.len())
    }

    fn label(&mut self, label: Label) -> Result<u64> {
        self.labels.plain(&label)
    }

    fn in_context(&mut self, label: u64, process: &Process, context: Context) -> Result<u64> {
        Ok(self.labels.in_context(label, process, context))
    }

    fn coverage(&mut self, origin: &Origin, offset: u64, stretches: &[(u64, u64)]) -> Result<()> {
        let (recording, process) = (origin.recording, origin.process);
        self.chunk.processes.push(Coverage {
            group: self.group,
            index: origin.index,
            pid: process.identity.pid,
            rank: origin.rank,
            offset,
            windows: process.windows.clone(),
            shown: stretches.to_vec(),
            steps: page::steps(origin.steps).collect(),
            recording_end: recording.end.as_ref().map(|end| end.time),
            lacks_last_records: !process.is_finished,
            lacks_some_records: process.dropped().unwrap_or(0) > 0 || recording.damaged_bytes > 0,
        });
        self.grow((process.windows.len() + stretches.len() + origin.steps.len()) * BYTES_PER_ENTRY)
    }

    fn begin(&mut self, span: &Span<u64>) -> Result<()> {
        if span.correlation_id.is_none() {
            self.range_count = self.range_count.wrapping_add(1);
            let key = (span.track.id, span.start, span.label);
            self.open_ranges
                .entry(key)
                .or_default()
                .push(self.range_count);
        }
        Ok(())
    }

    fn end(&mut self, span: &Span<u64>, end: u64) -> Result<()> {
        if let Some(id) = span.correlation_id {
            return self.add_span(span, Layer::Work, end - span.start, id);
        }
        let key = (span.track.id, span.start, span.label);
        let mut serials = self.open_ranges.remove(&key).unwrap_or_default();
        let serial = serials.pop().unwrap_or(0);
        if !serials.is_empty() {
            self.open_ranges.insert(key, serials);
        }
        self.add_span(span, Layer::Ranges, end - span.start, serial)
    }

    fn instant(&mut self, span: &Span<u64>) -> Result<()> {
        self.add_span(span, Layer::Instants, 0, span.correlation_id.unwrap_or(0))
    }

    fn value(&mut self, track: Track, _: &str, time: u64, value: f64) -> Result<()> {
        self.chunk.values.push((track.id, time, Some(value)));
        self.grow(0)
    }

    fn no_value(&mut self, track: Track, time: u64) -> Result<()> {
        self.chunk.values.push((track.id, time, None));
        self.grow(0)
    }

    fn finish(mut self) -> Result<()> {
        self.end_chunk()?;
        while let Some(element) = self.encoding.pop()? {
            self.out.write_all(element.as_bytes())?;
        }
        page::RECORDING.write_end(self.out)
    }
}
