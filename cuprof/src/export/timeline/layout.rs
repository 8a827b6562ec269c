//! Putting the processes of several recordings on one timeline.

use std::collections::HashSet;
use std::{mem, ptr};

use anyhow::Result;

use super::trace_writer::TraceWriter;
use super::track_builder::TrackBuilder;
use crate::export::sink::{Origin, Sink};
use cuprof_analysis::clipping::clipped;
use cuprof_analysis::gap_charges::GapCharges;
use cuprof_analysis::join::{Item, SampledTimes, Selection};
use cuprof_format::{Counts, Event};

/// Linux gives no process an id as high as this.
const FIRST_SPARE_GROUP: u32 = 1 << 23;

pub struct Layout<W: TraceWriter> {
    track_builder: TrackBuilder<W>,
    groups: HashSet<u32>,
    /// A process gets its group with its first item.
    has_group: bool,
    /// The current process's gaps are followed only if the format shows them.
    gaps: Option<GapCharges>,
}

impl<W: TraceWriter> Layout<W> {
    pub fn new(writer: W) -> Self {
        Self {
            track_builder: TrackBuilder::new(writer),
            groups: HashSet::new(),
            has_group: false,
            gaps: None,
        }
    }

    /// Viewers show a group's id as a process's. But on two hosts, two processes can have one id.
    fn ensure_group(&mut self, origin: &Origin) -> Result<()> {
        if mem::replace(&mut self.has_group, true) {
            return Ok(());
        }
        let pid = origin.process.identity.pid;
        let group = if (1..FIRST_SPARE_GROUP).contains(&pid) && !self.groups.contains(&pid) {
            pid
        } else {
            FIRST_SPARE_GROUP + self.groups.len() as u32
        };
        self.groups.insert(group);
        self.track_builder
            .start_process(origin, group, origin.timeline_offset);
        self.track_builder.writer.group(group, &name_of(origin))
    }
}

impl<W: TraceWriter> Sink for Layout<W> {
    fn start_process(&mut self, origin: &Origin) {
        self.has_group = false;
        self.gaps = W::SHOWS_IDLE_TIME.then(|| GapCharges::new(origin.recording));
    }

    fn observe(
        &mut self,
        origin: &Origin,
        selection: &Selection,
        event: &Event,
        item: Item,
    ) -> Result<()> {
        let Some(gaps) = &mut self.gaps else {
            return Ok(());
        };
        let mut charges = gaps.add(origin.process, selection, event, item);
        if charges.is_empty() {
            return Ok(());
        }
        self.ensure_group(origin)?;
        self.track_builder.add_gaps(origin, event, &mut charges)
    }

    fn add_coverage(&mut self, origin: &Origin, times: &SampledTimes) -> Result<()> {
        if self.has_group {
            self.track_builder.add_coverage(origin, times.bounds())?;
        }
        Ok(())
    }

    fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()> {
        self.ensure_group(origin)?;
        self.track_builder.add(origin, event, item, name)
    }

    fn add_sample(&mut self, origin: &Origin, event: &Event, counts: &Counts) -> Result<()> {
        self.ensure_group(origin)?;
        self.track_builder.add_sample(origin, event, counts)
    }

    fn end_process(&mut self) -> Result<()> {
        self.track_builder.end_process()
    }

    fn finish(self) -> Result<()> {
        self.track_builder.writer.finish()
    }
}

fn name_of(origin: &Origin) -> String {
    let identity = &origin.process.identity;
    if ptr::eq(origin.process, &origin.recording.sampler) {
        return format!("GPU counters of {}", origin.host().unwrap_or("?"));
    }
    let rank = origin.rank.map(|rank| format!("rank {rank}: "));
    let command = if origin.recording.is_imported() {
        "PyTorch".into()
    } else {
        clipped(&identity.command, 60)
    };
    let host = origin.host().map(|host| format!(" on {host}"));
    let (rank, host) = (rank.unwrap_or_default(), host.unwrap_or_default());
    format!("{rank}{command} ({}{host})", identity.pid)
}
