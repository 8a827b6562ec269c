//! Parquet, for querying many recordings at once. Its texts are exactly the recording's.

use std::io::Write;
use std::mem;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnDescPtr;
use rustc_hash::FxHashMap;

use super::columns::{COLUMNS, Column, Row, Sheet};
use crate::export::pipeline::Pipeline;

/// A group of rows is held in memory until it reaches one of these.
const MAX_ROWS: usize = 1 << 16;
const MAX_TEXT_BYTES: usize = 16 << 20;
/// The values of these columns seldom repeat, so a dictionary would only cost time.
const UNIQUE_COLUMNS: [&str; 3] = ["start_ns", "start_unix_ns", "id"];

#[derive(Debug)]
pub struct Parquet<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    group: RowGroup,
    encoding: Pipeline<Vec<EncodedColumn>>,
}

#[derive(Debug)]
struct RowGroup {
    rows: usize,
    columns: [Values; COLUMNS.len()],
    texts: Texts,
}

/// One column of a group. It uses the list of its own type, which has no place for a null.
#[derive(Debug, Default)]
struct Values {
    /// The texts are indexes into the group's [`Texts`].
    texts: Vec<u32>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
    /// For each value or null, how many levels of the column's type are there.
    definitions: Vec<i16>,
    /// In a list, this is 0 for the first of a row and 1 for the others.
    repetitions: Vec<i16>,
}

/// The different texts of a group, which are long and few.
#[derive(Debug, Default)]
struct Texts {
    list: Vec<ByteArray>,
    indexes: FxHashMap<String, u32>,
    bytes: usize,
}

type EncodedColumn = (Bytes, ColumnCloseResult);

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
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for name in UNIQUE_COLUMNS {
            properties = properties.set_column_dictionary_enabled(name.into(), false);
        }
        Ok(Self {
            writer: SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?,
            group: RowGroup::new(),
            encoding: Pipeline::new(),
        })
    }

    fn end_group(&mut self) -> Result<()> {
        let group = mem::replace(&mut self.group, RowGroup::new());
        let descriptions = self.writer.schema_descr().columns().to_vec();
        let properties = self.writer.properties().clone();
        let encode = move || {
            let columns = group.columns.into_iter().zip(descriptions);
            columns
                .map(|(values, column)| values.encode(&group.texts, column, properties.clone()))
                .collect()
        };
        match self.encoding.push(encode)? {
            Some(columns) => self.append(columns),
            None => Ok(()),
        }
    }

    fn append(&mut self, columns: Vec<EncodedColumn>) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for (bytes, description) in columns {
            group.append_column(&bytes, description)?;
        }
        group.close()?;
        Ok(())
    }
}

impl<W: Write + Send> Sheet for Parquet<W> {
    fn write(&mut self, row: &Row) -> Result<()> {
        let group = &mut self.group;
        for (&(_, column), values) in COLUMNS.iter().zip(&mut group.columns) {
            let level = values.push(column, row, &mut group.texts);
            values.definitions.push(level.unwrap_or(0));
        }
        group.rows += 1;
        if group.rows >= MAX_ROWS || group.texts.bytes >= MAX_TEXT_BYTES {
            self.end_group()?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        if self.group.rows > 0 {
            self.end_group()?;
        }
        while let Some(columns) = self.encoding.pop()? {
            self.append(columns)?;
        }
        self.writer.close()?;
        Ok(())
    }
}

impl RowGroup {
    fn new() -> Self {
        Self {
            rows: 0,
            columns: COLUMNS.map(|_| Values::default()),
            texts: Texts::default(),
        }
    }
}

impl Texts {
    fn index_of(&mut self, text: &str) -> u32 {
        self.indexes
            .get(text)
            .copied()
            .unwrap_or_else(|| self.add(text))
    }

    fn add(&mut self, text: &str) -> u32 {
        let index = self.list.len() as u32;
        self.bytes += text.len();
        self.list.push(text.into());
        self.indexes.insert(text.into(), index);
        index
    }
}

impl Values {
    /// Adds the row's cell, and returns the definition level of its last value, or `None` for a null.
    fn push(&mut self, column: Column, row: &Row, texts: &mut Texts) -> Option<i16> {
        match column {
            Column::Text(read) => self.texts.push(texts.index_of(read(row)?)),
            // Spark has no unsigned integers.
            Column::Integer(read) => self
                .integers
                .push(read(row)?.try_into().unwrap_or(i64::MAX)),
            Column::Real(read) => self.reals.push(read(row)?),
            Column::Flag(read) => self.flags.push(read(row)?),
            Column::Ranges => return self.push_ranges(row, texts),
        }
        Some(1)
    }

    /// An empty list has the level 1, and a name in a list has the level 2.
    fn push_ranges(&mut self, row: &Row, texts: &mut Texts) -> Option<i16> {
        self.repetitions.push(0);
        let ranges = row.ranges?;
        for (index, range) in ranges.iter().enumerate() {
            self.texts.push(texts.index_of(&range.name));
            if index > 0 {
                self.definitions.push(2);
                self.repetitions.push(1);
            }
        }
        Some(if ranges.is_empty() { 1 } else { 2 })
    }

    fn encode(
        self,
        texts: &Texts,
        column: ColumnDescPtr,
        properties: WriterPropertiesPtr,
    ) -> Result<EncodedColumn> {
        let mut out = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut out));
        let mut writer = get_column_writer(column, properties, pages);
        let definitions = Some(&self.definitions[..]);
        let repetitions = Some(&self.repetitions[..]).filter(|levels| !levels.is_empty());
        match &mut writer {
            ColumnWriter::ByteArrayColumnWriter(typed) => {
                let indexes = self.texts.iter();
                let values: Vec<_> = indexes
                    .map(|&index| texts.list[index as usize].clone())
                    .collect();
                typed.write_batch(&values, definitions, repetitions)
            }
            ColumnWriter::Int64ColumnWriter(typed) => {
                typed.write_batch(&self.integers, definitions, None)
            }
            ColumnWriter::DoubleColumnWriter(typed) => {
                typed.write_batch(&self.reals, definitions, None)
            }
            ColumnWriter::BoolColumnWriter(typed) => {
                typed.write_batch(&self.flags, definitions, None)
            }
            _ => unreachable!("the schema has no other type"),
        }?;
        let description = writer.close()?;
        Ok((out.into_inner()?.into(), description))
    }
}
