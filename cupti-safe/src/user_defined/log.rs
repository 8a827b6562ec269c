//! What a finished trace recorded.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::table::Table;
use super::{Field, FieldValue, RecordKind};
use crate::activity::Loss;

/// The records of a finished [`FieldTrace`](super::FieldTrace). The log depends on nothing of
/// CUPTI's, and [`capture`](crate::capture) can save it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldLog {
    pub(super) tables: Vec<Table>,
    pub(super) loss: Loss,
}

impl FieldLog {
    /// Returns the records kind by kind, and those of one kind in the order that CUPTI gave them.
    pub fn records(&self) -> impl Iterator<Item = FieldRecord<'_>> {
        (self.tables.iter())
            .flat_map(|table| table.rows().map(move |row| FieldRecord { table, row }))
    }

    /// Returns what the log lacks. A record counts as untimed only if one of its times was chosen.
    #[doc(alias = "cuptiActivityGetNumDroppedRecords_v2")]
    pub fn loss(&self) -> Loss {
        self.loss
    }

    /// Returns how many bytes of CUPTI's buffers the records took, with their padding.
    pub fn bytes(&self) -> u64 {
        let sizes = self.tables.iter().map(|table| table.bytes);
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns how many bytes CUPTI wrote for each record of `kind`, or `None` if there is no such
    /// record.
    pub fn bytes_per_record(&self, kind: RecordKind) -> Option<u64> {
        let table = self.tables.iter().find(|table| table.kind == kind)?;
        table.bytes.checked_div(table.rows().len() as u64)
    }
}

/// One record of a [`FieldLog`].
#[derive(Clone, Copy)]
pub struct FieldRecord<'log> {
    table: &'log Table,
    row: &'log [u64],
}

impl<'log> FieldRecord<'log> {
    /// Returns what the record describes.
    pub fn kind(self) -> RecordKind {
        self.table.kind
    }

    /// Returns a field's value. Returns `None` if the field belongs to another kind of record, if
    /// it was not chosen, or if CUPTI does not know its value.
    pub fn get<T: FieldValue<'log>>(self, field: Field<T>) -> Option<T> {
        if field.kind != self.kind() {
            return None;
        }
        T::from_stored(self.table.value(self.row, field.id)?, &self.table.texts)
    }

    /// Returns the time from `START` to `END`, if both were chosen and are known.
    pub fn duration(self) -> Option<Duration> {
        self.table.duration(self.row)
    }
}

impl fmt::Debug for FieldRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ", self.kind())?;
        let values = self.table.field_ids.iter().zip(self.row);
        f.debug_map().entries(values).finish()
    }
}
