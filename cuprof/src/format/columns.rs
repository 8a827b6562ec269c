//! Events as bytes that compress well.
//!
//! Details repeat with each step of a program, and times do not, so each has a column of its
//! own. A time or an id is stored as the difference from the one before it.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Detail, Event, MAX_LABEL_BYTES};

pub const MAX_EVENTS: usize = 16_384;

/// The host, the GPU and NVTX each go at their own pace, and are kept apart.
fn lane(detail: &Detail) -> usize {
    match detail {
        Detail::Call(_) | Detail::Allocate(_) | Detail::Free(_) => 0,
        Detail::Work(_) => 1,
        _ => 2,
    }
}

// ANCHOR: encode
/// It sorts `events`, which makes the differences small.
pub fn encode(events: &mut [Event]) -> Vec<u8> {
    events.sort_by_key(|event| (lane(&event.detail), event.start));
    let mut bytes = Vec::new();
    put(&mut bytes, [events.len()]);
    put(&mut bytes, events.iter().map(|event| &event.detail));

    let (mut last_id, mut last_end) = (0u32, 0u64);
    let ids = events.iter().map(|event| {
        let difference = event.id.wrapping_sub(last_id);
        last_id = event.id;
        difference as i32
    });
    put(&mut bytes, ids);
    let starts = events.iter().map(|event| {
        let difference = event.start.wrapping_sub(last_end);
        last_end = event.end();
        difference as i64
    });
    put(&mut bytes, starts);
    let durations = events.iter().map(|event| event.duration);
    put(
        &mut bytes,
        durations.map(|it| it.map_or(0, |ns| ns.saturating_add(1))),
    );
    bytes
}
// ANCHOR_END: encode

pub fn decode(mut bytes: &[u8]) -> Result<Vec<Event>> {
    let count: usize = take(&mut bytes, 1)?[0];
    ensure!(count <= MAX_EVENTS, "a block has too many events");
    let details: Vec<Detail> = take(&mut bytes, count)?;
    ensure!(!details.iter().any(is_too_long), "a text is too long");
    let ids: Vec<i32> = take(&mut bytes, count)?;
    let starts: Vec<i64> = take(&mut bytes, count)?;
    let durations: Vec<u64> = take(&mut bytes, count)?;

    let (mut last_id, mut last_end) = (0u32, 0u64);
    let events = details.into_iter().enumerate().map(|(index, detail)| {
        let event = Event {
            start: last_end.wrapping_add_signed(starts[index]),
            duration: durations[index].checked_sub(1),
            id: last_id.wrapping_add_signed(ids[index]),
            detail,
        };
        (last_id, last_end) = (event.id, event.end());
        event
    });
    Ok(events.collect())
}

/// A text was cut before it became UTF-8, in which a character has up to four bytes.
fn is_too_long(detail: &Detail) -> bool {
    let (Detail::RangeStart(label) | Detail::Mark(label) | Detail::ThreadName(label)) = detail
    else {
        return false;
    };
    label.text.len().max(label.domain.len()) > 4 * MAX_LABEL_BYTES
}

fn put(bytes: &mut Vec<u8>, column: impl IntoIterator<Item = impl Serialize>) {
    for value in column {
        postcard::to_io(&value, &mut *bytes).expect("a vector has room");
    }
}

fn take<T: DeserializeOwned>(bytes: &mut &[u8], count: usize) -> Result<Vec<T>> {
    let mut column = Vec::with_capacity(count);
    for _ in 0..count {
        let value;
        (value, *bytes) = postcard::take_from_bytes(bytes)?;
        column.push(value);
    }
    Ok(column)
}
