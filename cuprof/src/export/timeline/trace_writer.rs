//! What the formats of timelines have in common.

use std::rc::Rc;

use anyhow::Result;
use cuprof_analysis::join::Range;
use cuprof_format::{Process, Task};
use serde::Serialize;

use crate::export::sink::Origin;

/// The spans of one track never cross: of two that overlap, one is inside the other.
pub trait TraceWriter {
    /// A [`Label`], encoded once for all the spans that have it.
    type Label: Clone;

    /// Whether each GPU gets a track with its gaps and their causes.
    const SHOWS_IDLE_TIME: bool = false;

    /// Starts a process, or the samples of one machine.
    fn group(&mut self, id: u32, name: &str) -> Result<()>;

    /// A track comes before anything on it.
    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()>;

    fn label(&mut self, label: Label) -> Result<Self::Label>;

    /// Returns a label that also says where its span came from. Most formats have no place for that.
    fn in_context(&mut self, label: Self::Label, _: &Process, _: Context) -> Result<Self::Label> {
        Ok(label)
    }

    /// Takes the stretches in which the current group's process was traced and selected. They are by
    /// that process's clock, which read 0 at `offset`.
    fn coverage(&mut self, _: &Origin, _offset: u64, _stretches: &[(u64, u64)]) -> Result<()> {
        Ok(())
    }

    /// Of two spans that start together, the outer one begins first.
    fn begin(&mut self, _span: &Span<Self::Label>) -> Result<()> {
        Ok(())
    }

    /// Each span that began comes here too.
    fn end(&mut self, span: &Span<Self::Label>, end: u64) -> Result<()>;

    fn instant(&mut self, span: &Span<Self::Label>) -> Result<()>;

    /// A counter's value holds until its next.
    fn value(&mut self, track: Track, name: &str, time: u64, value: f64) -> Result<()>;

    /// The counter's last value holds no longer. Most viewers cannot show that.
    fn no_value(&mut self, _track: Track, _time: u64) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Track {
    pub group: u32,
    /// The track's number among all the export's, from 1.
    pub id: u32,
}

#[derive(Clone, Debug)]
pub struct Span<L> {
    pub track: Track,
    pub start: u64,
    pub label: L,
    /// A call and its GPU activity have the same id.
    pub correlation_id: Option<u32>,
    pub flow: Option<Flow>,
}

/// What a viewer shows for a span. Many spans have the same label.
#[derive(Clone, Debug)]
pub struct Label<'a> {
    pub category: &'static str,
    pub name: &'a str,
    pub properties: Vec<(&'a str, Property<'a>)>,
}

/// Where a call, a piece of GPU activity or a part of a gap came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    pub stack: Option<u32>,
    /// The ranges that the activity was launched in, from the outermost.
    pub ranges: Option<&'a Rc<[Rc<Range>]>>,
    pub device: Option<u8>,
    pub task: Option<Task>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum Property<'a> {
    Integer(u64),
    Real(f64),
    Text(&'a str),
    Size([u32; 3]),
}

/// One end of the arrow from a call to its first GPU activity. Both ends have the same number.
#[derive(Clone, Copy, Debug)]
pub enum Flow {
    /// The activity may never come.
    Start(u64),
    End {
        number: u64,
        from: Track,
        at: u64,
    },
}
