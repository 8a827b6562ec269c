//! What a table's cell or a finding is about, so that a page can lead to it on the timeline.

use cuprof_analysis::model::{IdleCause, Source};
use serde::Serialize;

/// A row leads to the spans that fit the subjects of all its cells. `query.js` reads these.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    /// This is a kernel's name in the report.
    Kernel(String),
    /// This is a kind of copy, such as `host_to_device` or `memset`.
    Copy(&'static str),
    Pageable(bool),
    Call(String),
    Range(String),
    /// This is a [`line_id`].
    Line(String),
    Module(String),
    Operation(String),
    /// This is the name of a kind of work.
    Kind(&'static str),
    Graph(u32),
    /// This is a collective's operation, such as `all_reduce`.
    Collective(String),
    /// This is the size of a collective's input, if that is known.
    CollectiveBytes(Option<u64>),
    /// This is the number of a step of the row's rank.
    Step(usize),
    /// This is any work of the GPU, or with `false`, any idle time.
    Busy(bool),
    /// These are the descriptions of causes of idle time.
    Causes(Vec<&'static str>),
    /// This is an index into the report's processes.
    Process(usize),
    Rank(u32),
    /// This says which of a rank's traces or processes is meant, counted from 0 in the order of time.
    Trace(usize),
    /// This is a time by the clock of the row's process.
    At(u64),
    /// This is how the name of a counter's track starts.
    Counter(String),
    /// This says which of the files with sampled counters is meant, counted from 0.
    Sampler(usize),
}

impl Subject {
    pub fn line(source: &Source) -> Self {
        Self::Line(line_id(source))
    }

    pub fn causes(causes: &[IdleCause]) -> Self {
        Self::Causes(causes.iter().map(|cause| cause.description()).collect())
    }
}

/// Returns a text that two sources share if they share a row of the report. No stack has an empty one.
pub fn line_id(source: &Source) -> String {
    let Some(frame) = source.frame() else {
        return String::new();
    };
    let file = frame.file.as_deref().or(frame.module.as_deref());
    match frame.line {
        Some(line) => format!("{}:{line}", file.unwrap_or_default()),
        None => format!("{}:{}", file.unwrap_or_default(), frame.function),
    }
}
