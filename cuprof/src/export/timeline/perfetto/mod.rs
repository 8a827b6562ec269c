//! Perfetto's own format, which is smaller than Chrome's and quicker to open.

mod messages;

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use prost::{Message, encoding};

use super::trace_writer::{Flow, Label, Property, Span, TraceWriter, Track};
use crate::export::memo::Numbering;
use messages::*;

/// All packets are in one sequence, and so share their interned texts.
const SEQUENCE: u32 = 1;

#[derive(Debug)]
pub struct Perfetto<W> {
    out: W,
    /// These two buffers are reused for each event.
    event_bytes: Vec<u8>,
    packet_bytes: Vec<u8>,
    /// The id of the name of the annotation that holds a correlation id.
    id_annotation: u64,
    flags: u32,
    categories: Numbering,
    names: Numbering,
    annotation_names: Numbering,
}

impl<W: Write> Perfetto<W> {
    pub fn new(out: W) -> Self {
        Self {
            out,
            event_bytes: Vec::new(),
            packet_bytes: Vec::new(),
            id_annotation: 0,
            flags: STARTS_AFRESH | USES_INTERNED,
            categories: Numbering::default(),
            names: Numbering::default(),
            annotation_names: Numbering::default(),
        }
    }

    fn write(&mut self, packet: Packet) -> Result<()> {
        let packet = Some(Packet {
            sequence: SEQUENCE,
            flags: std::mem::replace(&mut self.flags, USES_INTERNED),
            ..packet
        });
        Ok(self.out.write_all(&Trace { packet }.encode_to_vec())?)
    }

    fn describe(&mut self, track: TrackDescriptor) -> Result<()> {
        self.write(Packet {
            track: Some(track),
            ..Packet::default()
        })
    }

    /// Writes the packet of an event, whose encoded fields are in `self.event_bytes`.
    fn write_event(&mut self, time: u64) -> Result<()> {
        let packet = &mut self.packet_bytes;
        packet.clear();
        encoding::uint64::encode(PACKET_TIMESTAMP, &time, packet);
        encoding::uint32::encode(PACKET_SEQUENCE, &SEQUENCE, packet);
        encoding::bytes::encode(PACKET_EVENT, &self.event_bytes, packet);
        encoding::uint32::encode(PACKET_FLAGS, &USES_INTERNED, packet);
        self.event_bytes.clear();
        encoding::bytes::encode(TRACE_PACKET, packet, &mut self.event_bytes);
        self.out.write_all(&self.event_bytes)?;
        self.event_bytes.clear();
        Ok(())
    }

    /// Two encoded messages in a row are read as one, so the label's bytes are only copied.
    fn write_span(&mut self, kind: u32, span: &Span<Rc<[u8]>>) -> Result<()> {
        if let Some(id) = span.correlation_id {
            let annotation = annotation(self.id_annotation, Property::Integer(id.into()));
            encoding::message::encode(EVENT_ANNOTATIONS, &annotation, &mut self.event_bytes);
        }
        self.event_bytes.extend_from_slice(&span.label);
        let mut event = event(kind, span.track);
        match span.flow {
            Some(Flow::Start(number)) => event.starts_flow = Some(number),
            Some(Flow::End { number, .. }) => event.ends_flow = Some(number),
            None => {}
        }
        event.encode_raw(&mut self.event_bytes);
        self.write_event(span.start)
    }
}

impl<W: Write> TraceWriter for Perfetto<W> {
    /// A label is encoded as an [`Event`] that has only a category, a name and annotations.
    type Label = Rc<[u8]>;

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

    fn label(&mut self, label: Label) -> Result<Self::Label> {
        let mut new = Interned::default();
        self.id_annotation = intern(&mut self.annotation_names, "id", &mut new.annotation_names);
        let annotations = label.properties.iter().map(|&(name, value)| {
            let name_id = intern(&mut self.annotation_names, name, &mut new.annotation_names);
            annotation(name_id, value)
        });
        let event = Event {
            annotations: annotations.collect(),
            category_id: intern(&mut self.categories, label.category, &mut new.categories),
            name_id: intern(&mut self.names, label.name, &mut new.names),
            ..Event::default()
        };
        if new.encoded_len() > 0 {
            self.write(Packet {
                interned: Some(new),
                ..Packet::default()
            })?;
        }
        Ok(event.encode_to_vec().into())
    }

    fn begin(&mut self, span: &Span<Self::Label>) -> Result<()> {
        self.write_span(BEGIN, span)
    }

    fn end(&mut self, span: &Span<Self::Label>, end: u64) -> Result<()> {
        event(END, span.track).encode_raw(&mut self.event_bytes);
        self.write_event(end)
    }

    fn instant(&mut self, span: &Span<Self::Label>) -> Result<()> {
        self.write_span(INSTANT, span)
    }

    fn value(&mut self, track: Track, _: &str, time: u64, value: f64) -> Result<()> {
        let event = Event {
            counter_value: Some(value),
            ..event(COUNTER, track)
        };
        event.encode_raw(&mut self.event_bytes);
        self.write_event(time)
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
        Property::Size([x, y, z]) => annotation.text = Some(format!("{x}x{y}x{z}")),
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
