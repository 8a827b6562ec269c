//! From recordings to the items that the user chose.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;

use super::item::{Item, Job, Launch, Origin, Range, Sink};
use crate::format::{Allocation, Call, Counts, Detail, Event, Place, Recording, Task, Work};
use crate::report::gpu_names::GpuNames;
use crate::report::model::Report;
use crate::scan::ranges::{self, OpenRanges};
use crate::scan::rows::{MAX_ROWS, Recent};
use crate::scan::{MAX_LAUNCHES, MAX_MEASUREMENTS, Memory, Part, Progress, Sampled};
use crate::symbol::KernelNames;
use crate::terminal::say;

/// How many threads of a process keep their names.
const MAX_NAMED_THREADS: usize = 100_000;

/// Gives the number of events that `sink` got.
pub fn files(paths: &[PathBuf], report: &Report, sink: &mut dyn Sink) -> Result<u64> {
    let filter = &report.filter;
    let reported: HashMap<_, _> = (report.processes.iter())
        .map(|process| ((process.recording, process.number), process))
        .collect();
    // The report has warned of the faults.
    let (progress, faults, mut count) = (Progress::new(), Cell::new(0), 0);
    for (index, path) in paths.iter().enumerate() {
        let recording = &Recording::open(path, &progress.pass("checking", path))?;
        let (advance, mut sampled) = (progress.pass("exporting", path), Sampled::default());
        for (&number, process) in &recording.processes {
            // A file that is still being written can have processes that the report has not seen.
            let (reported, own_gpus) = (reported.get(&(index, number)), GpuNames::of(process));
            let events = || recording.timeline(process, &advance, &faults);
            let part = Part::new(process, filter, &filter.ranges_in(process, events())?);
            let origin = Origin {
                recording,
                process,
                thread_names: &thread_names(events()),
                rank: reported.map_or(process.identity.rank, |reported| reported.rank),
                gpus: reported.map_or(&own_gpus, |reported| &reported.gpus),
            };
            let mut walk = Walk::new(origin, part, &report.kernel_names, sink);
            events().try_for_each(|event| walk.add(&event))?;
            count += walk.finish(&mut sampled)?;
        }

        let (process, thread_names) = (&recording.sampler, &HashMap::new());
        let origin = Origin {
            recording,
            process,
            thread_names,
            rank: None,
            gpus: &report.recordings[index].gpus,
        };
        for event in recording.timeline(process, &advance, &faults) {
            if let Detail::Sample(counts) = &event.detail
                && sampled.has(&event)
            {
                sink.add(origin, &event, Item::Sample(counts))?;
                count += process.readings(counts).count() as u64;
            }
        }
        sink.end_process()?;
    }
    Ok(count)
}

/// A thread can be named at any time, and Perfetto cannot rename a track.
fn thread_names(events: impl Iterator<Item = Event>) -> HashMap<u32, String> {
    let (mut names, mut is_full) = (HashMap::new(), false);
    for event in events {
        if let Detail::ThreadName(label) = event.detail {
            if names.len() < MAX_NAMED_THREADS || names.contains_key(&label.thread) {
                names.insert(label.thread, label.text);
            } else {
                is_full = true;
            }
        }
    }
    if is_full {
        say(format_args!(
            "warning: a process named over {MAX_NAMED_THREADS} threads, and the later ones have only their ids"
        ));
    }
    names
}

struct Walk<'a> {
    origin: Origin<'a>,
    part: Part,
    sink: &'a mut dyn Sink,
    count: u64,
    open: OpenRanges<'a, Rc<Range>>,
    started_ranges: u64,
    launches: Recent<u32, Launch, MAX_LAUNCHES>,
    /// Those of the latest launch, which the next mostly has too.
    last_ranges: Rc<[Rc<Range>]>,
    counts: Recent<u32, Counts, MAX_MEASUREMENTS>,
    kernel_names: &'a KernelNames,
    /// The names of recent kernels, by the ids of their symbols.
    recent_names: Recent<u32, Rc<str>, MAX_ROWS>,
    memory: Memory,
    /// The places whose latest change was left out.
    stale_levels: BTreeSet<Place>,
    stale_since: u64,
}

impl<'a> Walk<'a> {
    fn new(
        origin: Origin<'a>,
        part: Part,
        kernel_names: &'a KernelNames,
        sink: &'a mut dyn Sink,
    ) -> Self {
        Self {
            origin,
            part,
            sink,
            count: 0,
            open: OpenRanges::new(origin.process),
            started_ranges: 0,
            launches: Recent::default(),
            last_ranges: Rc::new([]),
            counts: Recent::default(),
            kernel_names,
            recent_names: Recent::default(),
            memory: Memory::default(),
            stale_levels: BTreeSet::new(),
            stale_since: 0,
        }
    }

