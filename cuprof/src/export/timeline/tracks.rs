//! The tracks of one process. Each is made when it is first needed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::trace_writer::{TraceWriter, Track};
use crate::export::sink::Origin;
use cuprof_analysis::GpuNames;
use cuprof_format::Place;

/// How many tracks one process may have. No viewer could show more, and each takes memory here.
const MAX_TRACKS: usize = 50_000;

/// Viewers sort tracks by their names, which keeps those of a stream or a thread together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The fields are a thread's id and the lane.
    Thread(u32, usize),
    /// The fields are a GPU, its stream and the lane.
    Stream(u8, u32, usize),
    /// This track has the ranges that a stream's work was launched in.
    StreamRanges(u8, u32),
    /// This track has a GPU's gaps.
    Idle(u8),
    Memory(Place),
    /// The fields are a GPU, and the metric with its unit.
    Samples(u8, String),
    Unsampled(u8),
}

#[derive(Debug, Default)]
pub struct Tracks {
    group: u32,
    last_id: u32,
    known: FxHashMap<Kind, Track>,
    thread_names: HashMap<u32, Arc<str>>,
    stream_names: BTreeMap<u32, String>,
    gpus: GpuNames,
}

impl Tracks {
    /// Forgets the tracks of the group before.
    pub fn start_group(&mut self, group: u32, origin: &Origin) {
        *self = Self {
            group,
            last_id: self.last_id,
            known: FxHashMap::default(),
            thread_names: origin.thread_names.names.clone(),
            stream_names: origin.process.stream_names.clone(),
            gpus: origin.gpus.clone(),
        };
    }

    pub fn get(&mut self, kind: Kind, writer: &mut impl TraceWriter) -> Result<Track> {
        if let Some(&track) = self.known.get(&kind) {
            return Ok(track);
        }
        ensure!(
            self.known.len() < MAX_TRACKS,
            "a process needs over {MAX_TRACKS} tracks for its threads and streams\n\
             Choose a part with --from, --to or --range, or query a --format parquet."
        );
        self.last_id += 1;
        let (group, id) = (self.group, self.last_id);
        let (track, is_counter) = (
            Track { group, id },
            matches!(kind, Kind::Memory(_) | Kind::Samples(..)),
        );
        writer.track(track, &self.name(&kind), is_counter)?;
        self.known.insert(kind, track);
        Ok(track)
    }

    pub fn of_samples(&self, gpu: u8) -> impl Iterator<Item = Track> {
        let is_of_gpu =
            move |kind: &Kind| matches!(kind, Kind::Samples(device, _) if *device == gpu);
        (self.known.iter()).filter_map(move |(kind, &track)| is_of_gpu(kind).then_some(track))
    }

    fn stream_title(&self, gpu: u8, stream: u32) -> String {
        let gpu = self.gpus.number(gpu);
        match self.stream_names.get(&stream) {
            Some(name) => format!("GPU {gpu} stream {stream} {name}"),
            None => format!("GPU {gpu} stream {stream}"),
        }
    }

    pub fn name(&self, kind: &Kind) -> String {
        let overlap = |lane: &usize| match lane {
            0 => String::new(),
            _ => format!(", overlap {lane}"),
        };
        match kind {
            Kind::Thread(thread, lane) => {
                let name = self.thread_names.get(thread).map(|name| format!(" {name}"));
                format!(
                    "thread {thread}{}{}",
                    name.unwrap_or_default(),
                    overlap(lane)
                )
            }
            Kind::Stream(gpu, stream, lane) => self.stream_title(*gpu, *stream) + &overlap(lane),
            Kind::StreamRanges(gpu, stream) => self.stream_title(*gpu, *stream) + " NVTX",
            Kind::Idle(gpu) => format!("GPU {} idle", self.gpus.number(*gpu)),
            Kind::Memory(Place::Device(gpu)) => {
                format!("GPU {} memory (byte)", self.gpus.number(*gpu))
            }
            Kind::Memory(place) => format!("{} memory (byte)", place.name()),
            Kind::Samples(gpu, metric) => format!("GPU {} {metric}", self.gpus.number(*gpu)),
            Kind::Unsampled(gpu) => format!("GPU {} without samples", self.gpus.number(*gpu)),
        }
    }
}
