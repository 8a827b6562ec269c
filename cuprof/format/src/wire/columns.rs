//! A block of events, as columns that compress well.
//!
//! A program repeats the same few kinds of event at each step, so a block lists each kind once.
//! An id or a time is stored as its difference from the one before it.

use std::borrow::Cow;
use std::mem;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::block::SAFE_BYTES;
use super::kinds::Stored;
use crate::event::{Event, EventKind, MAX_LABEL_BYTES};

pub const MAX_EVENTS: usize = 16_384;

/// The tags of the columns.
const KINDS: u32 = 0;
const KIND_INDEXES: u32 = 1;
const CORRELATION_IDS: u32 = 2;
const STARTS: u32 = 3;
const DURATIONS: u32 = 4;
/// A reader may skip a column that it does not know if its tag is this or higher.
const FIRST_OPTIONAL_TAG: u32 = 64;
const STACKS: u32 = FIRST_OPTIONAL_TAG;

/// A block's events.
#[derive(Clone, Debug, Default)]
pub struct Table {
    kinds: Vec<EventKind>,
    pub rows: Vec<Row>,
    /// Whether the block has a column or events that only a later cuprof can read.
    pub needs_later_cuprof: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub start: u64,
    /// The duration plus 1, or 0 if the duration is unknown.
    stored_duration: u64,
    correlation_id: u32,
    /// The id of the stack plus 1, or 0 if there is none.
    stored_stack: u32,
    kind_index: u16,
    pub is_on_gpu: bool,
}

impl Table {
    #[inline]
    pub fn event(&self, row: Row) -> Event {
        let kind = self.kinds[usize::from(row.kind_index)].clone();
        Event {
            start: row.start,
            duration: row.stored_duration.checked_sub(1),
            correlation_id: row.correlation_id,
            kind,
            stack: row.stored_stack.checked_sub(1),
        }
    }

    /// Returns about how much memory the table takes, besides its texts.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.kinds[..]) + size_of_val(&self.rows[..])
    }
}

/// Returns whether `kind` is within the format's limits.
pub fn fits(kind: &EventKind) -> bool {
    match kind {
        // A text was cut before it became UTF-8, in which a character has up to four bytes.
        EventKind::RangeStart(label) | EventKind::Mark(label) | EventKind::ThreadName(label) => {
            label.text.len().max(label.domain.len()) <= 4 * MAX_LABEL_BYTES
        }
        EventKind::Measurement(counts) | EventKind::Sample(counts) => {
            size_of_val(&*counts.values) <= SAFE_BYTES
        }
        _ => true,
    }
}

/// The host, the GPU, NVTX and the samples of stacks each go at their own pace, so a block keeps them apart.
fn lane(kind: &EventKind) -> usize {
    match kind {
        EventKind::Call(_) | EventKind::Allocate(_) | EventKind::Free(_) => 0,
        EventKind::Gpu(_) => 1,
        EventKind::StackSample(_) => 3,
        _ => 2,
    }
}

pub fn encode(events: &[Event]) -> Vec<u8> {
    // Sorting makes the differences small.
    let mut sorted: Vec<&Event> = events.iter().collect();
    sorted.sort_by_key(|event| (lane(&event.kind), event.start));

    let mut kinds = KindColumn::default();
    let [mut indexes, mut ids, mut starts, mut durations, mut stacks] = [const { Vec::new() }; 5];
    let (mut last_id, mut last_end) = (0, 0);
    for event in sorted {
        put(&mut indexes, kinds.index_of(&event.kind));
        put(&mut ids, event.correlation_id.wrapping_sub(last_id) as i32);
        put(&mut starts, event.start.wrapping_sub(last_end) as i64);
        let duration = event.duration.map(|time| time.saturating_add(1));
        put(&mut durations, duration.unwrap_or(0));
        put(&mut stacks, event.stack.map_or(0, |id| id.wrapping_add(1)));
        (last_id, last_end) = (event.correlation_id, event.end());
    }

    let mut bytes = Vec::new();
    put_column(&mut bytes, KINDS, &kinds.bytes);
    put_column(&mut bytes, KIND_INDEXES, &indexes);
    put_column(&mut bytes, CORRELATION_IDS, &ids);
    put_column(&mut bytes, STARTS, &starts);
    put_column(&mut bytes, DURATIONS, &durations);
    if events.iter().any(|event| event.stack.is_some()) {
        put_column(&mut bytes, STACKS, &stacks);
    }
    bytes
}

/// The different kinds of a block. Each has its length first, so a reader can skip an unknown one.
#[derive(Default)]
struct KindColumn {
    bytes: Vec<u8>,
    indexes: FxHashMap<Vec<u8>, u32>,
    scratch: Vec<u8>,
}

impl KindColumn {
    fn index_of(&mut self, kind: &EventKind) -> u32 {
        self.scratch.clear();
        put(&mut self.scratch, Stored(Cow::Borrowed(kind)));
        if let Some(&index) = self.indexes.get(&self.scratch) {
            return index;
        }
        let index = self.indexes.len() as u32;
        self.indexes.insert(self.scratch.clone(), index);
        put(&mut self.bytes, &self.scratch);
        index
    }
}

pub fn put_column(bytes: &mut Vec<u8>, tag: u32, column: &[u8]) {
    put(bytes, (tag, column.len()));
    bytes.extend_from_slice(column);
}

