//! The labels, stacks and frames that spans refer to by number. Each is written once.

use std::mem;
use std::rc::Rc;

use anyhow::Result;
use cuprof_analysis::attribution::{self, Attributions};
use cuprof_analysis::join::Range;
use cuprof_analysis::model::Source;
use cuprof_analysis::{Recent, collective_name};
use cuprof_format::symbol::{self, Kind};
use cuprof_format::{CollectiveCall, Frame, FrameKind, Process, SourceFiles, Task};
use serde_json::{Value, json};

use crate::export::memo::Numbering;
use crate::export::timeline::trace_writer::{Context, Label};
use crate::subject::line_id;

/// All entries share one list, in which they are numbered from 1. An entry refers only to earlier ones.
#[derive(Debug, Default)]
pub struct Labels {
    numbering: Numbering,
    /// The JSON of the entries that no chunk has yet, and its size.
    unwritten: Vec<String>,
    unwritten_bytes: usize,
    source_files: SourceFiles,
    of_process: ProcessLabels,
}

/// What is known by the ids of the current process.
#[derive(Debug, Default)]
struct ProcessLabels {
    in_context: Recent<ContextKey, u64>,
    stacks: Recent<u32, u64>,
    frames: Recent<(Frame, bool), u64>,
    attributions: Attributions,
    /// The latest list of ranges, and its number. Launches in a row mostly share one.
    last_ranges: Option<(Rc<[Rc<Range>]>, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ContextKey {
    label: u64,
    stack: Option<u32>,
    ranges: Option<u64>,
    device: Option<u8>,
    collective_bytes: Option<u64>,
}

impl Labels {
    pub fn start_process(&mut self) {
        self.of_process = ProcessLabels::default();
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    pub fn take_unwritten(&mut self) -> Vec<String> {
        self.unwritten_bytes = 0;
        mem::take(&mut self.unwritten)
    }

    pub fn plain(&mut self, label: &Label) -> Result<u64> {
        Ok(self.number(&json!({
            "name": label.name,
            "category": label.category,
            "properties": serde_json::to_value(&label.properties)?,
        })))
    }

    pub fn in_context(&mut self, label: u64, process: &Process, context: Context) -> u64 {
        let ranges = context.ranges.into_iter().flat_map(|ranges| ranges.iter());
        let collective_call = CollectiveCall::of_nested(ranges.map(|range| &range.label));
        let key = ContextKey {
            label,
            stack: context.stack,
            ranges: context.ranges.map(|ranges| self.ranges(ranges)),
            device: context.device,
            collective_bytes: collective_call.and_then(|call| call.bytes),
        };
        if let Some(&known) = self.of_process.in_context.get(&key) {
            return known;
        }
        let attribution = (self.of_process.attributions).of(process, context.stack);
        let kind = context.task.map(|task| match task {
            Task::Kernel(_) if attribution.is_in_optimizer => Kind::Optimizer,
            Task::Kernel(kernel) => Kind::of(process.name(kernel.name)),
            Task::Graph => Kind::Other,
            _ => Kind::Copy,
        });
        let title = match context.task {
            Some(Task::Kernel(kernel)) => Some(symbol::label(process.name(kernel.name))),
            Some(Task::Copy { direction, .. }) => Some(direction.name().replace('_', " ")),
            _ => None,
        };
        let collective = match context.task {
            Some(Task::Kernel(kernel)) if symbol::is_collective(process.name(kernel.name)) => {
                let called = collective_call.map(|call| call.operation);
                let operation = collective_name(called, process.name(kernel.name));
                Some(json!({ "operation": operation, "bytes": key.collective_bytes }))
            }
            _ => None,
        };
        let stack = context.stack.map(|stack| self.stack(process, stack));
        let number = self.number(&json!({
            "base": label,
            "title": title,
            "stack": stack,
            "ranges": key.ranges,
            "device": context.device,
            "kind": kind.map(Kind::title),
            "collective": collective,
        }));
        self.of_process.in_context.insert(key, number);
        number
    }

    fn ranges(&mut self, ranges: &Rc<[Rc<Range>]>) -> u64 {
        if let Some((last, number)) = &self.of_process.last_ranges
            && Rc::ptr_eq(last, ranges)
        {
            return *number;
        }
        let number = self.number(&ranges.iter().map(|range| &*range.name).collect());
        self.of_process.last_ranges = Some((ranges.clone(), number));
        number
    }

    fn stack(&mut self, process: &Process, stack: u32) -> u64 {
        if let Some(&known) = self.of_process.stacks.get(&stack) {
            return known;
        }
        let attribution = (self.of_process.attributions)
            .of(process, Some(stack))
            .clone();
        let frames: Vec<&Frame> = process.stacks.frames(stack).collect();
        let own = attribution::own_frames(&frames);
        // Among the user's own frames, the label of a backward pass shows where the forward ones start.
        let is_own = |frame: &Frame| own.contains(&frame) || frame.kind == FrameKind::Backward;
        let frames: Vec<u64> = (frames.iter().rev())
            .map(|frame| self.frame(frame, is_own(frame)))
            .collect();
        let line = (attribution.frame.as_ref()).map(|frame| self.frame(frame, attribution.is_own));
        let number = self.number(&json!({
            "frames": frames,
            "line": line,
            "module": attribution.module.as_deref(),
            "operation": attribution.operation.as_deref(),
        }));
        self.of_process.stacks.insert(stack, number);
        number
    }

    fn frame(&mut self, frame: &Frame, is_own: bool) -> u64 {
        let key = (frame.clone(), is_own);
        if let Some(&known) = self.of_process.frames.get(&key) {
            return known;
        }
        let source = Source::of(Some(frame));
        let text = self.source_files.recorded_text(frame);
        let number = self.number(&json!({
            "id": line_id(&source),
            "name": &*frame.function,
            "place": frame.line.map(|_| source.to_string()),
            "text": text,
            "isOwn": is_own,
        }));
        self.of_process.frames.insert(key, number);
        number
    }

    fn number(&mut self, entry: &Value) -> u64 {
        let json = entry.to_string();
        let (number, is_new) = self.numbering.number(json.as_bytes());
        if is_new {
            self.unwritten_bytes += json.len();
            self.unwritten.push(json);
        }
        number
    }
}
