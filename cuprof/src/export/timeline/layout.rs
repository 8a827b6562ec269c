//! Putting the processes of several recordings on one timeline.

use std::collections::HashSet;
use std::{mem, ptr};

use anyhow::Result;

use super::canvas::Canvas;
use super::painter::Painter;
use crate::export::item::{Item, Origin, Sink};
use crate::format::Event;
use crate::report::model::Report;
use crate::table::clipped;

/// Linux gives no process an id as high as this.
const FIRST_SPARE_GROUP: u32 = 1 << 23;

#[derive(Debug)]
pub struct Layout<C> {
    painter: Painter<C>,
    /// When the earliest of the recordings started, by the wall clock. It is the timeline's 0.
    zero: u64,
    groups: HashSet<u32>,
    /// A process gets its group with its first item.
    has_group: bool,
}

impl<C: Canvas> Layout<C> {
    pub fn new(canvas: C, report: &Report) -> Self {
        let starts = report.recordings.iter().filter_map(|it| it.start_unix_ns);
        Self {
            painter: Painter::new(canvas),
            zero: starts.min().unwrap_or(0),
            groups: HashSet::new(),
            has_group: false,
        }
    }

    /// Viewers show a group's id as a process's. But on two hosts, two processes can have one id.
    fn start_group(&mut self, origin: Origin) -> Result<()> {
        let pid = origin.process.identity.pid;
        let group = match (1..FIRST_SPARE_GROUP).contains(&pid) && !self.groups.contains(&pid) {
            true => pid,
            false => FIRST_SPARE_GROUP + self.groups.len() as u32,
        };
        self.groups.insert(group);
        let offset = origin.started().unwrap_or(0).saturating_sub(self.zero);
        self.painter.start_process(origin, group, offset);
        self.painter.canvas.group(group, &name_of(origin))
    }
}

impl<C: Canvas> Sink for Layout<C> {
    fn add(&mut self, origin: Origin, event: &Event, item: Item) -> Result<()> {
        if !mem::replace(&mut self.has_group, true) {
            self.start_group(origin)?;
        }
        self.painter.add(origin, event, item)
    }

    fn end_process(&mut self) -> Result<()> {
        self.has_group = false;
        self.painter.end_process()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.painter.canvas.finish()
    }
}

fn name_of(origin: Origin) -> String {
    let (identity, host) = (&origin.process.identity, origin.host().unwrap_or("?"));
    if ptr::eq(origin.process, &origin.recording.sampler) {
        return format!("GPU counters of {host}");
    }
    let rank = origin.rank.map(|it| format!("rank {it}: "));
    let (command, pid) = (clipped(&identity.command, 60), identity.pid);
    format!("{}{command} ({pid} on {host})", rank.unwrap_or_default())
}
