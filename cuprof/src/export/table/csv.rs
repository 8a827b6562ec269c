//! CSV, which people open in a spreadsheet or print in a terminal.

use std::io::{self, Write};

use anyhow::Result;
use csv::{ErrorKind, Writer};

use super::Sheet;
use super::columns::{COLUMNS, Column, Row};
use crate::terminal::{escaped, escaped_json};

#[derive(Debug)]
pub struct Csv<W: Write>(Writer<W>);

impl<W: Write> Csv<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut writer = Writer::from_writer(out);
        writer.write_record(COLUMNS.map(|(name, _)| name))?;
        Ok(Self(writer))
    }
}

impl<W: Write> Sheet for Csv<W> {
    fn write(&mut self, row: &Row) -> Result<()> {
        let cells = COLUMNS.iter().map(|&(_, column)| match column {
            Column::Text(read) => read(row).map(harmless),
            Column::Integer(read) => read(row).map(|it| it.to_string()),
            Column::Real(read) => read(row).map(|it| it.to_string()),
            Column::Flag(read) => read(row).map(|it| it.to_string()),
            Column::Ranges => row.ranges.map(|ranges| {
                let names = serde_json::Value::from_iter(ranges.iter().map(|it| &*it.name));
                escaped_json(&names.to_string()).replace(';', r"\u003b")
            }),
        });
        let written = self.0.write_record(cells.map(Option::unwrap_or_default));
        Ok(written.map_err(|error| match error.into_kind() {
            ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })?)
    }

    fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

/// A spreadsheet runs a cell that starts like a formula, even in quotes, but not one that starts
/// with an apostrophe. One that has its own gets another, so that a script can take the first away.
fn harmless(text: &str) -> String {
    // In many countries, a semicolon starts a cell.
    let text = escaped(text).replace(';', r"\u{3b}");
    match text.trim_start().starts_with(['=', '+', '-', '@', '\'']) {
        true => format!("'{text}"),
        false => text,
    }
}
