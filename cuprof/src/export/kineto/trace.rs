//! From one process's items to events with Kineto's categories, names and arguments.

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};
use std::io::Write;

use anyhow::Result;
use cuprof_analysis::join::{Activity, Item, MAX_LAUNCHES};
use cuprof_analysis::{Name, Recent, steps};
use cuprof_format::symbol::Demangled;
use cuprof_format::{
    Call, CollectiveCall, Direction, Event, GpuActivity, Label, PROFILER_STEP_PREFIX, Task,
};
use serde_json::json;

use super::Written;
use super::json::{JsonWriter, TraceEvent, Track};
use super::plan::Plan;
use super::steps::{HostStep, HostSteps};
use crate::export::sink::Origin;

/// Steps get a track of their own, as they need not nest with a thread's ranges. No thread has this id.
const STEPS_THREAD: u32 = 0;

pub struct Trace<W: Write> {
    json: JsonWriter<W>,
    pid: u32,
    steps: Option<HostSteps>,
    /// The launches outside the selection that have not been written, by their correlation ids.
    held_launches: Recent<u32, Option<TimedCall>, MAX_LAUNCHES>,
    /// The declarations of recent kernels, by the ids of their symbols.
    declarations: Recent<u32, Name>,
    named_streams: BTreeSet<Track>,
    written: Written,
}

#[derive(Clone, Copy, Debug)]
struct TimedCall {
    call: Call,
    correlation_id: u32,
    start: u64,
    duration: Option<u64>,
}

impl TimedCall {
    fn new(event: &Event, call: Call) -> Self {
        Self {
            call,
            correlation_id: event.correlation_id,
            start: event.start,
            duration: event.duration,
        }
    }
}

impl<W: Write> Trace<W> {
    pub fn start(out: W, origin: &Origin, plan: &Plan, rank: u32) -> Result<Self> {
        let offset = origin.started().unwrap_or(0).saturating_sub(plan.base_time);
        let mut json = JsonWriter::new(out, origin.process, plan, rank, offset)?;
        let pid = origin.process.identity.pid;
        let mut threads: Vec<(u32, &str)> = (origin.thread_names.names.iter())
            .map(|(&tid, name)| (tid, &**name))
            .collect();
        threads.extend(plan.has_steps.then_some((STEPS_THREAD, "steps")));
        threads.sort_unstable();
        for (tid, name) in threads {
            json.name("thread_name", Track { pid, tid }, name)?;
        }
        Ok(Self {
            json,
            pid,
            steps: plan.has_steps.then(HostSteps::default),
            held_launches: Recent::default(),
            declarations: Recent::default(),
            named_streams: BTreeSet::new(),
            written: Written::default(),
        })
    }

    pub fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()> {
        match item {
            Item::Call { call, .. } => self.write_call(origin, TimedCall::new(event, call)),
            Item::Gpu(activity) => {
                self.follow_launch(origin, event, activity)?;
                self.write_activity(origin, event, activity.gpu)
            }
            Item::RangeEnd {
                range, is_selected, ..
            } if is_selected => self.write_range(name, &range.label, event),
            Item::Mark(mark) => self.write_annotation(name, mark.thread, event.start, None),
            _ => Ok(()),
        }
    }

    /// Keeps a launch that is not selected. HTA drops GPU activity that has no call, so the launch is
    /// written after all if its activity is selected.
    pub fn hold_launch(&mut self, event: &Event, call: Call) {
        let launch = TimedCall::new(event, call);
        (self.held_launches).get_or_insert_with(event.correlation_id, || Some(launch));
    }

    pub fn finish(mut self) -> Result<Written> {
        if let Some(step) = self.steps.as_mut().and_then(HostSteps::finish) {
            self.write_step(step)?;
        }
        self.json.finish()?;
        Ok(self.written)
    }

    /// Writes what the activity's launch implies: the launch if it was held, and a step that has ended.
    fn follow_launch(&mut self, origin: &Origin, event: &Event, activity: Activity) -> Result<()> {
        let Some(launch) = activity.launch else {
            self.written.without_call += 1;
            return Ok(());
        };
        if !launch.is_selected {
            // All the nodes of a graph have the same launch, which is written once.
            let held = (self.held_launches).get_or_insert_with(event.correlation_id, || None);
            if let Some(call) = held.take() {
                self.write_call(origin, call)?;
            }
        }
        if event.duration.is_some()
            && let Some(host_steps) = &mut self.steps
            && let Some(ended) = host_steps.add(steps::number_at(origin.steps, event.start), launch)
        {
            self.write_step(ended)?;
        }
        Ok(())
    }

