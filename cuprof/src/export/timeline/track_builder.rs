//! From one process's items to spans on its tracks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use cuprof_analysis::gap_charges::GapCharge;
use cuprof_analysis::join::{Activity, Item, MAX_LAUNCHES, Range};
use cuprof_analysis::model::IdleCause;
use cuprof_analysis::{Name, Recent};
use cuprof_format::{Call, Counts, Event, GpuActivity};
use rustc_hash::FxHashMap;

use super::labels;
use super::lanes::{Lanes, Nest};
use super::trace_writer::{Context, Flow, Label, Span, TraceWriter, Track};
use super::tracks::{Kind, Tracks};
use crate::export::sink::Origin;

/// A label can have several KiB, and is encoded again if it has been forgotten.
const MAX_LABELS: usize = 2000;

pub struct TrackBuilder<W: TraceWriter> {
    pub writer: W,
    tracks: Tracks,
    /// The fields from here on are of the current process.
    labels: Recent<LabelKey, W::Label, MAX_LABELS>,
    /// Where the recording's 0 is on the timeline.
    offset: u64,
    threads: FxHashMap<u32, Nest>,
    streams: BTreeMap<StreamKey, Stream>,
    /// Whether each launch still lacks its flow. A graph's launch gets one, to its first activity.
    flows: Recent<u32, bool, MAX_LAUNCHES>,
    /// When each GPU's last sample ended.
    sample_ends: BTreeMap<u8, u64>,
}

