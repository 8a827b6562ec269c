//! The columns of CSV and Parquet. Users' queries rely on them: add at the end, but never rename.

use std::rc::Rc;

use anyhow::Result;
use cuprof_analysis::GpuNames;
use cuprof_analysis::join::Range;
use cuprof_format::{Frame, Kernel};

/// A format of rows.
pub trait Sheet {
    fn write(&mut self, row: &Row) -> Result<()>;
    fn finish(self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    pub file: &'a str,
    pub host: Option<&'a str>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub kind: &'a str,
    pub name: &'a str,
    pub start: Option<u64>,
    pub duration: Option<u64>,
    pub unix_start: Option<u64>,
    pub id: Option<u32>,
    pub thread: Option<u32>,
    pub device: Option<u8>,
    pub stream: Option<u32>,
    pub graph: Option<u32>,
    pub ranges: Option<&'a Rc<[Rc<Range>]>>,
    pub kernel: Option<Kernel>,
    pub occupancy: Option<f64>,
    pub bytes: Option<u64>,
    pub is_pageable: Option<bool>,
    pub value: Option<f64>,
    pub unit: Option<&'a str>,
    pub symbol: Option<&'a str>,
    pub stream_name: Option<&'a str>,
    /// These say which GPU `device` is.
    pub gpus: Option<&'a GpuNames>,
    /// The frame that the row's time is charged to.
    pub frame: Option<&'a Frame>,
    pub operation: Option<&'a str>,
    pub step: Option<usize>,
    /// What `--explain` says, in words.
    pub text: Option<&'a str>,
}

/// A column's type, and how to read it from a row.
#[derive(Clone, Copy, Debug)]
pub enum Column {
    Text(for<'a> fn(&Row<'a>) -> Option<&'a str>),
    Integer(fn(&Row) -> Option<u64>),
    Real(fn(&Row) -> Option<f64>),
    Flag(fn(&Row) -> Option<bool>),
    /// This column lists the names of the row's ranges.
    Ranges,
}

use Column::*;

pub const COLUMNS: [(&str, Column); 39] = [
    ("file", Text(|row| Some(row.file))),
    ("host", Text(|row| row.host)),
    ("pid", Integer(|row| row.pid.map(u64::from))),
    ("rank", Integer(|row| row.rank.map(u64::from))),
    ("kind", Text(|row| Some(row.kind))),
    ("name", Text(|row| Some(row.name))),
    ("start_ns", Integer(|row| row.start)),
    ("duration_ns", Integer(|row| row.duration)),
    ("start_unix_ns", Integer(|row| row.unix_start)),
    ("id", Integer(|row| row.id.map(u64::from))),
    ("thread", Integer(|row| row.thread.map(u64::from))),
    ("device", Integer(|row| row.device.map(u64::from))),
    ("stream", Integer(|row| row.stream.map(u64::from))),
    ("graph", Integer(|row| row.graph.map(u64::from))),
    ("inner_range", Text(|row| Some(&row.ranges?.last()?.name))),
    ("ranges", Ranges),
    ("grid_x", Integer(|row| Some(row.kernel?.grid[0].into()))),
    ("grid_y", Integer(|row| Some(row.kernel?.grid[1].into()))),
    ("grid_z", Integer(|row| Some(row.kernel?.grid[2].into()))),
    ("block_x", Integer(|row| Some(row.kernel?.block[0].into()))),
    ("block_y", Integer(|row| Some(row.kernel?.block[1].into()))),
    ("block_z", Integer(|row| Some(row.kernel?.block[2].into()))),
    (
        "registers",
        Integer(|row| Some(row.kernel?.registers.into())),
    ),
    (
        "shared_bytes",
        Integer(|row| Some(row.kernel?.shared_bytes.into())),
    ),
    ("occupancy_percent", Real(|row| row.occupancy)),
    ("bytes", Integer(|row| row.bytes)),
    ("pageable", Flag(|row| row.is_pageable)),
    ("value", Real(|row| row.value)),
    ("unit", Text(|row| row.unit)),
    ("symbol", Text(|row| row.symbol)),
    ("stream_name", Text(|row| row.stream_name)),
    (
        "gpu",
        Integer(|row| Some(row.gpus?.number(row.device?).into())),
    ),
    ("gpu_uuid", Text(|row| row.gpus?.uuid(row.device?))),
    ("source_file", Text(|row| row.frame?.file.as_deref())),
    ("line", Integer(|row| row.frame?.line.map(u64::from))),
    ("function", Text(|row| Some(&row.frame?.function))),
    ("step", Integer(|row| Some(row.step? as u64))),
    ("operation", Text(|row| row.operation)),
    ("text", Text(|row| row.text)),
];
