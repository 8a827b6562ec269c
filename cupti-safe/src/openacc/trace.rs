//! A trace that has OpenACC's events beside its records.

use serde::{Deserialize, Serialize};

use super::acc_prof::Recording;
use super::{Event, Runtime, event, runtime};
use crate::Result;
use crate::activity::{Kind, Trace, TraceBuilder, TraceLog};

/// A running [`Trace`] that also follows the process's OpenACC runtime.
#[derive(Debug)]
#[must_use = "dropping it stops the trace"]
pub struct OpenAccTrace {
    /// The recording ends before the trace. Only one trace runs at a time, which keeps recordings
    /// apart.
    recording: Recording,
    trace: Trace,
    runtime: Runtime,
}

impl OpenAccTrace {
    /// Starts `trace`, which has to ask for something of its own.
    ///
    /// The runtime has to be loaded: linked to the program, or to a library that
    /// was opened with `RTLD_GLOBAL`.
    #[doc(alias = "cuptiOpenACCInitialize", alias = "acc_prof_register")]
    pub fn start(mut trace: TraceBuilder) -> Result<Self> {
        let runtime = runtime::attach()?;
        if runtime == Runtime::Nvidia {
            trace = trace.kinds([Kind::OpenAccData, Kind::OpenAccLaunch, Kind::OpenAccOther]);
        }
        let trace = trace.start()?;
        let recording = Recording::start();
        Ok(Self {
            recording,
            trace,
            runtime,
        })
    }

    /// Returns which runtime the trace follows.
    pub fn runtime(&self) -> Runtime {
        self.runtime
    }

    /// Stops the trace, as [`Trace::finish`] does.
    pub fn finish(self) -> Result<OpenAccLog> {
        let mut events = self.recording.finish();
        let trace = self.trace.finish()?;
        events.extend(trace.records().filter_map(Event::from_record));
        event::nest(&mut events);
        Ok(OpenAccLog { events, trace })
    }
}

/// What an [`OpenAccTrace`] found.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenAccLog {
    events: Vec<Event>,
    trace: TraceLog,
}

impl OpenAccLog {
    /// Returns the events in the order of their starts, each before those inside it.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Returns the trace's records, and what it lost.
    pub fn trace(&self) -> &TraceLog {
        &self.trace
    }
}
