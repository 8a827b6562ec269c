//! An event, with all that the recording knows about it.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;

use crate::format::{Call, Counts, Event, Kernel, Label, Place, Process, Recording, Task, Work};
use crate::report::gpu_names::GpuNames;
use crate::report::model::Occupancy;
use crate::report::occupancy;

// ANCHOR: sink
/// A format. It gets one process's items after another's, each in the order of time.
pub trait Sink {
    fn add(&mut self, origin: Origin, event: &Event, item: Item) -> Result<()>;

    fn end_process(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    Call(Call),
    Work(Job<'a>),
    /// Even one that turns out not to be in the chosen part.
    RangeStart(&'a Range),
    /// The event has the range's own times.
    Range(&'a Range),
    /// The end of one that is not in that part.
    RangeLeftOut(&'a Range),
    Mark(&'a Label),
    Memory {
        place: Place,
        is_free: bool,
        bytes: u64,
        /// What the process has there afterwards.
        level: u64,
    },
    /// What the process has there, after changes that were left out.
    Level(Place, u64),
    Sample(&'a Counts),
}
// ANCHOR_END: sink

#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub recording: &'a Recording,
    /// For samples, the recording's sampler.
    pub process: &'a Process,
    pub thread_names: &'a HashMap<u32, String>,
    /// The process's rank, as in the report.
    pub rank: Option<u32>,
    pub gpus: &'a GpuNames,
}

/// A kernel, a copy, a memset or a whole graph.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub work: Work,
    /// As in the report's kernels or copies.
    pub name: &'a str,
    pub launch: Option<&'a Launch>,
    pub counts: Option<&'a Counts>,
}

/// A call that started work.
#[derive(Debug)]
pub struct Launch {
    pub start: u64,
    pub thread: u32,
    /// Whether it was an [`Item::Call`].
    pub is_exported: bool,
    /// Those that it was in, from the outermost.
    pub ranges: Rc<[Rc<Range>]>,
}

#[derive(Debug)]
pub struct Range {
    /// Its number among the process's.
    pub number: u64,
    pub start: u64,
    /// As in the report.
    pub name: String,
    pub label: Label,
}

impl Origin<'_> {
    pub fn host(&self) -> Option<&str> {
        self.recording.run.as_ref().map(|run| &*run.host)
    }

    /// When the recording's clock read 0, in nanoseconds since 1970.
    pub fn started(&self) -> Option<u64> {
        self.recording.run.as_ref().map(|run| run.started)
    }
}

impl Job<'_> {
    pub fn kind(&self) -> &'static str {
        match self.work.task {
            Task::Kernel(_) => "kernel",
            Task::Copy { .. } => "copy",
            Task::Memset { .. } => "memset",
            Task::Graph => "graph",
        }
    }

    pub fn ranges(&self) -> &[Rc<Range>] {
        self.launch.map_or(&[], |launch| &launch.ranges)
    }

    pub fn occupancy(&self, kernel: &Kernel, process: &Process) -> Option<Occupancy> {
        occupancy::of(kernel, process.devices.get(&self.work.device)?)
    }
}
