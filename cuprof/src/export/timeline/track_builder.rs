//! From one process's items to spans on its tracks.

use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::lanes::{Lanes, Nest};
use super::properties;
use super::trace_writer::{Flow, Span, TraceWriter, Track};
use super::tracks::{Kind, Tracks};
use crate::export::sink::{Origin, kind_of};
use cuprof_analysis::Recent;
use cuprof_analysis::join::{Activity, Item, MAX_LAUNCHES, Range};
use cuprof_format::{Call, Counts, Event};

#[derive(Debug)]
pub struct TrackBuilder<C> {
    pub writer: C,
    tracks: Tracks,
    process: Process,
}

#[derive(Debug, Default)]
struct Process {
    /// Where its recording's 0 is on the timeline.
    offset: u64,
    threads: FxHashMap<u32, Nest>,
    streams: BTreeMap<(u8, u32), Stream>,
    /// The calls that have their flow. A graph's launch gets one, to its first work.
    flows: Recent<u32, (), MAX_LAUNCHES>,
    /// When each GPU's last sample ended.
    sample_ends: BTreeMap<u8, u64>,
}

#[derive(Debug, Default)]
struct Stream {
    lanes: Lanes,
    /// Those of its latest work, from the outermost, each with the start and the end of its work.
    ranges: Vec<(Rc<Range>, u64, u64)>,
}

impl<C: TraceWriter> TrackBuilder<C> {
    pub fn new(writer: C) -> Self {
        let (tracks, process) = Default::default();
        Self {
            writer,
            tracks,
            process,
        }
    }

    pub fn start_process(&mut self, origin: &Origin, group: u32, offset: u64) {
        self.tracks.start_group(group, origin);
        self.process.offset = offset;
    }

    pub fn end_process(&mut self) -> Result<()> {
        for key in Vec::from_iter(self.process.streams.keys().copied()) {
            self.follow_ranges(key, &[], (u64::MAX, u64::MAX))?;
        }
        for (gpu, end) in mem::take(&mut self.process.sample_ends) {
            self.end_samples(gpu, end)?;
        }
        self.process = Process::default();
        Ok(())
    }

    pub fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()> {
        match item {
            Item::Call { call, .. } => self.add_call(event, call, name)?,
            Item::Gpu(activity) => self.add_activity(origin, event, activity, name)?,
            Item::RangeStart(range) => {
                (self.nest(range.label.thread)).start_range(range.start, range.number)
            }
            Item::RangeEnd {
                range, is_selected, ..
            } if is_selected => self.add_range(event, range)?,
            Item::RangeEnd { range, .. } => self.forget_range(range),
            Item::Mark(label) => {
                let span = self.span(Kind::Thread(label.thread, 0), event.start, "mark", name)?;
                self.writer.instant(&span)?;
            }
            Item::Memory { place, level, .. } | Item::MemoryLevel(place, level) => {
                self.add_value(Kind::Memory(place), event.start, level as f64)?;
            }
            Item::ThreadName(_) => {}
        }
        Ok(())
    }

    fn add_call(&mut self, event: &Event, call: Call, name: &str) -> Result<()> {
        self.nest(call.thread).add_call(event.start, event.end());
        let mut span = self.span(Kind::Thread(call.thread, 0), event.start, "call", name)?;
        (span.id, span.properties) = (Some(event.correlation_id), properties::if_untimed(event));
        span.flow = (call.role.starts_work()).then(|| Flow::Tail(flow(span.track, event)));
        self.draw(&span, event)
    }

    fn add_range(&mut self, event: &Event, range: &Range) -> Result<()> {
        let thread = range.label.thread;
        let lane = (self.nest(thread)).end_range(range.start, range.number, event.end());
        let mut span = self.span(
            Kind::Thread(thread, lane),
            range.start,
            "range",
            &range.name,
        )?;
        span.properties = properties::of_range(range);
        self.draw(&span, event)
    }

    /// A thread with nothing to draw is forgotten too.
    fn forget_range(&mut self, range: &Range) {
        let nest = self.nest(range.label.thread);
        nest.forget_range(range.start, range.number);
        if nest.is_empty() {
            self.process.threads.remove(&range.label.thread);
        }
    }

