//! Perfetto's own format, which is smaller than Chrome's and quicker to open.

mod messages;

use std::io::Write;

use anyhow::Result;
use prost::Message;

use super::trace_writer::{Flow, Property, Span, TraceWriter, Track};
use crate::export::memo::Numbering;
use messages::*;

#[derive(Debug)]
pub struct Perfetto<W> {
    out: W,
    packet_bytes: Vec<u8>,
    flags: u32,
    categories: Numbering,
    names: Numbering,
    annotation_names: Numbering,
}

impl<W: Write> Perfetto<W> {
    pub fn new(out: W) -> Self {
        Self {
            out,
            packet_bytes: Vec::new(),
            flags: STARTS_AFRESH | USES_INTERNED,
            categories: Numbering::default(),
            names: Numbering::default(),
            annotation_names: Numbering::default(),
        }
    }

    fn write(&mut self, packet: Packet) -> Result<()> {
        let packet = Some(Packet {
            sequence: 1,
            flags: std::mem::replace(&mut self.flags, USES_INTERNED),
            ..packet
        });
        self.packet_bytes.clear();
        Trace { packet }.encode_raw(&mut self.packet_bytes);
        Ok(self.out.write_all(&self.packet_bytes)?)
    }

    fn describe(&mut self, track: TrackDescriptor) -> Result<()> {
        self.write(Packet {
            track: Some(track),
            ..Packet::default()
        })
    }

    fn write_event(&mut self, time: u64, event: Event, interned: Option<Interned>) -> Result<()> {
        self.write(Packet {
            timestamp: Some(time),
            event: Some(event),
            interned,
            ..Packet::default()
        })
    }

    fn write_span(&mut self, kind: u32, span: &Span) -> Result<()> {
        let mut new = Interned::default();
        let id = span.id.map(|id| ("id", Property::Integer(id.into())));
        let annotations = id.iter().chain(&span.properties).map(|&(name, value)| {
            let name_id = intern(&mut self.annotation_names, name, &mut new.annotation_names);
            annotation(name_id, value)
        });
        let mut event = Event {
            annotations: annotations.collect(),
            category_id: intern(&mut self.categories, span.category, &mut new.categories),
            name_id: intern(&mut self.names, span.name, &mut new.names),
            ..event(kind, span.track)
        };
        match span.flow {
            Some(Flow::Tail(number)) => event.starts_flow = Some(number),
            Some(Flow::Head { number, .. }) => event.ends_flow = Some(number),
            None => {}
        }
        self.write_event(
            span.start,
            event,
            Some(new).filter(|new| new.encoded_len() > 0),
        )
    }
}

impl<W: Write> TraceWriter for Perfetto<W> {
    fn group(&mut self, pid: u32, name: &str) -> Result<()> {
        let name = name.into();
        self.describe(TrackDescriptor {
            uuid: uuid_of_group(pid),
            process: Some(ProcessDescriptor { pid, name }),
            ..TrackDescriptor::default()
        })
    }

    fn track(&mut self, track: Track, name: &str, is_counter: bool) -> Result<()> {
        self.describe(TrackDescriptor {
            uuid: track.id.into(),
            name: name.into(),
            process: None,
            parent_uuid: uuid_of_group(track.group),
            counter: is_counter.then_some(()),
        })
    }

    fn begin(&mut self, span: &Span) -> Result<()> {
        self.write_span(BEGIN, span)
    }

    fn end(&mut self, span: &Span, end: u64) -> Result<()> {
        self.write_event(end, event(END, span.track), None)
    }

    fn instant(&mut self, span: &Span) -> Result<()> {
        self.write_span(INSTANT, span)
    }

    fn value(&mut self, track: Track, _: &str, time: u64, value: f64) -> Result<()> {
        let event = Event {
            counter_value: Some(value),
            ..event(COUNTER, track)
        };
        self.write_event(time, event, None)
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

/// Returns a UUID that no other track has.
fn uuid_of_group(group: u32) -> u64 {
    u64::from(group) << 32
}

fn event(kind: u32, track: Track) -> Event {
    Event {
        kind,
        track_uuid: track.id.into(),
        ..Event::default()
    }
}

fn annotation(name_id: u64, value: Property) -> Annotation {
    let mut annotation = Annotation {
        name_id,
        ..Annotation::default()
    };
    match value {
        Property::Integer(number) => annotation.integer = Some(number),
        Property::Real(number) => annotation.real = Some(number),
        Property::Text(text) => annotation.text = Some(text.into()),
        Property::Size(size) => {
            let [mut x, mut y, mut z] = [itoa::Buffer::new(); 3];
            annotation.text =
                Some([x.format(size[0]), y.format(size[1]), z.format(size[2])].join("x"));
        }
    }
    annotation
}

fn intern(known: &mut Numbering, text: &str, new: &mut Vec<Text>) -> u64 {
    let (id, is_new) = known.number(text.as_bytes());
    new.extend(is_new.then(|| Text {
        id,
        text: text.into(),
    }));
    id
}
