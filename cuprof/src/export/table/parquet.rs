//! Parquet, for querying many recordings at once. Its texts are exactly the recording's.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;

use super::Sheet;
use super::columns::{COLUMNS, Column, Row};

/// A group of rows is held in memory until it reaches one of these.
const MAX_ROWS: usize = 1 << 16;
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct Parquet<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    rows: usize,
    columns: [Values; COLUMNS.len()],
    texts: Texts,
}

/// One column of a group. It uses the list of its own type, which has no place for a null.
#[derive(Debug, Default)]
struct Values {
    texts: Vec<ByteArray>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
    /// For each value or null, how many levels of the column's type are there.
    definitions: Vec<i16>,
    /// In a list, 0 for the first of a row and 1 for the others.
    repetitions: Vec<i16>,
}

/// Rows share their texts, which are long and few.
#[derive(Debug, Default)]
struct Texts {
    known: FxHashMap<String, ByteArray>,
    bytes: usize,
}

impl Texts {
    fn share(&mut self, text: &str) -> ByteArray {
        self.known.get(text).cloned().unwrap_or_else(|| {
            self.bytes += text.len();
            self.known.entry(text.into()).or_insert(text.into()).clone()
        })
    }
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W) -> Result<Self> {
        let fields = COLUMNS.map(|(name, column)| match column {
            Column::Text(_) => format!("optional binary {name} (STRING);"),
            Column::Integer(_) => format!("optional int64 {name};"),
            Column::Real(_) => format!("optional double {name};"),
            Column::Flag(_) => format!("optional boolean {name};"),
            Column::Ranges => format!(
                "optional group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
            ),
        });
        let schema = parse_message_type(&format!("message cuprof {{ {} }}", fields.concat()))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(Self {
            writer: SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?,
            rows: 0,
            columns: COLUMNS.map(|_| Values::default()),
            texts: Texts::default(),
        })
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for ((_, column), values) in COLUMNS
            .iter()
            .zip(self.columns.each_mut().map(std::mem::take))
        {
            let out = group.next_column()?.context("the schema lacks a column")?;
            match column {
                Column::Text(_) | Column::Ranges => {
                    values.write::<ByteArrayType>(&values.texts, out)
                }
                Column::Integer(_) => values.write::<Int64Type>(&values.integers, out),
                Column::Real(_) => values.write::<DoubleType>(&values.reals, out),
                Column::Flag(_) => values.write::<BoolType>(&values.flags, out),
            }?;
        }
        group.close()?;
        (self.rows, self.texts) = Default::default();
        Ok(())
    }
}

impl<W: Write + Send> Sheet for Parquet<W> {
    fn write(&mut self, row: &Row) -> Result<()> {
        // Spark has no unsigned integers.
        let signed = |number: u64| number.try_into().unwrap_or(i64::MAX);
        for (&(_, column), it) in COLUMNS.iter().zip(&mut self.columns) {
            let is_there = match column {
                Column::Text(read) => read(row).map(|text| it.texts.push(self.texts.share(text))),
                Column::Integer(read) => read(row).map(|number| it.integers.push(signed(number))),
                Column::Real(read) => read(row).map(|number| it.reals.push(number)),
                Column::Flag(read) => read(row).map(|flag| it.flags.push(flag)),
                Column::Ranges => {
                    it.push_ranges(row, &mut self.texts);
                    continue;
                }
            };
            it.definitions.push(is_there.is_some().into());
        }
        self.rows += 1;
        if self.rows >= MAX_ROWS || self.texts.bytes >= MAX_TEXT_BYTES {
            self.write_group()?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        if self.rows > 0 {
            self.write_group()?;
        }
        self.writer.close()?;
        Ok(())
    }
}

impl Values {
    /// A null has 0 levels, an empty list 1, and a name in a list 2.
    fn push_ranges(&mut self, row: &Row, texts: &mut Texts) {
        let ranges = row.ranges.map_or(&[][..], |ranges| ranges);
        if ranges.is_empty() {
            self.definitions.push(row.ranges.is_some().into());
            self.repetitions.push(0);
        }
        for (index, range) in ranges.iter().enumerate() {
            self.texts.push(texts.share(&range.name));
            self.definitions.push(2);
            self.repetitions.push((index > 0).into());
        }
    }

    fn write<T: DataType>(&self, values: &[T::T], mut out: SerializedColumnWriter) -> Result<()> {
        let repetitions = Some(&self.repetitions[..]).filter(|it| !it.is_empty());
        (out.typed::<T>()).write_batch(values, Some(&self.definitions), repetitions)?;
        Ok(out.close()?)
    }
}