    // ANCHOR: work
    fn add_activity(
        &mut self,
        origin: &Origin,
        event: &Event,
        activity: Activity,
        name: &str,
    ) -> Result<()> {
        let (key @ (gpu, stream), mut lane) = ((activity.gpu.device, activity.gpu.stream), 0);
        if event.duration.is_some() {
            let ranges = activity.launch.map_or(&[][..], |launch| &launch.ranges);
            self.follow_ranges(key, ranges, (event.start, event.end()))?;
            let stream = self.process.streams.entry(key).or_default();
            lane = stream.lanes.place(event.start, event.end());
        }
        let mut span = self.span(
            Kind::Stream(gpu, stream, lane),
            event.start,
            kind_of(activity.gpu.task),
            name,
        )?;
        span.id = Some(event.correlation_id);
        span.properties = properties::of_activity(event, activity, origin.process);

        // The GPU's clock can be a little behind the host's, and no flow can go back in time.
        if let Some(launch) = activity
            .launch
            .filter(|launch| launch.is_selected && launch.start <= event.start)
            && event.duration.is_some()
            && self.process.flows.get(&event.correlation_id).is_none()
        {
            self.process.flows.insert(event.correlation_id, ());
            span.flow = Some(Flow::Head {
                number: flow(span.track, event),
                from: self
                    .tracks
                    .get(Kind::Thread(launch.thread, 0), &mut self.writer)?,
                at: self.time(launch.start),
            });
        }
        self.draw(&span, event)
    }
    // ANCHOR_END: work

    /// On a stream, a range lasts for as long as one piece of its work follows another. The next
    /// piece is in `ranges`, from `now` until `end`.
    fn follow_ranges(
        &mut self,
        key: (u8, u32),
        ranges: &[Rc<Range>],
        (now, end): (u64, u64),
    ) -> Result<()> {
        let stream = self.process.streams.entry(key).or_default();
        let pairs = stream.ranges.iter().zip(ranges);
        let kept = pairs
            .take_while(|(old, new)| Rc::ptr_eq(&old.0, new))
            .count();
        let ended = stream.ranges.split_off(kept);
        (stream.ranges.iter_mut()).for_each(|range| range.2 = range.2.max(end));
        (stream.ranges).extend(ranges[kept..].iter().map(|range| (range.clone(), now, end)));

        let kind = || Kind::StreamRanges(key.0, key.1);
        for (range, start, end) in ended {
            let span = self.span(kind(), start, "gpu_range", &range.name)?;
            self.writer.end(&span, self.time(end.min(now).max(start)))?;
        }
        for range in &ranges[kept..] {
            let span = self.span(kind(), now, "gpu_range", &range.name)?;
            self.writer.begin(&span)?;
        }
        Ok(())
    }

    /// In most viewers a counter goes on with its last value, so a stretch with no samples is marked.
    pub fn add_sample(&mut self, origin: &Origin, event: &Event, counts: &Counts) -> Result<()> {
        let end = self
            .process
            .sample_ends
            .entry(counts.device)
            .or_insert(event.start);
        let last_end = mem::replace(end, event.end());
        if last_end < event.start {
            self.end_samples(counts.device, last_end)?;
            let span = self.span(
                Kind::Unsampled(counts.device),
                last_end,
                "gap",
                "left out, or lost",
            )?;
            self.writer.begin(&span)?;
            self.writer.end(&span, self.time(event.start))?;
        }
        for (metric, value) in origin.process.readings(counts) {
            let unit = metric.unit.as_ref().map(|it| format!(" ({it})"));
            let kind = Kind::Samples(
                counts.device,
                metric.name.clone() + &unit.unwrap_or_default(),
            );
            value.map_or(Ok(()), |value| self.add_value(kind, event.start, value))?;
        }
        Ok(())
    }

    fn end_samples(&mut self, gpu: u8, end: u64) -> Result<()> {
        let end = self.time(end);
        (self.tracks.of_samples(gpu)).try_for_each(|track| self.writer.no_value(track, end))
    }

    fn add_value(&mut self, kind: Kind, time: u64, value: f64) -> Result<()> {
        let name = self.tracks.name(&kind);
        let track = self.tracks.get(kind, &mut self.writer)?;
        self.writer.value(track, &name, self.time(time), value)
    }

    fn nest(&mut self, thread: u32) -> &mut Nest {
        self.process.threads.entry(thread).or_default()
    }

    fn time(&self, time: u64) -> u64 {
        time.saturating_add(self.process.offset)
    }

    fn span<'a>(
        &mut self,
        kind: Kind,
        start: u64,
        category: &'static str,
        name: &'a str,
    ) -> Result<Span<'a>> {
        let track = self.tracks.get(kind, &mut self.writer)?;
        Ok(Span::new(track, self.time(start), category, name))
    }

    fn draw(&mut self, span: &Span, event: &Event) -> Result<()> {
        if event.duration.is_none() {
            return self.writer.instant(span);
        }
        self.writer.begin(span)?;
        self.writer.end(span, self.time(event.end()))
    }
}

/// The number of the flow between a call and its work.
fn flow(track: Track, event: &Event) -> u64 {
    u64::from(track.group) << 32 | u64::from(event.correlation_id)
}
