//! `--sample`: counters over time.
//!
//! A sampler belongs to a GPU and not to a process. So cuprof runs them itself, and one serves
//! all of the program's processes.

use std::time::Duration;

use anyhow::{Context, Result};
use cuprof_agent::counters::{counts_of, metrics_of};
use cuprof_analysis::units::time;
use cuprof_format::{Contents, Event, EventKind, Metadata};
use cupti_safe::pm_sampling::{Batch, PmSampler};
use cupti_safe::{Device, Library, Timestamp};

use super::schedule::Schedule;

#[derive(Debug)]
pub struct GpuSampler {
    device: u8,
    /// The sampler, or `None` once it has failed or finished.
    sampler: Option<PmSampler>,
    /// The metadata that has to be written before the next samples.
    metadata: Vec<Metadata>,
    lost_ns: u64,
}

impl GpuSampler {
    /// Starts a sampler on each GPU.
    pub fn start_all(metrics: &[String], interval: Duration) -> Result<Vec<Self>> {
        let gpus = Device::all()?;
        Library::load()?.use_monotonic_clock()?;
        let start = |(device, gpu)| {
            let builder = PmSampler::builder(gpu).metrics(metrics).interval(interval);
            let sampler = builder.start().with_context(|| format!("GPU {device}"))?;
            Ok(Self {
                device,
                metadata: vec![Metadata::Metrics(metrics_of(device, sampler.plan()))],
                sampler: Some(sampler),
                lost_ns: 0,
            })
        };
        (0..=u8::MAX).zip(&gpus).map(start).collect()
    }

    /// Returns the new metadata, and the new samples that fall within the schedule.
    pub fn read(&mut self, schedule: Schedule) -> [Contents; 2] {
        let batch = self.sampler.as_mut().map(PmSampler::read);
        self.contents(batch, schedule)
    }

    /// Returns the remaining metadata and samples, and releases the GPU's counters.
    pub fn finish(mut self, schedule: Schedule) -> [Contents; 3] {
        let batch = self.sampler.take().map(PmSampler::finish);
        let [metadata, events] = self.contents(batch, schedule);
        if self.lost_ns > 0 {
            let lost = time(self.lost_ns);
            self.add_problem(format!(
                "lost {lost} of samples, which came faster than they could be read\n\
                 Give a longer --sample-interval."
            ));
        }
        [metadata, events, Contents::Metadata(self.metadata)]
    }

    fn contents(
        &mut self,
        batch: Option<cupti_safe::Result<Batch>>,
        schedule: Schedule,
    ) -> [Contents; 2] {
        let batch = batch.transpose().unwrap_or_else(|error| {
            self.sampler = None;
            self.add_problem(format!("is not sampled from here on: {error}"));
            None
        });
        let batch = batch.unwrap_or_default();
        let time_of = |timestamp: Timestamp| schedule.clock.time_of(timestamp).unwrap_or(0);
        let scheduled = |start, end| {
            let (start, end) = (time_of(start), time_of(end));
            (end.min(schedule.end)).saturating_sub(start.max(schedule.start))
        };
        let gaps = batch.gaps().iter();
        self.lost_ns += gaps.map(|gap| scheduled(gap.start, gap.end)).sum::<u64>();

        let samples = batch.samples().iter();
        let wanted = samples.filter(|sample| scheduled(sample.start(), sample.end()) > 0);
        let events = wanted.filter_map(|sample| {
            let start = schedule.clock.time_of(sample.start())?;
            Some(Event::new(
                start,
                time_of(sample.end()).checked_sub(start),
                0,
                EventKind::Sample(counts_of(self.device, sample.readings())),
            ))
        });
        let events = Contents::Events(events.collect());
        [
            Contents::Metadata(std::mem::take(&mut self.metadata)),
            events,
        ]
    }

    fn add_problem(&mut self, problem: String) {
        let text = format!("GPU {} {problem}", self.device);
        self.metadata.push(Metadata::Problem { text });
    }
}
