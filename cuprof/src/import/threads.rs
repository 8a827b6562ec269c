//! Follows what each of the host's threads is in: Python functions, and nodes of a backward pass.

use std::rc::Rc;

use cuprof_analysis::Recent;
use cuprof_format::{Event, EventKind, Label, StackSample};
use rustc_hash::FxHashMap;

use super::python::{OpenCalls, Stacks};
use super::span::Operator;

/// A forward pass with more operators than this loses the stacks of its first ones.
const MAX_FORWARD_OPERATORS: usize = 1 << 17;

#[derive(Debug, Default)]
struct Thread {
    calls: OpenCalls,
    /// The thread's stack has not changed since this time.
    since: u64,
    node: Option<BackwardNode>,
    /// The thread whose backward pass this thread last ran.
    backward_caller: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
struct BackwardNode {
    end: u64,
    stack: Option<u32>,
    /// Whether the thread that called `backward()` runs the node itself, as it does on the CPU.
    is_on_caller: bool,
}

/// Where a forward operator ran.
#[derive(Clone, Copy, Debug)]
struct Origin {
    thread: u32,
    stack: Option<u32>,
}

/// Each method takes times that are no earlier than those of the calls before it.
#[derive(Debug, Default)]
pub struct Threads {
    pub stacks: Stacks,
    /// The samples and marks that have been made since this was last taken.
    pub events: Vec<Event>,
    names: Rc<[Box<str>]>,
    threads: FxHashMap<u32, Thread>,
    /// The keys are sequence numbers. Several operators can have one, and the last made its node.
    forward: Recent<u64, Origin, MAX_FORWARD_OPERATORS>,
    /// The latest call of `backward()`.
    backward_call: Option<Origin>,
}

impl Threads {
    /// `names` has the trace's names by their indexes.
    pub fn new(names: Rc<[Box<str>]>) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

    pub fn enter_function(&mut self, id: u32, name: u32, (start, end): (u64, u64)) {
        self.advance(id, start);
        let calls = &mut self.threads.entry(id).or_default().calls;
        calls.push(name, end, &self.names);
        if calls.is_in_backward(&self.names) {
            let stack = self.stacks.of(calls, &self.names);
            self.backward_call = Some(Origin { thread: id, stack });
        }
    }

    pub fn enter_operator(&mut self, id: u32, operator: &Operator, (start, end): (u64, u64)) {
        if operator.is_backward() {
            self.enter_node(id, operator.sequence_number, (start, end));
        } else if let Some(number) = operator.sequence_number {
            let stack = self.stack_at(id, start);
            if self.threads[&id].node.is_none() {
                self.forward.insert(number, Origin { thread: id, stack });
            }
        }
    }

    fn enter_node(&mut self, id: u32, sequence_number: Option<u64>, (start, end): (u64, u64)) {
        self.advance(id, start);
        let thread = self.threads.entry(id).or_default();
        // Under checkpointing, a node runs a backward pass of its own. That work is the outer node's.
        if thread.node.is_some() {
            return;
        }
        let forward = sequence_number.and_then(|number| self.forward.get(&number).copied());
        let stack_of = |origin: Option<Origin>| origin?.stack;
        let caller = self.backward_call.or(forward).map(|origin| origin.thread);
        thread.node = Some(BackwardNode {
            end,
            stack: (self.stacks).of_backward(stack_of(self.backward_call), stack_of(forward)),
            is_on_caller: caller == Some(id),
        });
        if let Some(caller) = caller.filter(|&caller| caller != id)
            && thread.backward_caller.replace(caller) != Some(caller)
        {
            let mark = EventKind::Mark(Label::of_backward_pass(id, caller));
            self.events.push(Event::instant(start, 0, mark));
        }
    }

    pub fn stack_at(&mut self, id: u32, time: u64) -> Option<u32> {
        self.advance(id, time);
        let thread = self.threads.entry(id).or_default();
        let own = self.stacks.of(&mut thread.calls, &self.names);
        match thread.node {
            Some(node) if node.is_on_caller => node.stack,
            Some(node) => self.stacks.join(node.stack, own),
            None => own,
        }
    }

    pub fn is_autograd_thread(&self, id: u32) -> bool {
        (self.threads.get(&id)).is_some_and(|thread| thread.backward_caller.is_some())
    }

    /// Ends the calls that are still open.
    pub fn finish(&mut self, time: u64) {
        for id in self.threads.keys().copied().collect::<Vec<_>>() {
            self.advance(id, time);
        }
    }

    /// Ends what is over on the thread at `time`, and samples its stacks until then.
    fn advance(&mut self, id: u32, time: u64) {
        let thread = self.threads.entry(id).or_default();
        thread.node.take_if(|node| node.end <= time);
        while let Some(end) = thread.calls.innermost_end() {
            let until = end.min(time).max(thread.since);
            if let Some((first, last)) = sample_times(thread.since, until) {
                let kind = EventKind::StackSample(StackSample::new(id));
                let mut samples = Event::new(first, Some(last - first), 0, kind);
                samples.stack = self.stacks.of(&mut thread.calls, &self.names);
                self.events.push(samples);
            }
            thread.since = until;
            if end > time {
                break;
            }
            thread.calls.pop();
        }
        thread.since = time;
    }
}

/// Returns the first and the last time in the interval at which cuprof would have taken a sample.
/// The report charges idle time by such samples.
fn sample_times(start: u64, end: u64) -> Option<(u64, u64)> {
    let first = start.checked_next_multiple_of(StackSample::PERIOD)?;
    (first < end).then(|| (first, (end - 1) / StackSample::PERIOD * StackSample::PERIOD))
}