/// All that a label depends on, within one process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum LabelKey {
    Call { name: u32, is_timed: bool },
    Gpu { gpu: GpuActivity, is_timed: bool },
    Range { name: Name, text: Arc<str> },
    RangeOnStream(Name),
    Idle(IdleCause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct StreamKey {
    gpu: u8,
    stream: u32,
}

#[derive(Debug, Default)]
struct Stream {
    lanes: Lanes,
    /// The ranges of the stream's latest activity, from the outermost.
    ranges: Vec<RangeOnStream>,
}

/// A range, with the start and the end of its activity so far.
#[derive(Debug)]
struct RangeOnStream {
    range: Rc<Range>,
    start: u64,
    end: u64,
}

impl<W: TraceWriter> TrackBuilder<W> {
    pub fn new(writer: W) -> Self {
        Self {
            writer,
            tracks: Tracks::default(),
            labels: Recent::default(),
            offset: 0,
            threads: FxHashMap::default(),
            streams: BTreeMap::new(),
            flows: Recent::default(),
            sample_ends: BTreeMap::new(),
        }
    }

    pub fn start_process(&mut self, origin: &Origin, group: u32, offset: u64) {
        self.tracks.start_group(group, origin);
        self.offset = offset;
    }

    pub fn end_process(&mut self) -> Result<()> {
        let streams: Vec<StreamKey> = self.streams.keys().copied().collect();
        for stream in streams {
            self.follow_ranges(stream, &[], u64::MAX, u64::MAX)?;
        }
        for (gpu, end) in mem::take(&mut self.sample_ends) {
            self.end_samples(gpu, end)?;
        }
        (self.labels, self.threads, self.streams, self.flows) = Default::default();
        Ok(())
    }

    pub fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()> {
        match item {
            Item::Call { call, .. } => self.add_call(origin, event, call, name)?,
            Item::Gpu(activity) => self.add_activity(origin, event, activity, name)?,
            Item::RangeStart(range) => self
                .nest(range.label.thread)
                .start_range(range.start, range.number),
            Item::RangeEnd {
                range, is_selected, ..
            } if is_selected => self.add_range(event, range)?,
            Item::RangeEnd { range, .. } => self.forget_range(range),
            Item::Mark(mark) => {
                let label = self.writer.label(labels::plain("mark", name))?;
                let span = self.span(Kind::Thread(mark.thread, 0), event.start, label)?;
                self.writer.instant(&span)?;
            }
            Item::Memory { place, level, .. } | Item::MemoryLevel(place, level) => {
                self.add_value(Kind::Memory(place), event.start, level as f64)?;
            }
            Item::ThreadName(_) | Item::StackSample(_) => {}
        }
        Ok(())
    }

    /// In most viewers a counter goes on with its last value, so a time with no samples is marked.
    pub fn add_sample(&mut self, origin: &Origin, event: &Event, counts: &Counts) -> Result<()> {
        let last_end = self.sample_ends.insert(counts.device, event.end());
        if let Some(last_end) = last_end.filter(|&end| end < event.start) {
            self.end_samples(counts.device, last_end)?;
            let label = self
                .writer
                .label(labels::plain("gap", "left out, or lost"))?;
            let span = self.span(Kind::Unsampled(counts.device), last_end, label)?;
            self.writer.begin(&span)?;
            self.writer.end(&span, self.time(event.start))?;
        }
        for (metric, value) in origin.process.readings(counts) {
            let unit = metric.unit.as_ref().map(|unit| format!(" ({unit})"));
            let title = metric.name.clone() + &unit.unwrap_or_default();
            if let Some(value) = value {
                self.add_value(Kind::Samples(counts.device, title), event.start, value)?;
            }
        }
        Ok(())
    }

    /// Draws the gaps that the activity of `event` ends. A charge has no times of its own, so a gap's
    /// charges follow each other from the largest.
    pub fn add_gaps(
        &mut self,
        origin: &Origin,
        event: &Event,
        charges: &mut [GapCharge],
    ) -> Result<()> {
        for gap in charges.chunk_by_mut(|first, second| first.gap_start == second.gap_start) {
            gap.sort_by_key(|part| Reverse(part.charge.duration));
            let mut start = gap[0].gap_start;
            for &GapCharge { device, charge, .. } in &*gap {
                let label = || labels::plain("idle", charge.cause.description());
                let label = self.label(LabelKey::Idle(charge.cause), label)?;
                let context = Context {
                    stack: charge.stack,
                    device: Some(device),
                    ..Context::default()
                };
                let label = self.writer.in_context(label, origin.process, context)?;
                let mut span = self.span(Kind::Idle(device), start, label)?;
                span.correlation_id = Some(event.correlation_id);
                start += charge.duration;
                self.writer.begin(&span)?;
                self.writer.end(&span, self.time(start))?;
            }
        }
        Ok(())
    }

    /// `coverage` has the stretches in which the process was traced and selected.
    pub fn add_coverage(&mut self, origin: &Origin, coverage: &[(u64, u64)]) -> Result<()> {
        self.writer.coverage(origin, self.offset, coverage)
    }

    fn add_call(&mut self, origin: &Origin, event: &Event, call: Call, name: &str) -> Result<()> {
        self.nest(call.thread).add_call(event.start, event.end());
        let key = LabelKey::Call {
            name: call.name,
            is_timed: event.duration.is_some(),
        };
        let label = self.label(key, || labels::of_call(event, name))?;
        let context = Context {
            stack: event.stack,
            ..Context::default()
        };
        let label = self.writer.in_context(label, origin.process, context)?;
        let mut span = self.span(Kind::Thread(call.thread, 0), event.start, label)?;
        span.correlation_id = Some(event.correlation_id);
        if call.role.starts_work() {
            span.flow = Some(Flow::Start(flow_number(span.track, event)));
        }
        self.draw(&span, event)
    }

    fn add_range(&mut self, event: &Event, range: &Range) -> Result<()> {
        let thread = range.label.thread;
        let lane = (self.nest(thread)).end_range(range.start, range.number, event.end());
        let key = LabelKey::Range {
            name: range.name.clone(),
            text: range.label.text.clone(),
        };
        let label = self.label(key, || labels::of_range(range))?;
        let span = self.span(Kind::Thread(thread, lane), range.start, label)?;
        self.draw(&span, event)
    }

    /// A thread with nothing to draw is forgotten too.
    fn forget_range(&mut self, range: &Range) {
        let nest = self.nest(range.label.thread);
        nest.forget_range(range.start, range.number);
        if nest.is_empty() {
            self.threads.remove(&range.label.thread);
        }
    }

    fn add_activity(
        &mut self,
        origin: &Origin,
        event: &Event,
        activity: Activity,
        name: &str,
    ) -> Result<()> {
        let (gpu, stream, mut lane) = (activity.gpu.device, activity.gpu.stream, 0);
        if event.duration.is_some() {
            let key = StreamKey { gpu, stream };
            let ranges = activity.launch.map_or(&[][..], |launch| &launch.ranges);
            self.follow_ranges(key, ranges, event.start, event.end())?;
            lane = (self.streams.entry(key).or_default().lanes).place(event.start, event.end());
        }
        let label = self.label_activity(origin, event, activity, name)?;
        let context = Context {
            stack: activity.stack,
            ranges: activity.launch.map(|launch| &launch.ranges),
            device: Some(gpu),
            task: Some(activity.gpu.task),
        };
        let label = self.writer.in_context(label, origin.process, context)?;
        let mut span = self.span(Kind::Stream(gpu, stream, lane), event.start, label)?;
        span.correlation_id = Some(event.correlation_id);

        // The GPU's clock can be a little behind the host's, and no flow can go back in time.
        if let Some(launch) = activity.launch.filter(|launch| launch.is_selected)
            && launch.start <= event.start
            && event.duration.is_some()
            && self.claim_flow(event)
        {
            span.flow = Some(Flow::End {
                number: flow_number(span.track, event),
                from: (self.tracks).get(Kind::Thread(launch.thread, 0), &mut self.writer)?,
                at: self.time(launch.start),
            });
        }
        self.draw(&span, event)
    }

    fn label_activity(
        &mut self,
        origin: &Origin,
        event: &Event,
        activity: Activity,
        name: &str,
    ) -> Result<W::Label> {
        let label = || labels::of_activity(event, activity, name, origin.process);
        if activity.counts.is_some() {
            return self.writer.label(label());
        }
        let (gpu, is_timed) = (activity.gpu, event.duration.is_some());
        self.label(LabelKey::Gpu { gpu, is_timed }, label)
    }

    /// Returns whether the activity's launch has no flow yet, and notes that it has one now.
    fn claim_flow(&mut self, event: &Event) -> bool {
        mem::take(self.flows.get_or_insert_with(event.correlation_id, || true))
    }

    /// On a stream, a range lasts for as long as one of its activities follows another. The next
    /// activity is in `ranges`, and runs from `start` to `end`.
    fn follow_ranges(
        &mut self,
        key: StreamKey,
        ranges: &[Rc<Range>],
        start: u64,
        end: u64,
    ) -> Result<()> {
        let on_stream = &mut self.streams.entry(key).or_default().ranges;
        let pairs = on_stream.iter().zip(ranges);
        let kept = pairs
            .take_while(|(old, new)| Rc::ptr_eq(&old.range, new))
            .count();
        let ended = on_stream.split_off(kept);
        for outer in on_stream.iter_mut() {
            outer.end = outer.end.max(end);
        }
        let started = ranges[kept..].iter().cloned();
        on_stream.extend(started.map(|range| RangeOnStream { range, start, end }));

        for old in ended {
            let span = self.span_on_stream(key, &old.range, old.start)?;
            self.writer
                .end(&span, self.time(old.end.min(start).max(old.start)))?;
        }
        for range in &ranges[kept..] {
            let span = self.span_on_stream(key, range, start)?;
            self.writer.begin(&span)?;
        }
        Ok(())
    }

    fn span_on_stream(
        &mut self,
        key: StreamKey,
        range: &Range,
        start: u64,
    ) -> Result<Span<W::Label>> {
        let label = || labels::plain("gpu_range", &range.name);
        let label = self.label(LabelKey::RangeOnStream(range.name.clone()), label)?;
        self.span(Kind::StreamRanges(key.gpu, key.stream), start, label)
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
        self.threads.entry(thread).or_default()
    }

    fn time(&self, time: u64) -> u64 {
        time.saturating_add(self.offset)
    }

    fn label<'a>(
        &mut self,
        key: LabelKey,
        describe: impl FnOnce() -> Label<'a>,
    ) -> Result<W::Label> {
        if let Some(known) = self.labels.get(&key) {
            return Ok(known.clone());
        }
        let label = self.writer.label(describe())?;
        self.labels.insert(key, label.clone());
        Ok(label)
    }

    fn span(&mut self, kind: Kind, start: u64, label: W::Label) -> Result<Span<W::Label>> {
        Ok(Span {
            track: self.tracks.get(kind, &mut self.writer)?,
            start: self.time(start),
            label,
            correlation_id: None,
            flow: None,
        })
    }

    fn draw(&mut self, span: &Span<W::Label>, event: &Event) -> Result<()> {
        if event.duration.is_none() {
            return self.writer.instant(span);
        }
        self.writer.begin(span)?;
        self.writer.end(span, self.time(event.end()))
    }
}

/// Returns the number of the flow between a call and its GPU activity.
fn flow_number(track: Track, event: &Event) -> u64 {
    u64::from(track.group) << 32 | u64::from(event.correlation_id)
}
