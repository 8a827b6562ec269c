//! Feeding the joined items of recordings to a format.

use std::collections::HashMap;

use anyhow::Result;
use cuprof_analysis::join::{self, Consumer, Item, Join, SampledTimes, Selection};
use cuprof_analysis::model::{Report, ThreadNames};
use cuprof_analysis::{GpuNames, Input, KernelNames, Recent};
use cuprof_format::{Counts, Event, EventKind, Task};

use super::sink::{Origin, Sink, kind_of};
use crate::progress;
use crate::terminal::say;

/// Returns how many events `sink` got. `report` is of the same files, and has warned of their damage.
pub fn feed(files: &[Input], report: &Report, mut sink: impl Sink) -> Result<u64> {
    let reported: HashMap<_, _> = (report.processes.iter().enumerate())
        .map(|(index, process)| ((process.recording, process.number), index))
        .collect();
    let (progress, no_names) = (progress::bar("exporting", files), &ThreadNames::default());
    let mut count = 0;
    for (index, file) in files.iter().enumerate() {
        let (recording, mut sampled_times) = (&file.open()?, SampledTimes::default());
        let timeline_offset = report.recordings[index].timeline_offset;
        for (&number, process) in &recording.processes {
            // A file that is still being written can have processes that the report has not seen.
            let process_index = reported.get(&(index, number)).copied();
            let reported = process_index.map(|index| &report.processes[index]);
            let own_gpus = GpuNames::of(process);
            let origin = Origin {
                recording,
                process,
                index: process_index,
                thread_names: reported.map_or(no_names, |reported| &reported.thread_names),
                rank: reported.map_or(process.identity.rank, |reported| reported.rank),
                gpus: reported.map_or(&own_gpus, |reported| &reported.gpus),
                steps: reported.map_or(&[], |reported| &reported.steps),
                timeline_offset,
            };
            if origin.thread_names.is_full {
                say(format_args!(
                    "warning: a process named over {} threads, and the later ones have only their ids",
                    ThreadNames::LIMIT
                ));
            }
            sink.start_process(&origin);
            let mut feeder = Feeder {
                origin,
                sink: &mut sink,
                kernel_names: &report.kernel_names,
                recent_names: Recent::default(),
                count: 0,
            };
            let join = Join::new(recording, process, &report.filter)?;
            let (outcome, _) = join.run(recording, process, &mut feeder, &progress)?;
            sampled_times.merge(&outcome.sampled_times);
            count += feeder.count;
            sink.add_coverage(&origin, &outcome.sampled_times)?;
            sink.end_process()?;
        }

        let origin = Origin {
            recording,
            process: &recording.sampler,
            index: None,
            thread_names: no_names,
            rank: None,
            gpus: &report.recordings[index].gpus,
            steps: &[],
            timeline_offset,
        };
        count += feed_samples(&origin, &sampled_times, &mut sink)?;
    }
    sink.finish()?;
    Ok(count)
}

fn feed_samples(origin: &Origin, times: &SampledTimes, sink: &mut impl Sink) -> Result<u64> {
    let mut count = 0;
    sink.start_process(origin);
    for event in origin.recording.events(origin.process) {
        if let EventKind::Sample(counts) = &event.kind
            && times.has(&event)
        {
            sink.add_sample(origin, &event, counts)?;
            count += count_readings(origin, counts);
        }
    }
    sink.end_process()?;
    Ok(count)
}

/// Each reading counts as an event.
fn count_readings(origin: &Origin, counts: &Counts) -> u64 {
    origin.process.readings(counts).count() as u64
}

/// Names one process's items, and passes them on.
struct Feeder<'a, S> {
    origin: Origin<'a>,
    sink: &'a mut S,
    kernel_names: &'a KernelNames,
    /// The names of recent kernels, by the ids of their symbols.
    recent_names: Recent<u32, String>,
    count: u64,
}

impl<S: Sink> Consumer for Feeder<'_, S> {
    fn add(&mut self, selection: &Selection, event: &Event, item: Item) -> Result<()> {
        self.sink.observe(&self.origin, selection, event, item)?;
        let process = self.origin.process;
        let (name, count): (&str, u64) = match item {
            Item::Call { call, is_selected } if is_selected => (process.name(call.name), 1),
            Item::Call { call, .. } if call.role.starts_work() => {
                return self.sink.add_unselected_launch(&self.origin, event, call);
            }
            Item::Gpu(activity) if activity.interval.is_some() => {
                let name = match activity.gpu.task {
                    Task::Kernel(kernel) => {
                        let name = || self.kernel_names.name(process.name(kernel.name));
                        self.recent_names.get_or_insert_with(kernel.name, name)
                    }
                    Task::Copy { direction, .. } => direction.name(),
                    other => kind_of(other),
                };
                let readings = activity
                    .counts
                    .map(|counts| count_readings(&self.origin, counts));
                (name, 1 + readings.unwrap_or(0))
            }
            Item::RangeStart(range) => (&range.name, 0),
            Item::RangeEnd {
                range, is_selected, ..
            } => (&range.name, is_selected.into()),
            Item::Mark(label) => (&join::name_of(label), 1),
            Item::Memory { place, .. } => (place.name(), 1),
            Item::MemoryLevel(place, _) => (place.name(), 0),
            Item::Call { .. } | Item::Gpu(_) | Item::ThreadName(_) | Item::StackSample(_) => {
                return Ok(());
            }
        };
        self.count += count;
        self.sink.add(&self.origin, event, item, name)
    }
}
