//! Events as plain rows, for sending them to another process of the same release.
//!
//! Rows are quick to write, and are never stored. Their bytes can change with any release.

use std::borrow::Cow;
use std::{io, mem};

use super::kinds::Stored;
use crate::event::Event;

/// Appends the row of `event` to `bytes`.
pub fn encode(event: &Event, bytes: &mut Vec<u8>) {
    let kind = Stored(Cow::Borrowed(&event.kind));
    let row = (
        event.start,
        event.duration,
        event.correlation_id,
        event.stack,
        kind,
    );
    *bytes = postcard::to_extend(&row, mem::take(bytes)).expect("a vector has room");
}

/// Returns the events whose rows `bytes` holds.
pub fn decode(mut bytes: &[u8]) -> io::Result<Vec<Event>> {
    let mut events = Vec::new();
    while !bytes.is_empty() {
        let ((start, duration, id, stack, Stored(kind)), rest) =
            postcard::take_from_bytes(bytes).map_err(io::Error::other)?;
        let event = Event::new(start, duration, id, kind.into_owned());
        events.push(Event { stack, ..event });
        bytes = rest;
    }
    Ok(events)
}
