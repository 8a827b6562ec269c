//! What the formats of timelines have in common.

use anyhow::Result;
use serde::Serialize;

// ANCHOR: writer
/// The spans of one track never cross: of two that overlap, one is inside the other.
pub trait TraceWriter {
    /// A process, or the samples of one machine.
    fn group(&mut self, id: u32, name: &str) -> Result<()>;

    /// It comes before anything on it.
    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()>;

    /// Of two spans that start together, the outer one begins first.
    fn begin(&mut self, _span: &Span) -> Result<()> {
        Ok(())
    }

    /// Each span that began comes here too.
    fn end(&mut self, span: &Span, end: u64) -> Result<()>;

    fn instant(&mut self, span: &Span) -> Result<()>;

    /// It holds until the next.
    fn value(&mut self, track: Track, name: &str, time: u64, value: f64) -> Result<()>;

    /// The last value holds no longer. Most viewers cannot show that.
    fn no_value(&mut self, _track: Track, _time: u64) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<()>;
}
// ANCHOR_END: writer

#[derive(Clone, Copy, Debug)]
pub struct Track {
    pub group: u32,
    /// Among all the export's, from 1.
    pub id: u32,
}

#[derive(Clone, Debug)]
pub struct Span<'a> {
    pub track: Track,
    pub start: u64,
    pub category: &'static str,
    pub name: &'a str,
    /// That of a call, and of its work.
    pub id: Option<u32>,
    pub properties: Vec<(&'a str, Property<'a>)>,
    pub flow: Option<Flow>,
}

impl<'a> Span<'a> {
    pub fn new(track: Track, start: u64, category: &'static str, name: &'a str) -> Self {
        Self {
            track,
            start,
            category,
            name,
            id: None,
            properties: Vec::new(),
            flow: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum Property<'a> {
    Integer(u64),
    Real(f64),
    Text(&'a str),
    Size([u32; 3]),
}

/// From a call to its first work. Both ends have the same number.
#[derive(Clone, Copy, Debug)]
pub enum Flow {
    /// Work may never come.
    Tail(u64),
    Head {
        number: u64,
        from: Track,
        at: u64,
    },
}
