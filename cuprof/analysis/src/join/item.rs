//! What the join gives: an event, with all that the recording knows about it.

use std::rc::Rc;

use cuprof_format::{Call, CollectiveCall, Counts, GpuActivity, Label, Place, StackSample};

use crate::name::Name;

/// An item that is not selected is outside the filter's part of the recording.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A call is not selected either if it is inside another, as the driver's calls are inside
    /// the runtime's.
    Call {
        call: Call,
        is_selected: bool,
    },
    Gpu(Activity<'a>),
    /// Whether a range is selected is known only at its end.
    RangeStart(&'a Rc<Range>),
    /// The event has the range's own start and duration.
    RangeEnd {
        range: &'a Rc<Range>,
        is_selected: bool,
        /// Whether the range was still open after the process's last event.
        is_unended: bool,
    },
    Mark(&'a Label),
    ThreadName(&'a Label),
    Memory {
        place: Place,
        is_free: bool,
        bytes: u64,
        /// What the process holds in that place afterwards.
        level: u64,
    },
    /// What the process holds in a place, after changes that were not selected.
    MemoryLevel(Place, u64),
    /// The event has the stack. A sample comes whether or not it is selected.
    StackSample(StackSample),
}

/// A kernel, a copy, a memset or a whole graph.
#[derive(Clone, Copy, Debug)]
pub struct Activity<'a> {
    pub gpu: GpuActivity,
    /// The call that started the activity, if that was recorded.
    pub launch: Option<&'a Launch>,
    /// What `--metrics` read for a kernel.
    pub counts: Option<&'a Counts>,
    /// The index of the selection's interval that the activity belongs to, if it is selected.
    pub interval: Option<usize>,
    /// The wait, if this is the first work that the host launched after it had waited for the GPU.
    pub wait: Option<Wait>,
    /// The stack that the activity is charged to: its launch's, or the one that captured it.
    pub stack: Option<u32>,
}

/// One or more calls in a row in which the host waited for the GPU.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The stack of the longest of those calls.
    pub stack: Option<u32>,
    pub duration: u64,
}

impl Wait {
    pub(super) fn and(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| Self {
            stack: if other.duration > self.duration {
                other.stack
            } else {
                self.stack
            },
            duration: self.duration.saturating_add(other.duration),
        })
    }
}

/// A call that started GPU activity.
#[derive(Clone, Debug)]
pub struct Launch {
    pub start: u64,
    pub end: u64,
    pub thread: u32,
    pub stack: Option<u32>,
    pub is_selected: bool,
    pub is_by_worker: bool,
    /// The ranges that the call's work belongs to, from the outermost. Launches in a row mostly
    /// share one list.
    pub ranges: Rc<[Rc<Range>]>,
}

/// One NVTX range.
#[derive(Debug)]
pub struct Range {
    /// The range's number among those of its process, from 1.
    pub number: u64,
    pub start: u64,
    /// Whether this is the rest of a range that the end of an earlier window cut.
    pub is_continued: bool,
    pub name: Name,
    pub label: Label,
}

/// Returns the name that reports and exports give a range or a mark. That has its domain, and lacks
/// the numbers that PyTorch's `emit_nvtx` gives each operation, and a collective's size.
pub fn name_of(label: &Label) -> Name {
    let collective = CollectiveCall::of(label).map(|call| call.operation);
    match (&*label.domain, collective.or(label.operator_name())) {
        ("", None) => Name::new(label.text.clone()),
        ("", Some(operator)) => Name::new(operator),
        (domain, operator) => Name::new([domain, ":", operator.unwrap_or(&label.text)].concat()),
    }
}
