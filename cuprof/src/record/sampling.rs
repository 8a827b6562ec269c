//! `--sample`: counters over time.
//!
//! A sampler belongs to a GPU and not to a process. So cuprof runs them itself, and one serves
//! all of the program's processes.

use std::time::Duration;

use anyhow::{Context, Result};
use cupti_safe::pm_sampling::{Batch, PmSampler};
use cupti_safe::{Device, Library, Timestamp};

use super::schedule::Schedule;
use cuprof_agent::counters::{counts_of, metrics_of};
use cuprof_analysis::units::time;
use cuprof_format::{Contents, Event, EventKind, Metadata};

#[derive(Debug)]
pub struct GpuSampler {
    device: u8,
    /// `None` once it has failed or finished.
    sampler: Option<PmSampler>,
    /// What has to be written before the next samples.
    notes: Vec<Metadata>,
    lost: u64,
}

impl GpuSampler {
    // ANCHOR: start
    /// One for each GPU.
    pub fn start_all(metrics: &[String], interval: Duration) -> Result<Vec<Self>> {
        let gpus = Device::all()?;
        Library::load()?.use_monotonic_clock()?;
        let start = |(device, gpu)| {
            let builder = PmSampler::builder(gpu).metrics(metrics).interval(interval);
            let sampler = builder.start().with_context(|| format!("GPU {device}"))?;
            Ok(Self {
                device,
                notes: vec![Metadata::Metrics(metrics_of(device, sampler.plan()))],
                sampler: Some(sampler),
                lost: 0,
            })
        };
        (0..=u8::MAX).zip(&gpus).map(start).collect()
    }
    // ANCHOR_END: start

    /// What is new, of the time that is to be recorded.
    pub fn read(&mut self, schedule: Schedule) -> [Contents; 2] {
        let batch = self.sampler.as_mut().map(PmSampler::read);
        self.contents(batch, schedule)
    }

    /// The rest. It gives the counters back.
    pub fn finish(mut self, schedule: Schedule) -> [Contents; 3] {
        let batch = self.sampler.take().map(PmSampler::finish);
        let [notes, events] = self.contents(batch, schedule);
        if self.lost > 0 {
            let lost = time(self.lost);
            self.complain(format!(
                "lost {lost} of samples, which came faster than they could be read\n\
                 Give a longer --sample-interval."
            ));
        }
        [notes, events, Contents::Metadata(self.notes)]
    }

    fn contents(
        &mut self,
        batch: Option<cupti_safe::Result<Batch>>,
        schedule: Schedule,
    ) -> [Contents; 2] {
        let batch = batch.transpose().unwrap_or_else(|error| {
            self.sampler = None;
            self.complain(format!("is not sampled from here on: {error}"));
            None
        });
        let batch = batch.unwrap_or_default();
        let time_of = |it: Timestamp| schedule.clock.time_of(it).unwrap_or(0);
        let scheduled = |start, end| {
            let (start, end) = (time_of(start), time_of(end));
            (end.min(schedule.end)).saturating_sub(start.max(schedule.start))
        };
        let gaps = batch.gaps().iter();
        self.lost += gaps.map(|gap| scheduled(gap.start, gap.end)).sum::<u64>();

        let samples = batch.samples().iter();
        let wanted = samples.filter(|it| scheduled(it.start(), it.end()) > 0);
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
        [Contents::Metadata(std::mem::take(&mut self.notes)), events]
    }

    fn complain(&mut self, problem: String) {
        let text = format!("GPU {} {problem}", self.device);
        self.notes.push(Metadata::Problem { text });
    }
}
