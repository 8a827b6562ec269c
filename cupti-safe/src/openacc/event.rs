//! One thing that an OpenACC runtime did.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activity::{OpenAccAction, Record};
use crate::{Name, ThreadId, Timestamp};

/// One thing that the runtime did on the host, such as running a compute region, or
/// queueing a copy within it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub(super) action: OpenAccAction,
    pub(super) thread_id: ThreadId,
    pub(super) start: Option<Timestamp>,
    pub(super) end: Option<Timestamp>,
    pub(super) level: usize,
    pub(super) is_implicit: bool,
    pub(super) is_on_host: bool,
    pub(super) file: Option<PathBuf>,
    pub(super) line: Option<u32>,
    pub(super) name: Option<String>,
    pub(super) bytes: Option<u64>,
}

impl Event {
    /// Returns what the runtime did.
    pub fn action(&self) -> OpenAccAction {
        self.action
    }

    /// Returns the thread that met the directive.
    pub fn thread_id(&self) -> ThreadId {
        self.thread_id
    }

    /// Returns when the event began, on the clock that records use.
    pub fn start(&self) -> Option<Timestamp> {
        self.start
    }

    /// Returns when the event ended, or `None` if it had not, when the trace finished.
    pub fn end(&self) -> Option<Timestamp> {
        self.end
    }

    /// Returns how long the event took the host. With `async`, the GPU's work goes on after that.
    pub fn duration(&self) -> Option<Duration> {
        self.end?.duration_since(self.start?)
    }

    /// Returns whether `thread` was inside the event at `moment`. A CUDA call that the event made
    /// began at such a moment.
    pub fn covers(&self, thread: ThreadId, moment: Timestamp) -> bool {
        thread == self.thread_id
            && self.start.is_some_and(|start| start <= moment)
            && self.end.is_none_or(|end| moment <= end)
    }

    /// Returns how many other events the event is inside.
    pub fn level(&self) -> usize {
        self.level
    }

    /// Returns whether the compiler added the event, with no directive of its own.
    pub fn is_implicit(&self) -> bool {
        self.is_implicit
    }

    /// Returns whether the runtime says that it used the host, for want of a GPU or because it was
    /// told to. CUPTI's records never say so.
    pub fn is_on_host(&self) -> bool {
        self.is_on_host
    }

    /// Returns the directive's source file. GCC does not tell.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Returns the directive's line. GCC does not tell.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// Returns the kernel that the event launches, or the variable that it handles, if the runtime
    /// tells.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Returns the size of the data that the event handles.
    pub fn bytes(&self) -> Option<u64> {
        self.bytes
    }

    pub(super) fn from_record(record: Record) -> Option<Self> {
        let text = |name: Option<Name>| Some(name?.text().into_owned());
        macro_rules! event {
            ($view:ident, $name:expr, $bytes:expr) => {
                Self {
                    action: $view.action(),
                    thread_id: $view.thread_id(),
                    start: $view.start(),
                    end: $view.end(),
                    level: 0,
                    is_on_host: false,
                    is_implicit: $view.is_implicit(),
                    file: text($view.file()).map(PathBuf::from),
                    line: $view.line(),
                    name: text($name),
                    bytes: $bytes,
                }
            };
        }
        Some(match record {
            Record::OpenAccData(data) => event!(data, data.variable(), Some(data.bytes())),
            Record::OpenAccLaunch(launch) => event!(launch, launch.kernel(), None),
            Record::OpenAccOther(other) => event!(other, None, None),
            _ => return None,
        })
    }
}

/// Sorts events by their start, each before those inside it, and sets their levels.
pub(super) fn nest(events: &mut [Event]) {
    let end = |event: &Event| event.end.map_or(u64::MAX, Timestamp::as_nanos);
    events.sort_by_key(|event| (event.start, Reverse(end(event))));
    let mut open_until = HashMap::<ThreadId, Vec<u64>>::new();
    for event in events {
        let open = open_until.entry(event.thread_id).or_default();
        let start = event.start.map_or(0, Timestamp::as_nanos);
        open.retain(|&until| until > start);
        event.level = open.len();
        open.push(end(event));
    }
}
