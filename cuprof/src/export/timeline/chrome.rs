//! The JSON of chrome://tracing, with one event on each line.

use std::fmt::Write as _;
use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;

use super::trace_writer::{Flow, Label, Span, TraceWriter, Track};
use crate::terminal::escaped_json;

const FLOW_FIELDS: &str = r#","name":"launch","cat":"launch","args":{}"#;

#[derive(Debug)]
pub struct Chrome<W> {
    out: W,
    /// The event that is being written.
    line: String,
    separator: &'static str,
}

/// Pieces of JSON. Each field has a comma before it.
#[derive(Debug)]
pub struct EncodedLabel {
    name_and_category: String,
    arguments: String,
}

impl<W: Write> Chrome<W> {
    pub fn new(mut out: W) -> Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self {
            out,
            line: String::new(),
            separator: "\n",
        })
    }

    /// Starts an event. Its phase says what kind of event it is.
    fn open(&mut self, phase: &str, track: Track, time: u64) {
        self.line.clear();
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.line.extend([separator, r#"{"ph":""#, phase]);
        self.add_integer(r#"","pid":"#, track.group);
        self.add_integer(r#","tid":"#, track.id);
        self.add_microseconds(r#","ts":"#, time);
    }

    fn close(&mut self) -> Result<()> {
        self.line.push('}');
        Ok(self.out.write_all(self.line.as_bytes())?)
    }

    fn add_integer(&mut self, prefix: &str, number: impl itoa::Integer) {
        self.line
            .extend([prefix, itoa::Buffer::new().format(number)]);
    }

    fn add_microseconds(&mut self, prefix: &str, nanoseconds: u64) {
        self.add_integer(prefix, nanoseconds / 1000);
        // The leading 1 keeps the fraction's zeroes.
        let mut digits = itoa::Buffer::new();
        self.line
            .extend([".", &digits.format(1000 + nanoseconds % 1000)[1..]]);
    }

    /// Writes an event that has one argument.
    fn write_named(
        &mut self,
        phase: &str,
        name: &str,
        track: Track,
        time: u64,
        argument: String,
    ) -> Result<()> {
        self.open(phase, track, time);
        write!(
            self.line,
            r#"{},"args":{{{}}}"#,
            field("name", name),
            &argument[1..]
        )?;
        self.close()
    }

    fn write_span(
        &mut self,
        phase: &str,
        span: &Span<Rc<EncodedLabel>>,
        end: Option<u64>,
    ) -> Result<()> {
        self.open(phase, span.track, span.start);
        if let Some(end) = end {
            self.add_microseconds(r#","dur":"#, end - span.start);
        }
        self.line
            .extend([&span.label.name_and_category, r#","args":{"#]);
        let arguments = &*span.label.arguments;
        if let Some(id) = span.correlation_id {
            self.add_integer(r#""id":"#, id);
            self.line += arguments;
        } else {
            self.line += arguments.strip_prefix(',').unwrap_or_default();
        }
        self.line.push('}');
        self.close()?;

        if let Some(Flow::End { number, from, at }) = span.flow {
            self.write_flow("s", number, from, at, "")?;
            // This field ties the flow's end to the span around it, and not to the next.
            self.write_flow("f", number, span.track, span.start, r#","bp":"e""#)?;
        }
        Ok(())
    }

    /// A flow's id is text, as a browser's numbers are too short for it.
    fn write_flow(
        &mut self,
        phase: &str,
        number: u64,
        track: Track,
        time: u64,
        more: &str,
    ) -> Result<()> {
        self.open(phase, track, time);
        write!(self.line, r#","id":"{number:#x}""#)?;
        self.line.extend([FLOW_FIELDS, more]);
        self.close()
    }
}

impl<W: Write> TraceWriter for Chrome<W> {
    type Label = Rc<EncodedLabel>;

    fn group(&mut self, group: u32, name: &str) -> Result<()> {
        self.write_named(
            "M",
            "process_name",
            Track { group, id: 0 },
            0,
            field("name", name),
        )
    }

    /// This format has only threads, and counters that go by their names.
    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()> {
        if is_counter {
            return Ok(());
        }
        self.write_named("M", "thread_name", track, 0, field("name", name))
    }

    fn label(&mut self, label: Label) -> Result<Self::Label> {
        let properties = label.properties.iter();
        Ok(Rc::new(EncodedLabel {
            name_and_category: field("name", label.name) + &field("cat", label.category),
            arguments: properties.map(|(name, value)| field(name, value)).collect(),
        }))
    }

    fn end(&mut self, span: &Span<Self::Label>, end: u64) -> Result<()> {
        self.write_span("X", span, Some(end))
    }

    fn instant(&mut self, span: &Span<Self::Label>) -> Result<()> {
        self.write_span("i", span, None)
    }

    fn value(&mut self, track: Track, name: &str, time: u64, value: f64) -> Result<()> {
        self.write_named("C", name, track, time, field("value", value))
    }

    fn finish(mut self) -> Result<()> {
        Ok(writeln!(self.out, "\n]}}")?)
    }
}

/// Returns `,"name":value`. Every text from a recording goes through this function.
fn field(name: &str, value: impl Serialize) -> String {
    let json = format!(",{}:{}", serde_json::json!(name), serde_json::json!(value));
    // Perfetto 52 refuses a file in which a string ends with the usual escape of a backslash.
    escaped_json(&json).replace(r"\\", r"\u005c")
}
