//! Turns completed buffers into tables, and counts what it cannot keep.

use std::ffi::{CStr, CString};
use std::ptr;

use cupti_sys::CUpti_BufferCallbackCompleteInfo;
use rustc_hash::FxHashMap;

use super::FieldLog;
use super::layout::{self, KIND_BYTES, Layout, read_number};
use super::table::Table;
use crate::Name;
use crate::activity::Loss;

/// A row has this key for a name that CUPTI did not give.
const NO_NAME: u64 = 0;

#[derive(Debug)]
pub(super) struct Decoder {
    kinds: Vec<KindDecoder>,
    /// The tables may grow by this many bytes.
    room: usize,
    dropped: u64,
    damaged_buffers: u64,
}

#[derive(Debug)]
struct KindDecoder {
    table: Table,
    /// The latest layout. It also serves a buffer that has none, since the fields never change.
    layout: Option<Layout>,
    name_keys: FxHashMap<CString, u64>,
}

impl Decoder {
    pub fn new(tables: impl Iterator<Item = Table>, memory_limit: usize) -> Self {
        let kinds = tables.map(|table| KindDecoder {
            table,
            layout: None,
            name_keys: FxHashMap::default(),
        });
        Self {
            kinds: kinds.collect(),
            room: memory_limit,
            dropped: 0,
            damaged_buffers: 0,
        }
    }

    /// # Safety
    ///
    /// CUPTI has passed `info` and the records in `bytes` to the running "buffer completed"
    /// callback, for the subscriber that chose this decoder's fields.
    pub unsafe fn add_buffer(
        &mut self,
        mut bytes: &[u8],
        info: Option<&CUpti_BufferCallbackCompleteInfo>,
    ) {
        for kind in &mut self.kinds {
            // SAFETY: the caller keeps the contract above.
            if let Some(raw) = unsafe { layout::find(info, kind.table.kind.raw().0) } {
                // SAFETY: `raw` comes from `find`.
                kind.layout = unsafe { Layout::check(raw, &kind.table) };
            }
        }
        while !bytes.is_empty() {
            // SAFETY: `bytes` starts at a record of CUPTI's.
            let Some(rest) = (unsafe { self.add_record(bytes) }) else {
                self.damaged_buffers += 1;
                return;
            };
            bytes = rest;
        }
    }

    /// Returns the bytes after the first record, or `None` if that record cannot be read.
    ///
    /// # Safety
    ///
    /// `bytes` starts at a record of the buffer that is being completed, or of its copy.
    unsafe fn add_record<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let raw_kind = read_number(bytes.get(KIND_BYTES)?);
        let is_its_kind = |kind: &&mut KindDecoder| u64::from(kind.table.kind.raw().0) == raw_kind;
        let KindDecoder {
            table,
            layout,
            name_keys,
        } = self.kinds.iter_mut().find(is_its_kind)?;
        let layout = layout.as_ref()?;
        let (record, rest) = bytes.split_at_checked(layout.record_size)?;

        let Some(room) = self
            .room
            .checked_sub(size_of::<u64>() * layout.fields.len())
        else {
            self.dropped += 1;
            return Some(rest);
        };
        self.room = room;
        for (&id, place) in table.field_ids.iter().zip(&layout.fields) {
            let mut value = read_number(&record[place.clone()]);
            if table.kind.is_string(id) {
                // SAFETY: the buffer began as zeroes, so the field is null or is CUPTI's string,
                // which lives at least until the callback returns.
                let name = unsafe { Name::from_ptr(ptr::with_exposed_provenance(value as usize)) };
                let name: &CStr = name.mangled();
                value = match name_keys.get(name) {
                    Some(&key) => key,
                    None if name.is_empty() => NO_NAME,
                    None => {
                        let key = NO_NAME + 1 + name_keys.len() as u64;
                        name_keys.insert(name.to_owned(), key);
                        table.texts.insert(key, name);
                        self.room = self.room.saturating_sub(2 * name.count_bytes());
                        key
                    }
                };
            }
            table.values.push(value);
        }
        table.bytes += record.len() as u64;
        Some(rest)
    }

    /// Makes the log. This method calls CUPTI, so no lock of the buffer callbacks may be held.
    pub fn into_log(self, dropped_by_cupti: Option<u64>, unreturned_buffers: usize) -> FieldLog {
        let mut tables: Vec<_> = self.kinds.into_iter().map(|kind| kind.table).collect();
        tables.iter_mut().for_each(Table::name_functions);
        let dropped = dropped_by_cupti.map(|count| count + self.dropped);
        let untimed = tables.iter().map(Table::count_untimed).sum();
        let loss = Loss::new(dropped, unreturned_buffers).with(untimed, self.damaged_buffers);
        FieldLog { tables, loss }
    }
}