    fn write_call(&mut self, origin: &Origin, timed: TimedCall) -> Result<()> {
        let name = origin.process.name(timed.call.name);
        let is_drivers = name.starts_with("cu") && !name.starts_with("cuda");
        let (pid, tid) = (self.pid, timed.call.thread);
        self.write(&TraceEvent {
            category: if is_drivers {
                "cuda_driver"
            } else {
                "cuda_runtime"
            },
            name,
            track: Track { pid, tid },
            start: timed.start,
            duration: timed.duration,
            arguments: &format!(r#""correlation":{}"#, timed.correlation_id),
        })
    }

    fn write_activity(&mut self, origin: &Origin, event: &Event, gpu: GpuActivity) -> Result<()> {
        let declaration;
        let (category, name) = match gpu.task {
            Task::Kernel(kernel) => {
                let symbol = origin.process.name(kernel.name);
                // An imported symbol is a declaration already, which demangling would only cut.
                let demangle = || {
                    if origin.recording.is_imported() {
                        Name::new(symbol)
                    } else {
                        Name::new(Demangled::of(symbol).declaration)
                    }
                };
                declaration = (self.declarations.get_or_insert_with(kernel.name, demangle)).clone();
                ("kernel", &*declaration)
            }
            Task::Copy {
                direction,
                is_pageable,
                ..
            } => ("gpu_memcpy", copy_name(direction, is_pageable)),
            Task::Memset { .. } => ("gpu_memset", "Memset (Device)"),
            // Kineto has no event for a whole graph. As a kernel, its time counts as computation.
            Task::Graph => ("kernel", "CUDA graph"),
            _ => ("kernel", "unknown GPU activity"),
        };
        let track = self.track_of(origin, gpu)?;
        self.write(&TraceEvent {
            category,
            name,
            track,
            start: event.start,
            duration: event.duration,
            arguments: &activity_arguments(event, gpu)?,
        })
    }

    /// Returns the track of the activity's stream, and names that track the first time.
    fn track_of(&mut self, origin: &Origin, gpu: GpuActivity) -> Result<Track> {
        let (pid, tid) = (gpu.device.into(), gpu.stream);
        let track = Track { pid, tid };
        if self.named_streams.insert(track) {
            let given = origin.process.stream_names.get(&tid);
            let name = format!("stream {tid} {}", given.map_or("", String::as_str));
            self.json.name("thread_name", track, name.trim_end())?;
        }
        Ok(track)
    }

    fn write_range(&mut self, name: &str, label: &Label, event: &Event) -> Result<()> {
        let (pid, tid) = (self.pid, label.thread);
        self.write(&TraceEvent {
            category: "user_annotation",
            name,
            track: Track { pid, tid },
            start: event.start,
            duration: event.duration,
            arguments: &CollectiveCall::of(label).map_or(String::new(), collective_arguments),
        })
    }

    fn write_step(&mut self, step: HostStep) -> Result<()> {
        let name = format!("{PROFILER_STEP_PREFIX}{}", step.number);
        self.write_annotation(&name, STEPS_THREAD, step.start, Some(step.end - step.start))
    }

    fn write_annotation(
        &mut self,
        name: &str,
        tid: u32,
        start: u64,
        duration: Option<u64>,
    ) -> Result<()> {
        self.write(&TraceEvent {
            category: "user_annotation",
            name,
            track: Track { pid: self.pid, tid },
            start,
            duration,
            arguments: "",
        })
    }

    fn write(&mut self, event: &TraceEvent) -> Result<()> {
        if self.written.events == 0 {
            self.widen_correlation_ids(event.start)?;
        }
        self.written.events += 1;
        self.json.event(event)
    }

    /// HTA 0.5 stores indexes of events in the narrowest type that holds the trace's correlation ids.
    /// Under pandas 3 it fails if they do not fit, as when a few graph launches run many kernels. So
    /// one empty event has an id that is higher than any of CUPTI's.
    fn widen_correlation_ids(&mut self, start: u64) -> Result<()> {
        let (pid, tid) = (self.pid, STEPS_THREAD);
        self.json.event(&TraceEvent {
            category: "cuprof",
            name: "exported by cuprof",
            track: Track { pid, tid },
            start,
            duration: Some(0),
            arguments: &format!(r#""correlation":{}"#, u64::from(u32::MAX) + 1),
        })
    }
}

/// cuprof keeps only a collective's size, so its elements are bytes.
fn collective_arguments(call: CollectiveCall) -> String {
    let (operation, bytes, group) = (json!(call.operation), json!(call.bytes), json!(call.group));
    format!(
        r#""Collective name":{operation},"In msg nelems":{bytes},"dtype":"Byte","Process Group Name":{group}"#
    )
}

fn activity_arguments(event: &Event, gpu: GpuActivity) -> Result<String, fmt::Error> {
    let mut fields = format!(
        r#""device":{},"stream":{},"correlation":{}"#,
        gpu.device, gpu.stream, event.correlation_id
    );
    if let Some(graph) = gpu.graph {
        write!(fields, r#","graph id":{graph}"#)?;
    }
    match gpu.task {
        Task::Kernel(kernel) => write!(
            fields,
            r#","registers per thread":{},"shared memory":{},"grid":{:?},"block":{:?}"#,
            kernel.registers, kernel.shared_bytes, kernel.grid, kernel.block
        )?,
        Task::Copy { bytes, .. } | Task::Memset { bytes } => {
            write!(fields, r#","bytes":{bytes}"#)?;
            if let Some(nanoseconds) = event.duration.filter(|&duration| duration > 0) {
                let bandwidth = bytes as f64 / nanoseconds as f64;
                write!(fields, r#","memory bandwidth (GB/s)":{bandwidth:?}"#)?;
            }
        }
        _ => {}
    }
    Ok(fields)
}

/// HTA tells a copy and its direction by the start of this name.
fn copy_name(direction: Direction, is_pageable: bool) -> &'static str {
    match (direction, is_pageable) {
        (Direction::HostToDevice, true) => "Memcpy HtoD (Pageable -> Device)",
        (Direction::HostToDevice, false) => "Memcpy HtoD (Pinned -> Device)",
        (Direction::DeviceToHost, true) => "Memcpy DtoH (Device -> Pageable)",
        (Direction::DeviceToHost, false) => "Memcpy DtoH (Device -> Pinned)",
        (Direction::HostToHost, true) => "Memcpy HtoH (Pageable -> Pageable)",
        (Direction::HostToHost, false) => "Memcpy HtoH (Pinned -> Pinned)",
        (Direction::DeviceToDevice, _) => "Memcpy DtoD (Device -> Device)",
        (Direction::PeerToPeer, _) => "Memcpy PtoP (Device -> Device)",
        _ => "Memcpy Unknown",
    }
}
