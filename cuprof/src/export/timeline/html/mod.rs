//! One page that needs no network: the report, and a timeline.
//!
//! Everything from the recordings is in chunks of JSON, compressed and in Base64, which the page's
//! script reads. So no name can be taken for markup.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::deflate::compress_to_vec_zlib;
use serde::Serialize;
use serde_json::json;

use super::trace_writer::{Flow, Label, Span, TraceWriter, Track};
use crate::export::memo::Numbering;
use crate::export::pipeline::Pipeline;
use crate::report::{tables, text};
use crate::screen::Screen;
use cuprof_analysis::model::Report;

const PAGE: &str = include_str!("page.html");
const SCRIPTS: [&str; 5] = [
    include_str!("data.js"),
    include_str!("tables.js"),
    include_str!("drawing.js"),
    include_str!("controls.js"),
    include_str!("main.js"),
];
/// About how many bytes a chunk has before it is compressed.
const CHUNK_BYTES: usize = 2 << 20;
const QUICK_COMPRESSION: u8 = 1;
/// A browser takes too long to show a table with more rows.
const MAX_ROWS: usize = 10_000;

#[derive(Debug)]
pub struct Html<W> {
    out: W,
    chunk: Chunk,
    bytes: usize,
    encoding: Pipeline<String>,
    labels: Numbering,
    last_time: u64,
}

/// `data.js` reads this. A `step` is the time since that of the span before.
#[derive(Debug, Default, Serialize)]
struct Chunk {
    /// Each group is its id and its name.
    groups: Vec<(u32, String)>,
    /// Each track is its id, its group, its name, and whether it is a counter's.
    tracks: Vec<(u32, u32, String, bool)>,
    /// Each label is the JSON of a name, a category and properties. Labels are numbered from 1.
    labels: Vec<String>,
    /// Each span is its track, its label, its step, and its duration or -1. Then comes where its flow
    /// is from: a track or 0, and how long ago.
    spans: Vec<(u32, u64, i64, i64, u32, u64)>,
    /// Each value is its track, its time, and the number if there is one.
    values: Vec<(u32, u64, Option<f64>)>,
}

impl<W: Write> Html<W> {
    pub fn new(mut out: W, report: &Report) -> Result<Self> {
        out.write_all(PAGE.as_bytes())?;
        let mut tables = tables::of(report);
        for table in tables
            .iter_mut()
            .filter(|table| table.rows.len() > MAX_ROWS)
        {
            let all = table.rows.len();
            table.rows.truncate(MAX_ROWS);
            table.title += &format!(" (the first {MAX_ROWS} of {all}; cuprof report has all)");
        }
        let summary = json!({
            "heading": text::heading(report, usize::MAX),
            "ending": text::ending(report, Screen::plain(usize::MAX)),
            "isPart": !report.filter.keeps_all(),
            "tables": tables,
        });
        out.write_all(encode_chunk(&summary)?.as_bytes())?;
        Ok(Self {
            out,
            chunk: Chunk::default(),
            bytes: 0,
            encoding: Pipeline::new(),
            labels: Numbering::default(),
            last_time: 0,
        })
    }

    fn add_span(&mut self, span: &Span<u64>, duration: i64) -> Result<()> {
        let (from, ago) = match span.flow {
            Some(Flow::End { from, at, .. }) => (from.id, span.start - at),
            _ => (0, 0),
        };
        let step = span.start.wrapping_sub(self.last_time) as i64;
        self.last_time = span.start;
        (self.chunk.spans).push((span.track.id, span.label, step, duration, from, ago));
        self.grow(0)
    }

    /// Notes that the chunk has one more entry, with this many bytes of text.
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes + 32;
        if self.bytes >= CHUNK_BYTES {
            self.end_chunk()?;
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        let chunk = std::mem::take(&mut self.chunk);
        self.bytes = 0;
        let element = self.encoding.push(move || encode_chunk(&chunk))?;
        Ok(self.out.write_all(element.unwrap_or_default().as_bytes())?)
    }
}

impl<W: Write> TraceWriter for Html<W> {
    /// The page knows a label by its number.
    type Label = u64;

    fn group(&mut self, id: u32, name: &str) -> Result<()> {
        self.chunk.groups.push((id, name.into()));
        self.grow(name.len())
    }

    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()> {
        (self.chunk.tracks).push((track.id, track.group, name.into(), is_counter));
        self.grow(name.len())
    }

    fn label(&mut self, label: Label) -> Result<u64> {
        let json = serde_json::to_string(&(label.name, label.category, &label.properties))?;
        let (number, is_new) = self.labels.number(json.as_bytes());
        if is_new {
            let bytes = json.len();
            self.chunk.labels.push(json);
            self.grow(bytes)?;
        }
        Ok(number)
    }

    fn end(&mut self, span: &Span<u64>, end: u64) -> Result<()> {
        self.add_span(span, (end - span.start).try_into().unwrap_or(i64::MAX))
    }

    fn instant(&mut self, span: &Span<u64>) -> Result<()> {
        self.add_span(span, -1)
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
        let script = SCRIPTS.join("\n");
        Ok(writeln!(
            self.out,
            "<script type=\"module\">\n{script}</script>"
        )?)
    }
}

/// Returns the HTML element that holds `chunk`.
fn encode_chunk(chunk: &impl Serialize) -> Result<String> {
    let compressed = compress_to_vec_zlib(&serde_json::to_vec(chunk)?, QUICK_COMPRESSION);
    let text = BASE64_STANDARD.encode(compressed);
    Ok(format!("<script type=\"text/plain\">{text}</script>\n"))
}
