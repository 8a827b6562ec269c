//! Writes a trace's spans, in the order of time, as the events of a recording.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io::{self, Write};
use std::mem;
use std::rc::Rc;

use cuprof_agent::api_roles::role_of;
use cuprof_analysis::Recent;
use cuprof_format::{
    Call, CollectiveCall, Contents, Event, EventKind, GpuActivity, Kernel, Label, Metadata,
    RangeThread, Role, Task, Writer,
};
use cupti_safe::Api;
use rustc_hash::FxHashMap;

use super::span::{GpuTask, GpuWork, Span, SpanKind, direction_of};
use super::threads::Threads;

/// The number of the trace's one process in the recording.
pub const PROCESS: u32 = 1;
const EVENTS_PER_BLOCK: usize = 2048;
/// Well before this many ranges are open, the report ends the oldest ones and warns of that.
const MAX_OPEN_RANGES: usize = 1 << 20;
const MAX_STEPS: usize = 500_000;

#[derive(Debug)]
pub struct Converter<W: Write> {
    writer: Writer<W>,
    metadata: Vec<Metadata>,
    events: Vec<Event>,
    names: Rc<[Box<str>]>,
    /// The names that the recording has been given. Those of calls have a role.
    roles: FxHashMap<u32, Role>,
    threads: Threads,
    annotated_threads: BTreeSet<u32>,
    /// The end and the id of each open range. Of two that end together, the inner one ends first.
    range_ends: BinaryHeap<(Reverse<u64>, u32)>,
    range_count: u32,
    step_count: usize,
    /// The stack of each recent launch of a graph, by correlation id.
    graph_launches: Recent<u32, Option<u32>>,
    /// The graphs that the recording has been given a stack for.
    graphs: BTreeSet<u32>,
    /// The time of the latest call, or start or end of a range.
    host_time: u64,
    /// When the latest span ends.
    end: u64,
}

impl<W: Write> Converter<W> {
    /// `names` has the trace's names by their indexes.
    pub fn new(writer: Writer<W>, names: Rc<[Box<str>]>) -> Self {
        Self {
            writer,
            metadata: Vec::new(),
            events: Vec::new(),
            threads: Threads::new(names.clone()),
            names,
            roles: FxHashMap::default(),
            annotated_threads: BTreeSet::new(),
            range_ends: BinaryHeap::new(),
            range_count: 0,
            step_count: 0,
            graph_launches: Recent::default(),
            graphs: BTreeSet::new(),
            host_time: 0,
            end: 0,
        }
    }

    /// Takes a span whose times count from the recording's start.
    pub fn add(&mut self, span: Span) -> io::Result<()> {
        let (thread, times) = (span.lane, (span.start, span.end));
        self.end = self.end.max(span.end);
        self.end_ranges(span.start);
        match span.kind {
            SpanKind::Python { name } => self.threads.enter_function(thread, name, times),
            SpanKind::Call {
                name,
                correlation_id,
            } => self.add_call(thread, name, correlation_id, times),
            SpanKind::Gpu(work) => self.add_work(span.lane, &work, times),
            SpanKind::Annotation(text) => self.add_annotation(thread, text, times),
            SpanKind::Step(text) => {
                self.mark_step(times);
                self.add_annotation(thread, text, times);
            }
            SpanKind::Operator(operator) => {
                self.threads.enter_operator(thread, &operator, times);
                let label = Label::of_operator(thread, &operator.name, self.range_count);
                self.add_range(label, times);
            }
            SpanKind::Collective(text) => {
                self.add_range(Label::new(thread, CollectiveCall::DOMAIN, text), times);
            }
        }
        self.events.append(&mut self.threads.events);
        if self.events.len() >= EVENTS_PER_BLOCK {
            self.write_block()?;
        }
        Ok(())
    }

    /// Writes the rest. Returns the writer, and when the last span ended.
    pub fn finish(mut self) -> io::Result<(Writer<W>, u64)> {
        self.end_ranges(u64::MAX);
        self.threads.finish(self.end);
        self.end = self.end.max(self.host_time);
        self.events.append(&mut self.threads.events);
        for &thread in &self.annotated_threads {
            if !self.threads.is_autograd_thread(thread) {
                let domain = String::new();
                (self.metadata).push(Metadata::RangeThread(RangeThread { thread, domain }));
            }
        }
        if self.threads.stacks.is_full {
            let text = "the trace has too many different stacks, and the later ones are left out";
            (self.metadata).push(Metadata::StackProblem { text: text.into() });
        }
        self.write_block()?;
        Ok((self.writer, self.end))
    }

