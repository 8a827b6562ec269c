//! Turns the spans of Python functions into stacks.
//!
//! A trace has a span for each call. The spans that are open on a thread are that thread's stack.

use cuprof_format::{Frame, FrameKind, Metadata, StackNode};
use rustc_hash::FxHashMap;

use super::libraries;

/// A thread is in this built-in function while it waits for a backward pass.
const RUN_BACKWARD: &str = "<built-in method run_backward";
/// The span of a module's call has this name, then the class, `_` and a number.
const MODULE_PREFIX: &str = "nn.Module: ";
const BACKWARD_LABEL: &str = "(backward pass)";
const MAX_STACKS: usize = 1_000_000;
const MAX_FRAMES: usize = 100_000;
/// Calls that are nested deeper than this are left out.
const MAX_DEPTH: usize = 4096;

/// Returns the name to keep a function's span under. Stacks have no built-in functions, whose names
/// have an address in them and so never repeat.
pub fn kept_name(name: &str) -> Option<&str> {
    if name.starts_with(RUN_BACKWARD) {
        Some(RUN_BACKWARD)
    } else {
        Some(name).filter(|name| !name.starts_with("<built-in"))
    }
}

/// One thread's open calls, from the outermost.
#[derive(Debug, Default)]
pub struct OpenCalls(Vec<OpenCall>);

#[derive(Debug)]
struct OpenCall {
    end: u64,
    name: u32,
    /// The name of the innermost module's span around the call.
    module: Option<u32>,
    /// The id of the stack that ends with this call, once that was needed.
    stack: Option<u32>,
}

impl OpenCalls {
    pub fn push(&mut self, name: u32, end: u64, names: &[Box<str>]) {
        let caller = self.0.last();
        let is_module = names[name as usize].starts_with(MODULE_PREFIX);
        let call = OpenCall {
            end: caller.map_or(end, |caller| caller.end.min(end)),
            name,
            module: (is_module.then_some(name)).or(caller.and_then(|caller| caller.module)),
            stack: None,
        };
        if self.0.len() < MAX_DEPTH {
            self.0.push(call);
        }
    }

    pub fn innermost_end(&self) -> Option<u64> {
        self.0.last().map(|call| call.end)
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    pub fn is_in_backward(&self, names: &[Box<str>]) -> bool {
        (self.0.last()).is_some_and(|call| *names[call.name as usize] == *RUN_BACKWARD)
    }
}

/// Gives frames and stacks their ids.
#[derive(Debug, Default)]
pub struct Stacks {
    /// The metadata that defines the ids which have been given since this was last taken.
    pub metadata: Vec<Metadata>,
    pub is_full: bool,
    /// The keys are the names of a function and of its module.
    frames_by_name: FxHashMap<(u32, Option<u32>), Option<u32>>,
    frames: FxHashMap<Frame, u32>,
    nodes: Vec<StackNode>,
    /// The keys are a caller's stack and a frame.
    nodes_by_parts: FxHashMap<(Option<u32>, u32), u32>,
}

impl Stacks {
    /// Returns the id of the thread's stack, unless that is empty.
    pub fn of(&mut self, calls: &mut OpenCalls, names: &[Box<str>]) -> Option<u32> {
        let known = calls.0.iter().rposition(|call| call.stack.is_some());
        let mut stack = known.and_then(|index| calls.0[index].stack);
        for call in &mut calls.0[known.map_or(0, |index| index + 1)..] {
            if let Some(frame) = self.frame_of(call, names) {
                stack = Some(self.node(stack, frame)?);
            }
            call.stack = stack;
        }
        stack
    }

    /// Returns the stack of a node of the backward pass: the frames that called `backward()`, and
    /// inside them those of the forward operator.
    pub fn of_backward(&mut self, call: Option<u32>, forward: Option<u32>) -> Option<u32> {
        call.or(forward)?;
        let label = self.frame(Frame::new(FrameKind::Backward, BACKWARD_LABEL))?;
        let outer = self.node(call, label);
        self.join(outer, forward)
    }

    /// Returns the stack that has the frames of `inner` inside those of `outer`.
    pub fn join(&mut self, outer: Option<u32>, inner: Option<u32>) -> Option<u32> {
        if outer.is_none() {
            return inner;
        }
        let caller = |&stack: &u32| self.nodes[stack as usize].caller;
        let stacks = std::iter::successors(inner, caller);
        let frames: Vec<u32> = (stacks.map(|stack| self.nodes[stack as usize].frame)).collect();
        let add_frame = |stack, &frame| self.node(stack, frame).map(Some);
        frames.iter().rev().try_fold(outer, add_frame)?
    }

    fn frame_of(&mut self, call: &OpenCall, names: &[Box<str>]) -> Option<u32> {
        let name = &names[call.name as usize];
        let module = call.module.filter(|_| name.ends_with("): forward"));
        if let Some(&id) = self.frames_by_name.get(&(call.name, module)) {
            return id;
        }
        let frame = parse_frame(name, module.map(|module| &*names[module as usize]));
        let id = frame.and_then(|frame| self.frame(frame));
        self.frames_by_name.insert((call.name, module), id);
        id
    }

    fn frame(&mut self, frame: Frame) -> Option<u32> {
        if let Some(&id) = self.frames.get(&frame) {
            return Some(id);
        }
        self.is_full |= self.frames.len() == MAX_FRAMES;
        let id = (!self.is_full).then_some(self.frames.len() as u32)?;
        self.frames.insert(frame.clone(), id);
        self.metadata.push(Metadata::Frame { id, frame });
        Some(id)
    }

    fn node(&mut self, caller: Option<u32>, frame: u32) -> Option<u32> {
        if let Some(&id) = self.nodes_by_parts.get(&(caller, frame)) {
            return Some(id);
        }
        self.is_full |= self.nodes.len() == MAX_STACKS;
        let id = (!self.is_full).then_some(self.nodes.len() as u32)?;
        let node = StackNode { id, caller, frame };
        self.nodes.push(node);
        self.nodes_by_parts.insert((caller, frame), id);
        self.metadata.push(Metadata::Stack(node));
        Some(id)
    }
}

/// Parses a name such as `model.py(9): forward`. `module` names the span of the function's module.
fn parse_frame(name: &str, module: Option<&str>) -> Option<Frame> {
    let (place, function) = name.rsplit_once("): ")?;
    let (path, line) = place.rsplit_once('(')?;
    let class = module.and_then(|module| module.strip_prefix(MODULE_PREFIX)?.rsplit_once('_'));
    let function = match class {
        Some((class, _)) => format!("{class}.{function}"),
        None => function.into(),
    };
    let mut frame = Frame::new(FrameKind::Python, function);
    frame.file = Some(libraries::with_folder(path).into());
    frame.line = line.parse().ok().filter(|&line| line > 0);
    Some(frame)
}