    fn add(&mut self, event: &Event) -> Result<()> {
        self.follow_ranges(event)?;
        if self.part.enters_later_window(event) {
            self.memory.forget_allocations();
        }
        if !self.stale_levels.is_empty() {
            self.renew_levels(event)?;
        }
        match &event.detail {
            Detail::Call(call) => self.add_call(event, *call),
            Detail::Work(work) => self.add_work(event, *work),
            Detail::Allocate(allocation) => {
                self.memory.allocate(*allocation, false);
                self.add_memory(event, *allocation, false)
            }
            Detail::Free(free) => match self.memory.free(*free) {
                Some(freed) => self.add_memory(event, freed, true),
                None => Ok(()),
            },
            Detail::Mark(label) if self.part.has(event.start) => {
                self.emit(event, Item::Mark(label))
            }
            Detail::Measurement(counts) => {
                self.counts.insert(event.id, counts.clone());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn emit(&mut self, event: &Event, item: Item) -> Result<()> {
        self.count += 1;
        self.sink.add(self.origin, event, item)
    }

    fn follow_ranges(&mut self, event: &Event) -> Result<()> {
        let mut started = None;
        let closed = self.open.follow(event, |label| {
            self.started_ranges += 1;
            started = Some(Rc::new(Range {
                number: self.started_ranges,
                start: event.start,
                name: ranges::name_of(label),
                label: label.clone(),
            }));
            started.clone()
        });
        self.add_ranges(closed)?;
        started.map_or(Ok(()), |range| {
            self.sink.add(self.origin, event, Item::RangeStart(&range))
        })
    }

    fn add_ranges(&mut self, closed: Vec<ranges::Range<Rc<Range>>>) -> Result<()> {
        for ranges::Range { tag, start, end } in closed {
            let event = Event {
                start,
                duration: Some(end - start),
                id: 0,
                detail: Detail::RangeEnd,
            };
            match self.part.has_range(start, end) {
                true => self.emit(&event, Item::Range(&tag))?,
                false => (self.sink).add(self.origin, &event, Item::RangeLeftOut(&tag))?,
            }
        }
        Ok(())
    }

    fn add_call(&mut self, event: &Event, call: Call) -> Result<()> {
        let is_exported = self.part.takes_call(event, call);
        if call.role.starts_work() && self.launches.get(&event.id).is_none() {
            let around = || self.open.around(call.thread);
            let last = self.last_ranges.iter().rev();
            if !around().map(|it| it.number).eq(last.map(|it| it.number)) {
                self.last_ranges = Vec::from_iter(around().cloned())
                    .into_iter()
                    .rev()
                    .collect();
            }
            let launch = Launch {
                start: event.start,
                thread: call.thread,
                is_exported,
                ranges: self.last_ranges.clone(),
            };
            self.launches.insert(event.id, launch);
        }
        match is_exported {
            true => self.emit(event, Item::Call(call)),
            false => Ok(()),
        }
    }

    fn add_work(&mut self, event: &Event, work: Work) -> Result<()> {
        let launch = self.launches.get(&event.id);
        if (self.part.takes_work(event, launch.map(|it| it.start))).is_none() {
            return Ok(());
        }
        let kernel_name;
        let (name, counts) = match work.task {
            Task::Kernel(kernel) => {
                let name = || {
                    self.kernel_names
                        .name(self.origin.process.name(kernel.name))
                        .into()
                };
                kernel_name = self.recent_names.remember(kernel.name, name);
                (&*kernel_name, self.counts.get(&event.id))
            }
            Task::Copy { direction, .. } => (direction.name(), None),
            Task::Memset { .. } => ("memset", None),
            Task::Graph => ("graph", None),
        };
        self.count += 1 + counts.map_or(0, |it| self.origin.process.readings(it).count() as u64);
        let job = Job {
            work,
            name,
            launch,
            counts,
        };
        self.sink.add(self.origin, event, Item::Work(job))
    }

    /// At the start of the next stretch of the part, once `event` shows that it has begun.
    fn renew_levels(&mut self, event: &Event) -> Result<()> {
        let until = event.start.saturating_add(1);
        let Some((start, _)) = self.part.times.pieces(self.stale_since, until).next() else {
            return Ok(());
        };
        let event = Event {
            start,
            ..event.clone()
        };
        while let Some(place) = self.stale_levels.pop_first() {
            let item = Item::Level(place, self.memory.level(place));
            self.sink.add(self.origin, &event, item)?;
        }
        Ok(())
    }

    fn add_memory(&mut self, event: &Event, allocation: Allocation, is_free: bool) -> Result<()> {
        let item = Item::Memory {
            place: allocation.place,
            is_free,
            bytes: allocation.bytes,
            level: self.memory.level(allocation.place),
        };
        if !self.part.has(event.start) {
            self.stale_levels.insert(allocation.place);
            self.stale_since = event.start;
            return Ok(());
        }
        self.emit(event, item)
    }

    fn finish(mut self, sampled: &mut Sampled) -> Result<u64> {
        let unended = self.open.close_all();
        self.add_ranges(unended)?;
        sampled.add(&self.part);
        self.sink.end_process()?;
        Ok(self.count)
    }
}
