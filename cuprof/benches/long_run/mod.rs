//! A recording of any length: the steps of `samples/train.cuprof`, over and over.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use cuprof_format::{
    Contents, End, Event, EventKind, GpuActivity, Kernel, LaunchCounts, Metadata, NO_PROCESS,
    Recording, Task, WindowEnd, Writer, with,
};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/train.cuprof");
pub const PROCESS: u32 = 1;

pub struct LongRun {
    sample: Recording,
    /// The events from the first range's start to the last one's end.
    steps: Vec<Event>,
}

impl LongRun {
    pub fn new() -> Result<Self> {
        let sample = Recording::open(SAMPLE)?;
        let events = sample
            .events(&sample.processes[&PROCESS])
            .collect::<Vec<_>>();
        let is_step = |event: &&Event| matches!(&event.kind, EventKind::RangeStart(label) if *label.text == *"step");
        let first = events.iter().find(is_step).context("it has no step")?;
        let last = events
            .iter()
            .rfind(|event| event.kind == EventKind::RangeEnd);
        let span = first.start..=last.context("no range ends")?.start;
        let mut steps = events;
        steps.retain(|event| span.contains(&event.start));
        ensure!(kernels_in(&steps) > 0, "the steps have no kernel");
        Ok(Self { sample, steps })
    }

    /// Returns at least that many kernels, and what goes with them, in pieces.
    pub fn events(&self, kernels: usize) -> impl Iterator<Item = Vec<Event>> {
        // NVTX's ids are apart from those of the calls, and far higher.
        let launched = self.steps.iter().filter(|event| name_of(event).is_some());
        let ids = launched
            .map(|event| event.correlation_id)
            .max()
            .unwrap_or(0)
            + 1;
        let end = self.steps.iter().map(Event::end).max().unwrap_or(0);
        let period = end - self.steps[0].start + 1;
        (0..kernels.div_ceil(kernels_in(&self.steps))).map(move |repeat| {
            let later = |event: &Event| with!(event.clone(); start: event.start + repeat as u64 * period, correlation_id: event.correlation_id + repeat as u32 * ids);
            self.steps.iter().map(later).collect()
        })
    }

    /// Writes a whole file of those events, and returns how many kernels it has.
    pub fn save(&mut self, kernels: usize, path: &Path) -> Result<usize> {
        let run = self.sample.run.as_mut().context("the sample is cut")?;
        // Files that started together are taken for copies of one recording.
        run.started += 1;
        let run = run.clone();
        let mut file = BufWriter::new(File::create(path)?);
        let mut writer = Writer::new(&mut file, run)?;
        writer.add(PROCESS, Contents::Metadata(self.first_metadata()))?;
        let (mut time, mut kernels_written) = (0, 0);
        for events in self.events(kernels) {
            time = events.iter().map(Event::end).fold(time, u64::max);
            kernels_written += kernels_in(&events);
            writer.add(PROCESS, Contents::Events(events))?;
        }
        let (dropped, status, signal) = (Some(0), Some(0), None);
        let last_metadata = vec![
            Metadata::WindowEnd(WindowEnd::new(time, dropped, LaunchCounts::default())),
            Metadata::Finished,
        ];
        writer.add(PROCESS, Contents::Metadata(last_metadata))?;
        writer.flush()?;
        let end = Metadata::End(End::new(time, status, signal));
        writer.add(NO_PROCESS, Contents::Metadata(vec![end]))?;
        writer.flush()?;
        Ok(kernels_written)
    }

    fn first_metadata(&self) -> Vec<Metadata> {
        let process = &self.sample.processes[&PROCESS];
        let mut metadata = vec![Metadata::Process(process.identity.clone())];
        metadata.extend(process.devices.values().cloned().map(Metadata::Device));
        let last_name = self.steps.iter().filter_map(name_of).max().unwrap_or(0);
        metadata.extend((0..=last_name).map(|id| {
            let text = process.name(id).to_owned();
            Metadata::Name { id, text }
        }));
        metadata.push(Metadata::WindowStart { time: 0 });
        metadata
    }
}

fn kernels_in(events: &[Event]) -> usize {
    events.iter().filter_map(kernel_of).count()
}

fn kernel_of(event: &Event) -> Option<Kernel> {
    match event.kind {
        EventKind::Gpu(GpuActivity {
            task: Task::Kernel(kernel),
            ..
        }) => Some(kernel),
        _ => None,
    }
}

fn name_of(event: &Event) -> Option<u32> {
    match event.kind {
        EventKind::Call(call) => Some(call.name),
        _ => Some(kernel_of(event)?.name),
    }
}
