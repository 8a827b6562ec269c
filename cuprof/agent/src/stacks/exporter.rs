//! Gives events their stacks, and sends each frame and stack the first time that it is needed.

use std::mem;

use cuprof_format::{
    Event, EventKind, Frame, FrameKind, Metadata, Share, SourceFiles, StackNode, StackSample,
    TensorPeak,
};
use cupti_safe::activity::Record;
use cupti_safe::stacks::{self, Language, Stack};
use cupti_safe::{GraphId, GraphNodeId};
use rustc_hash::FxHashMap;

use super::graphs::{self, NodeOrigin};
use super::{backward, calls, inductor, sampler, tensors};
use crate::ranges::XLA_LABEL_PREFIX;

/// Once this many stacks have been sent, a new one is left out.
const MAX_STACKS: usize = 400_000;
/// A peak of memory is sent with the shares of this many stacks.
const MAX_SHARES: usize = 256;

const TOO_MANY: &str = "it has too many different stacks, so the later ones are cut or left out";

#[derive(Debug, Default)]
pub struct Exporter {
    /// Whether `--source` was given.
    stores_source: bool,
    /// The recording's id for each stack that has been sent.
    ids: FxHashMap<Stack, Option<u32>>,
    /// The ids of the recording's frames for each frame, from the outermost.
    frames: FxHashMap<stacks::Frame, Vec<u32>>,
    frame_count: u32,
    /// The recording's id for each pair of a caller's stack and a frame.
    nodes: FxHashMap<(Option<u32>, u32), u32>,
    sources: SourceFiles,
    has_reported_limit: bool,
    unsent: Vec<Metadata>,
}

impl Exporter {
    pub fn new(stores_source: bool) -> Self {
        Self {
            stores_source,
            ..Self::default()
        }
    }

    /// Returns the metadata that has to be sent before the events that have been given stacks.
    pub fn take_metadata(&mut self) -> Vec<Metadata> {
        let is_full = stacks::is_full() || self.nodes.len() >= MAX_STACKS;
        if is_full && !mem::replace(&mut self.has_reported_limit, true) {
            let text = TOO_MANY.into();
            self.unsent.push(Metadata::StackProblem { text });
        }
        mem::take(&mut self.unsent)
    }

    /// Gives a call or an allocation its stack.
    pub fn add_to(&mut self, event: &mut Event) {
        if matches!(event.kind, EventKind::Call(_) | EventKind::Allocate(_)) {
            event.stack = self.of_call(event.correlation_id);
        }
    }

    /// Returns the id of a call's stack.
    pub fn of_call(&mut self, correlation_id: u32) -> Option<u32> {
        self.id_of(calls::stack_of(correlation_id))
    }

    /// Gives the event of a record its stack, if it has one of its own.
    pub fn add_to_record(&mut self, event: &mut Event, record: Record) {
        let Some((graph, node)) = place_in_graph(record) else {
            return self.add_to(event);
        };
        if let Some(stack) = graphs::take_stack_of(graph).and_then(|stack| self.id_of(stack)) {
            let graph = graph.get();
            self.unsent.push(Metadata::GraphStack { graph, stack });
        }
        event.stack = self.id_of(match node.and_then(graphs::origin_of) {
            Some(NodeOrigin::Captured(stack)) => stack,
            Some(NodeOrigin::Operation(name)) => calls::stack_of(event.correlation_id).join(name),
            None => Stack::EMPTY,
        });
    }

    /// Returns the samples since the last call.
    pub fn take_samples(&mut self) -> Vec<Event> {
        let events = sampler::take_runs().into_iter().filter_map(|run| {
            let kind = EventKind::StackSample(StackSample::new(run.thread));
            let mut event = Event::new(run.start, Some(run.end - run.start), 0, kind);
            event.stack = Some(self.id_of(run.stack)?);
            Some(event)
        });
        events.collect()
    }

    /// Adds the peaks of PyTorch's tensors to the metadata, if they have grown.
    pub fn add_tensor_peaks(&mut self, is_last: bool) {
        for peak in tensors::take_new_peaks(is_last) {
            let mut sent = TensorPeak::default();
            (sent.device, sent.bytes) = (peak.device, peak.bytes);
            for &(stack, bytes) in peak.shares.iter().take(MAX_SHARES) {
                let stack = self.id_of(stack);
                sent.shares.push(Share { stack, bytes });
            }
            self.unsent.push(Metadata::TensorPeak(sent));
        }
    }

    fn id_of(&mut self, stack: Stack) -> Option<u32> {
        if stack.is_empty() {
            return None;
        } else if let Some(&id) = self.ids.get(&stack) {
            return id;
        }
        let id = self.send_stack(stack);
        self.ids.insert(stack, id);
        id
    }

    fn send_stack(&mut self, stack: Stack) -> Option<u32> {
        if self.nodes.len() >= MAX_STACKS {
            return None;
        }
        let mut caller = None;
        for frame in stack.frames().into_iter().rev() {
            for frame in self.frame_ids(frame) {
                let id = self.nodes.len() as u32;
                caller = Some(*self.nodes.entry((caller, frame)).or_insert_with(|| {
                    let node = StackNode { id, caller, frame };
                    self.unsent.push(Metadata::Stack(node));
                    id
                }));
            }
        }
        caller
    }

    fn frame_ids(&mut self, frame: stacks::Frame) -> Vec<u32> {
        if let Some(ids) = self.frames.get(&frame) {
            return ids.clone();
        }
        let mut frames = vec![translate(&frame)];
        if let Some((file, line)) = frame.file().zip(frame.line())
            && frames[0].is_from_inductor()
        {
            frames.extend(inductor::origin_of(&self.sources.lines(file), line));
        }
        let ids: Vec<u32> = (frames.into_iter())
            .map(|frame| self.send_frame(frame))
            .collect();
        self.frames.insert(frame, ids.clone());
        ids
    }

    fn send_frame(&mut self, mut frame: Frame) -> u32 {
        if !frame.is_in_library() {
            self.sources.note_text(&mut frame, self.stores_source);
        }
        let id = self.frame_count;
        self.frame_count += 1;
        self.unsent.push(Metadata::Frame { id, frame });
        id
    }
}

/// Returns the graph that the record's work is a part of, and the node.
pub fn place_in_graph(record: Record) -> Option<(GraphId, Option<GraphNodeId>)> {
    match record {
        Record::Kernel(kernel) => Some((kernel.graph_id()?, kernel.graph_node_id())),
        Record::Memcpy(copy) => Some((copy.graph_id()?, copy.graph_node_id())),
        Record::PeerCopy(copy) => Some((copy.graph_id()?, copy.graph_node_id())),
        Record::Memset(memset) => Some((memset.graph_id()?, memset.graph_node_id())),
        Record::Graph(graph) => Some((graph.graph_id(), None)),
        _ => None,
    }
}

fn translate(frame: &stacks::Frame) -> Frame {
    let function = frame.function();
    let mut translated = match (frame.language(), function.strip_prefix(XLA_LABEL_PREFIX)) {
        (Language::Python, _) => Frame::new(FrameKind::Python, function),
        (Language::Native, _) => Frame::new(FrameKind::Native, function),
        (_, Some(operation)) => Frame::new(FrameKind::Operation, operation),
        _ if function == backward::LABEL => Frame::new(FrameKind::Backward, function),
        _ => Frame::new(FrameKind::Remark, function),
    };
    translated.file = frame.file().map(Into::into);
    translated.line = frame.line();
    translated.module = frame.module().map(Into::into);
    translated
}
