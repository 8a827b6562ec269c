//! The JSON of chrome://tracing, with one event on each line.

use std::io::{self, Write};

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::json;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

use super::trace_writer::{Flow, Property, Span, TraceWriter, Track};
use crate::terminal::escaped_json;

#[derive(Debug)]
pub struct Chrome<W> {
    out: W,
    separator: &'static str,
}

#[derive(Serialize)]
struct Event<'a, A> {
    /// The phase, which says what kind of event it is.
    ph: char,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: u32,
    tid: u32,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    /// A flow's id is text, as a browser's numbers are too short for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    /// `e` ties a flow's head to the span around it, and not to the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    bp: Option<char>,
    args: A,
}

struct Arguments<'a>(&'a Span<'a>);

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let id = self.0.id.map(|id| ("id", Property::Integer(id.into())));
        serializer.collect_map(id.iter().chain(&self.0.properties).copied())
    }
}

/// Writes compact JSON, with more escapes in strings than JSON requires.
struct HarmlessStrings;

impl Formatter for HarmlessStrings {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().fold(0, u8::max) <= b'~' {
            out.write_all(text.as_bytes())
        } else {
            out.write_all(escaped_json(text).as_bytes())
        }
    }

    fn write_char_escape<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            // Perfetto 52 refuses a file in which a string ends with the usual escape of a backslash.
            CharEscape::ReverseSolidus => out.write_all(br"\u005c"),
            other => CompactFormatter.write_char_escape(out, other),
        }
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

impl<'a, A> Event<'a, A> {
    fn new(ph: char, name: &'a str, track: Track, time: u64, args: A) -> Self {
        Self {
            ph,
            name,
            cat: "",
            pid: track.group,
            tid: track.id,
            ts: microseconds(time),
            dur: None,
            id: None,
            bp: None,
            args,
        }
    }
}

impl<W: Write> Chrome<W> {
    pub fn new(mut out: W) -> Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        let separator = "\n";
        Ok(Self { out, separator })
    }

    fn write(&mut self, event: Event<impl Serialize>) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.out.write_all(separator.as_bytes())?;
        let mut serializer = serde_json::Serializer::with_formatter(&mut self.out, HarmlessStrings);
        Ok(event.serialize(&mut serializer).map_err(io::Error::from)?)
    }

    fn write_span(&mut self, ph: char, span: &Span, duration: Option<u64>) -> Result<()> {
        self.write(Event {
            cat: span.category,
            dur: duration.map(microseconds),
            ..Event::new(ph, span.name, span.track, span.start, Arguments(span))
        })?;
        let Some(Flow::Head { number, from, at }) = span.flow else {
            return Ok(());
        };
        let id = format!("{number:#x}");
        for (ph, track, time) in [('s', from, at), ('f', span.track, span.start)] {
            self.write(Event {
                cat: "launch",
                id: Some(&id),
                bp: (ph == 'f').then_some('e'),
                ..Event::new(ph, "launch", track, time, json!({}))
            })?;
        }
        Ok(())
    }
}

impl<W: Write> TraceWriter for Chrome<W> {
    fn group(&mut self, group: u32, name: &str) -> Result<()> {
        let track = Track { group, id: 0 };
        self.write(Event::new(
            'M',
            "process_name",
            track,
            0,
            json!({"name": name}),
        ))
    }

    /// This format has only threads, and counters that go by their names.
    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()> {
        if is_counter {
            return Ok(());
        }
        let arguments = json!({"name": name});
        self.write(Event::new('M', "thread_name", track, 0, arguments))
    }

    fn end(&mut self, span: &Span, end: u64) -> Result<()> {
        self.write_span('X', span, Some(end - span.start))
    }

    fn instant(&mut self, span: &Span) -> Result<()> {
        self.write_span('i', span, None)
    }

    fn value(&mut self, track: Track, name: &str, time: u64, value: f64) -> Result<()> {
        self.write(Event::new('C', name, track, time, json!({"value": value})))
    }

    fn finish(mut self) -> Result<()> {
        Ok(writeln!(self.out, "\n]}}")?)
    }
}
