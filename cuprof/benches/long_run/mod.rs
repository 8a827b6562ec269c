//! A recording of any length: the steps of `samples/train.cuprof`, over and over.

// cuprof has no API, and is not to get one for its benchmarks' sake.
#[allow(dead_code, unused_imports)]
#[path = "../../src/clock.rs"]
pub mod clock;
#[allow(dead_code, unused_imports)]
#[path = "../../src/format/mod.rs"]
pub mod format;

use std::cell::Cell;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use format::{
    Contents, Detail, End, Event, Kernel, NO_PROCESS, Note, Recording, Task, WindowEnd, Work,
    Writer,
};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/train.cuprof");
pub const PROCESS: u32 = 1;

pub struct LongRun {
    sample: Recording,
    /// From the first range's start to the last one's end.
    steps: Vec<Event>,
}

impl LongRun {
    pub fn new() -> Result<Self> {
        let sample = Recording::open(SAMPLE.as_ref(), &|_| {})?;
        let events = Vec::from_iter(events_of(&sample, &Cell::new(0)));
        let is_step =
            |it: &&Event| matches!(&it.detail, Detail::RangeStart(it) if it.text == "step");
        let first = events.iter().find(is_step).context("it has no step")?;
        let last = events.iter().rfind(|it| it.detail == Detail::RangeEnd);
        let span = first.start..=last.context("no range ends")?.start;
        let steps = Vec::from_iter(events.into_iter().filter(|it| span.contains(&it.start)));
        ensure!(kernels_in(&steps) > 0, "the steps have no kernel");
        Ok(Self { sample, steps })
    }

    /// At least that many kernels, and what goes with them, in pieces.
    pub fn events(&self, kernels: usize) -> impl Iterator<Item = Vec<Event>> {
        // NVTX's ids are apart from those of the calls, and far higher.
        let launched = self.steps.iter().filter(|it| name_of(it).is_some());
        let ids = launched.map(|it| it.id).max().unwrap_or(0) + 1;
        let end = self.steps.iter().map(Event::end).max().unwrap_or(0);
        let period = end - self.steps[0].start + 1;
        (0..kernels.div_ceil(kernels_in(&self.steps))).map(move |repeat| {
            let later = |event: &Event| Event {
                start: event.start + repeat as u64 * period,
                id: event.id + repeat as u32 * ids,
                ..event.clone()
            };
            self.steps.iter().map(later).collect()
        })
    }

    /// A whole file of those. Says how many kernels it has.
    pub fn save(&self, kernels: usize, path: &Path) -> Result<usize> {
        let run = self.sample.run.clone().context("the sample is cut")?;
        let mut file = BufWriter::new(File::create(path)?);
        let mut writer = Writer::new(&mut file, run)?;
        writer.add(PROCESS, Contents::Notes(self.first_notes()))?;
        let (mut time, mut kernels_written) = (0, 0);
        for events in self.events(kernels) {
            time = events.iter().map(Event::end).fold(time, u64::max);
            kernels_written += kernels_in(&events);
            writer.add(PROCESS, Contents::Events(events))?;
        }
        let (dropped, status, signal) = (Some(0), Some(0), None);
        let last_notes = vec![
            Note::WindowEnd(WindowEnd {
                time,
                dropped,
                ..WindowEnd::default()
            }),
            Note::Finished,
        ];
        writer.add(PROCESS, Contents::Notes(last_notes))?;
        writer.flush()?;
        let end = Note::End(End {
            time,
            status,
            signal,
        });
        writer.add(NO_PROCESS, Contents::Notes(vec![end]))?;
        writer.flush()?;
        file.into_inner()?;
        Ok(kernels_written)
    }

    fn first_notes(&self) -> Vec<Note> {
        let process = &self.sample.processes[&PROCESS];
        let mut notes = vec![Note::Process(process.identity.clone())];
        notes.extend(process.devices.values().cloned().map(Note::Device));
        let last_name = self.steps.iter().filter_map(name_of).max().unwrap_or(0);
        notes.extend((0..=last_name).map(|id| {
            let text = process.name(id).to_owned();
            Note::Name { id, text }
        }));
        notes.push(Note::WindowStart { time: 0 });
        notes
    }
}

pub fn events_of<'a>(
    recording: &'a Recording,
    faults: &'a Cell<u64>,
) -> impl Iterator<Item = Event> {
    recording.timeline(&recording.processes[&PROCESS], &|_| {}, faults)
}

fn kernels_in(events: &[Event]) -> usize {
    events.iter().filter_map(kernel_of).count()
}

fn kernel_of(event: &Event) -> Option<Kernel> {
    match event.detail {
        Detail::Work(Work {
            task: Task::Kernel(kernel),
            ..
        }) => Some(kernel),
        _ => None,
    }
}

fn name_of(event: &Event) -> Option<u32> {
    match event.detail {
        Detail::Call(call) => Some(call.name),
        _ => Some(kernel_of(event)?.name),
    }
}
