//! The stored records of one kind. These types are part of a capture's format.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, NulError};
use std::time::Duration;

use cupti_sys::API_FIELD_CBID;
use serde::{Deserialize, Serialize};

use super::RecordKind;
use crate::{Name, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Table {
    pub kind: RecordKind,
    /// The chosen fields, in the order that each row has them.
    pub field_ids: Vec<u32>,
    /// The rows, one after the other. A name is stored as its key in `texts`.
    pub values: Vec<u64>,
    pub texts: Texts,
    /// The stored records took this many bytes of CUPTI's buffers.
    pub bytes: u64,
}

impl Table {
    pub fn new(kind: RecordKind, field_ids: Vec<u32>) -> Self {
        Self {
            kind,
            field_ids,
            values: Vec::new(),
            texts: Texts::default(),
            bytes: 0,
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u64]> {
        // Only an edited capture can have no fields.
        self.values.chunks_exact(self.field_ids.len().max(1))
    }

    pub fn value(&self, row: &[u64], id: u32) -> Option<u64> {
        let column = self.field_ids.iter().position(|&chosen| chosen == id)?;
        row.get(column).copied()
    }

    pub fn duration(&self, row: &[u64]) -> Option<Duration> {
        let time = |id| Timestamp::if_known(self.value(row, id)?);
        let [start, end] = self.kind.time_ids().map(time);
        end?.duration_since(start?)
    }

    /// Returns how many rows lack a time that was chosen, or end before they start.
    pub fn count_untimed(&self) -> u64 {
        let is_untimed = |row: &&[u64]| match self.kind.time_ids().map(|id| self.value(row, id)) {
            [Some(_), Some(_)] => self.duration(row).is_none(),
            times => times.contains(&Some(0)),
        };
        self.rows().filter(is_untimed).count() as u64
    }

    /// Asks CUPTI for the name of each function that was called, so that a capture has the names.
    pub fn name_functions(&mut self) {
        let Some(api) = self.kind.api() else { return };
        let called = |row| self.value(row, API_FIELD_CBID.0);
        let ids: BTreeSet<_> = self.rows().filter_map(called).collect();
        for id in ids {
            let name = u32::try_from(id).ok().and_then(|id| api.function_name(id));
            if let Some(name) = name.and_then(|name| CString::new(name).ok()) {
                self.texts.insert(id, &name);
            }
        }
    }
}

/// The names that a table's rows refer to. No path outside the module leads to this type, which
/// seals [`FieldValue`](super::FieldValue).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Texts(BTreeMap<u64, Text>);

impl Texts {
    pub(super) fn insert(&mut self, key: u64, text: &CStr) {
        self.0.insert(key, Text(text.to_owned()));
    }

    pub(super) fn get(&self, key: u64) -> Option<Name<'_>> {
        self.0.get(&key).map(|text| Name(&text.0))
    }
}

/// A C string that is saved as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Text(CString);

impl TryFrom<String> for Text {
    type Error = NulError;

    fn try_from(text: String) -> Result<Self, NulError> {
        CString::new(text).map(Self)
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.0.to_string_lossy().into_owned()
    }
}