    fn write_block(&mut self) -> io::Result<()> {
        self.metadata.append(&mut self.threads.stacks.metadata);
        (self.writer).add(PROCESS, Contents::Metadata(mem::take(&mut self.metadata)))?;
        (self.writer).add(PROCESS, Contents::Events(mem::take(&mut self.events)))?;
        self.writer.flush()
    }

    fn add_call(&mut self, thread: u32, name: u32, correlation_id: u32, (start, end): (u64, u64)) {
        let call = Call::new(name, self.define_name(name), thread);
        let time = self.next_host_time(start);
        let duration = Some(end.saturating_sub(time));
        let mut event = Event::new(time, duration, correlation_id, EventKind::Call(call));
        event.stack = self.threads.stack_at(thread, start);
        if self.names[name as usize].contains("GraphLaunch") {
            self.graph_launches.insert(correlation_id, event.stack);
        }
        self.events.push(event);
    }

    fn add_work(&mut self, stream: u32, work: &GpuWork, (start, end): (u64, u64)) {
        let task = match work.task {
            GpuTask::Kernel {
                name,
                grid,
                block,
                registers,
                shared_bytes,
            } => {
                self.define_name(name);
                let mut kernel = Kernel::default();
                (kernel.name, kernel.grid, kernel.block) = (name, grid, block);
                (kernel.registers, kernel.shared_bytes) = (registers, shared_bytes);
                Task::Kernel(kernel)
            }
            GpuTask::Copy { name, bytes } => Task::Copy {
                direction: direction_of(&self.names[name as usize]),
                is_pageable: self.names[name as usize].contains("Pageable"),
                bytes,
            },
            GpuTask::Memset { bytes } => Task::Memset { bytes },
        };
        let (id, graph) = (work.correlation_id, self.define_graph(work));
        let kind = EventKind::Gpu(GpuActivity::new(work.device, stream, graph, task));
        (self.events).push(Event::new(start, Some(end - start), id, kind));
    }

    /// Returns the id of the work's graph, if it has one. A graph gets the stack of its first launch.
    fn define_graph(&mut self, work: &GpuWork) -> Option<u32> {
        let Some(&stack) = self.graph_launches.get(&work.correlation_id) else {
            return work.graph;
        };
        // Most traces have no ids for graphs, so the graphs that one stack launches count as one.
        let graph = work.graph.unwrap_or(stack.map_or(1, |stack| stack + 2));
        if let Some(stack) = stack
            && self.graphs.insert(graph)
        {
            self.metadata.push(Metadata::GraphStack { graph, stack });
        }
        Some(graph)
    }

    /// Gives the recording a name at its first use. Returns the role of a call with that name.
    fn define_name(&mut self, id: u32) -> Role {
        *self.roles.entry(id).or_insert_with(|| {
            let text = self.names[id as usize].to_string();
            let is_runtimes = text.starts_with("cuda");
            let role = role_of(
                if is_runtimes {
                    Api::Runtime
                } else {
                    Api::Driver
                },
                &text,
            );
            self.metadata.push(Metadata::Name { id, text });
            role
        })
    }

    /// A recording does not keep the order of events that have the same time, and that order says
    /// which range a call is in. So such events are moved a nanosecond apart.
    fn next_host_time(&mut self, time: u64) -> u64 {
        self.host_time = time.max(self.host_time.saturating_add(1));
        self.host_time
    }

    fn mark_step(&mut self, (start, end): (u64, u64)) {
        self.step_count += 1;
        if self.step_count <= MAX_STEPS {
            self.metadata.push(Metadata::MarkedStep { start, end });
        } else if self.step_count == MAX_STEPS + 1 {
            let text = format!(
                "the trace has over {MAX_STEPS} steps, and the later ones count as no step"
            );
            self.metadata.push(Metadata::Problem { text });
        }
    }

    fn add_annotation(&mut self, thread: u32, text: String, times: (u64, u64)) {
        self.annotated_threads.insert(thread);
        self.add_range(Label::new(thread, "", text), times);
    }

    fn add_range(&mut self, label: Label, (start, end): (u64, u64)) {
        self.range_count = self.range_count.wrapping_add(1);
        let kind = EventKind::RangeStart(label);
        let start = self.next_host_time(start);
        (self.events).push(Event::instant(start, self.range_count, kind));
        if self.range_ends.len() < MAX_OPEN_RANGES {
            self.range_ends.push((Reverse(end), self.range_count));
        }
    }

    fn end_ranges(&mut self, time: u64) {
        while let Some(&(Reverse(end), id)) = self.range_ends.peek()
            && end <= time
        {
            self.range_ends.pop();
            let end = self.next_host_time(end);
            (self.events).push(Event::instant(end, id, EventKind::RangeEnd));
        }
    }
}