/// Returns `None` if the bytes make no sense.
pub fn decode(mut bytes: &[u8]) -> Option<Table> {
    let (mut table, mut columns, mut stacks) = (Table::default(), [&[][..]; 5], &[][..]);
    while !bytes.is_empty() {
        let (tag, column): (u32, &[u8]) = take(&mut bytes)?;
        match columns.get_mut(tag as usize) {
            Some(known) => *known = column,
            None if tag == STACKS => stacks = column,
            None => table.needs_later_cuprof |= tag < FIRST_OPTIONAL_TAG,
        }
    }
    let [mut kinds, indexes, ids, starts, durations] = columns;

    // Each stored kind gets its index in the table, unless only a later cuprof knows it.
    let mut known_indexes = Vec::new();
    while !kinds.is_empty() && known_indexes.len() < MAX_EVENTS {
        match postcard::from_bytes(take(&mut kinds)?) {
            Ok(Stored(kind)) => known_indexes.push(Some(table.add_kind(kind.into_owned())?)),
            // serde gives this error for a variant that it does not know.
            Err(postcard::Error::SerdeDeCustom) => known_indexes.push(None),
            Err(_) => return None,
        }
    }
    table.needs_later_cuprof |= known_indexes.contains(&None);

    let indexes: Vec<u32> = take_all(indexes)?;
    let indexes = indexes
        .iter()
        .map(|&index| known_indexes.get(index as usize).copied());
    let indexes: Vec<Option<u16>> = indexes.collect::<Option<_>>()?;
    table.add_rows(
        &indexes,
        &take_all(ids)?,
        &take_all(starts)?,
        &take_all(durations)?,
        &take_all(stacks)?,
    )?;
    Some(table)
}

/// Format 1 has a count, and then four columns with no tags. The first has each event's own kind.
pub fn decode_format_1(mut bytes: &[u8]) -> Option<Table> {
    let count = take(&mut bytes).filter(|&count: &usize| count <= MAX_EVENTS)?;
    let mut table = Table::default();
    let mut indexes = Vec::with_capacity(count);
    // Kinds repeat, and no kind's bytes begin another's. So bytes that have been decoded once are
    // only compared, after a lookup by the next eight.
    let mut known: FxHashMap<[u8; 8], (&[u8], u16)> = FxHashMap::default();
    for _ in 0..count {
        let (before, prefix) = (bytes, bytes.first_chunk().copied().unwrap_or_default());
        if let Some(&(kind_bytes, index)) = known.get(&prefix)
            && let Some(rest) = bytes.strip_prefix(kind_bytes)
        {
            bytes = rest;
            indexes.push(Some(index));
        } else {
            let Stored(kind) = take(&mut bytes)?;
            let index = table.add_kind(kind.into_owned())?;
            known.insert(prefix, (&before[..before.len() - bytes.len()], index));
            indexes.push(Some(index));
        }
    }
    let ids = take_several(&mut bytes, count)?;
    let starts = take_several(&mut bytes, count)?;
    let durations = take_several(&mut bytes, count)?;
    table.add_rows(&indexes, &ids, &starts, &durations, &[])?;
    Some(table)
}

impl Table {
    /// Returns the kind's index, or `None` if the kind is too large.
    fn add_kind(&mut self, kind: EventKind) -> Option<u16> {
        if !fits(&kind) {
            return None;
        }
        self.kinds.push(kind);
        u16::try_from(self.kinds.len() - 1).ok()
    }

    /// Leaves out the events that have no kind. Returns `None` if the columns differ in length.
    /// `stacks` may be empty.
    fn add_rows(
        &mut self,
        kind_indexes: &[Option<u16>],
        ids: &[i32],
        starts: &[i64],
        durations: &[u64],
        stacks: &[u32],
    ) -> Option<()> {
        if [ids.len(), starts.len(), durations.len()] != [kind_indexes.len(); 3]
            || ![0, kind_indexes.len()].contains(&stacks.len())
        {
            return None;
        }
        self.rows.reserve_exact(kind_indexes.len());
        let (mut correlation_id, mut last_end) = (0u32, 0u64);
        for (index, &kind_index) in kind_indexes.iter().enumerate() {
            correlation_id = correlation_id.wrapping_add_signed(ids[index]);
            let start = last_end.wrapping_add_signed(starts[index]);
            last_end = start.saturating_add(durations[index].saturating_sub(1));
            if let Some(kind_index) = kind_index {
                self.rows.push(Row {
                    start,
                    stored_duration: durations[index],
                    correlation_id,
                    stored_stack: stacks.get(index).copied().unwrap_or(0),
                    kind_index,
                    is_on_gpu: matches!(self.kinds[usize::from(kind_index)], EventKind::Gpu(_)),
                });
            }
        }
        Some(())
    }
}

fn put(bytes: &mut Vec<u8>, value: impl Serialize) {
    *bytes = postcard::to_extend(&value, mem::take(bytes)).expect("a vector has room");
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

fn take_several<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8], count: usize) -> Option<Vec<T>> {
    let mut values = Vec::with_capacity(count);
    for _ in 0..count {
        values.push(take(bytes)?);
    }
    Some(values)
}

/// Decodes a column of varints, each of which ends with a byte whose highest bit is clear.
fn take_all<'a, T: Deserialize<'a>>(mut column: &'a [u8]) -> Option<Vec<T>> {
    let count = column.iter().filter(|&&byte| byte < 0x80).count();
    if count > MAX_EVENTS {
        return None;
    }
    take_several(&mut column, count)
}
