//! CSV, which people open in a spreadsheet or print in a terminal.

use std::io::Write;
use std::rc::Rc;

use anyhow::Result;
use cuprof_analysis::join::Range;

use super::columns::{COLUMNS, Column, Row, Sheet};
use crate::export::memo::Memo;
use crate::terminal::{escaped, escaped_json};

#[derive(Debug)]
pub struct Csv<W> {
    out: W,
    line: Vec<u8>,
    text_cells: Memo<String>,
    real_cells: Memo<String>,
    /// The latest list of ranges, which the next rows mostly share, and its cell.
    latest_ranges: Option<(Rc<[Rc<Range>]>, String)>,
}

impl<W: Write> Csv<W> {
    pub fn new(mut out: W) -> Result<Self> {
        writeln!(out, "{}", COLUMNS.map(|(name, _)| name).join(","))?;
        Ok(Self {
            out,
            line: Vec::new(),
            text_cells: Memo::default(),
            real_cells: Memo::default(),
            latest_ranges: None,
        })
    }

    /// Appends the row's cell to the line, or returns `None` if the cell is empty.
    fn add_cell(&mut self, column: Column, row: &Row) -> Option<()> {
        let mut digits = itoa::Buffer::new();
        let cell: &str = match column {
            Column::Text(read) => {
                let text = read(row)?;
                self.text_cells
                    .get(text.as_bytes(), || quoted(harmless(text)))
            }
            Column::Integer(read) => digits.format(read(row)?),
            Column::Real(read) => {
                let number = read(row)?;
                self.real_cells
                    .get(&number.to_ne_bytes(), || number.to_string())
            }
            Column::Flag(read) => ["false", "true"][usize::from(read(row)?)],
            Column::Ranges => {
                let ranges = row.ranges?;
                self.latest_ranges
                    .take_if(|(latest, _)| !Rc::ptr_eq(latest, ranges));
                let new = || (ranges.clone(), cell_of_ranges(ranges));
                &self.latest_ranges.get_or_insert_with(new).1
            }
        };
        self.line.extend_from_slice(cell.as_bytes());
        Some(())
    }
}

impl<W: Write> Sheet for Csv<W> {
    fn write(&mut self, row: &Row) -> Result<()> {
        self.line.clear();
        for &(_, column) in &COLUMNS {
            self.add_cell(column, row);
            self.line.push(b',');
        }
        self.line.pop();
        self.line.push(b'\n');
        Ok(self.out.write_all(&self.line)?)
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

fn cell_of_ranges(ranges: &[Rc<Range>]) -> String {
    let names: serde_json::Value = ranges.iter().map(|range| &*range.name).collect();
    quoted(escaped_json(&names.to_string()).replace(';', r"\u003b"))
}

/// A spreadsheet runs a cell that starts like a formula, even in quotes, but not one that starts
/// with an apostrophe. A text that has its own gets another, so that a script can take the first away.
fn harmless(text: &str) -> String {
    // In many countries, a semicolon starts a cell.
    let text = escaped(text).replace(';', r"\u{3b}");
    if text.trim_start().starts_with(['=', '+', '-', '@', '\'']) {
        format!("'{text}")
    } else {
        text
    }
}

/// The cell has no line break, since those have been escaped.
fn quoted(cell: String) -> String {
    if cell.contains([',', '"']) {
        format!("\"{}\"", cell.replace('"', "\"\""))
    } else {
        cell
    }
}
