//! Watches the machine's GPUs, from outside the jobs that use them.

mod counters;
mod metrics;
mod nvml;
mod page;
mod prometheus;
mod snapshot;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::text::Line;

use super::{Args, Source, history, unix_time_ns};
use crate::record::host;
pub use counters::SharedCounters;
use nvml::Nvml;
use page::Interval;
use prometheus::Exporter;
use snapshot::{Gpu, Snapshot};

#[derive(Debug)]
pub struct Gpus {
    nvml: Nvml,
    counters: SharedCounters,
    exporter: Option<Exporter>,
    interval: Duration,
    /// The last minute's intervals, oldest first.
    history: VecDeque<Interval>,
}

impl Gpus {
    pub fn open(args: &Args, counters: SharedCounters) -> Result<Self> {
        let nvml = Nvml::open()?;
        let exporter = args.prometheus.map(Exporter::start).transpose()?;
        let wants_counters = args.counters || !args.no_counters && args.prometheus.is_none();
        for uuid in nvml.uuids() {
            counters.add_gpu(uuid, wants_counters);
        }
        Ok(Self {
            nvml,
            counters,
            exporter,
            interval: args.interval,
            history: VecDeque::new(),
        })
    }

    fn snapshot(&self) -> Snapshot {
        let readings = self.counters.read(self.interval);
        let gpus = self.nvml.read().zip(readings);
        let gpus = gpus.map(|(status, (counters, usage))| Gpu::new(status, counters, usage));
        Snapshot {
            time_unix_ns: unix_time_ns(),
            host: host(),
            gpus: gpus.collect(),
        }
    }
}

impl Source for Gpus {
    fn start_interval(&mut self) {
        self.counters.take_where_free(self.interval);
    }

    fn update(&mut self) -> Result<()> {
        let (snapshot, end) = (self.snapshot(), Instant::now());
        if let Some(exporter) = &self.exporter {
            exporter.publish(&snapshot)?;
        }
        let is_recent = |old: &Interval| (end - old.end).as_secs_f64() < history::SECONDS;
        self.history.retain(is_recent);
        self.history.push_back(Interval {
            end,
            length: self.interval,
            snapshot,
        });
        Ok(())
    }

    fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&self.history.back().map(|latest| &latest.snapshot))
    }

    fn page(&self, width: usize) -> Vec<Line<'static>> {
        page::of(&self.history, width)
    }
}

impl Drop for Gpus {
    /// Other threads keep the counters alive, so they have to be released here, also in a panic.
    fn drop(&mut self) {
        self.counters.release_all();
    }
}
