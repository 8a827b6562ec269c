//! The JSON of Kineto, the library behind `torch.profiler`. Holistic Trace Analysis (HTA) reads it.
//!
//! A trace holds one process, and HTA reads a folder with a trace for each rank.

mod folder;
mod json;
mod plan;
mod steps;
mod trace;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use cuprof_analysis::Input;
use cuprof_analysis::join::Item;
use cuprof_analysis::model::Report;
use cuprof_format::{Call, Counts, Event};

use super::feed::feed;
use super::sink::{Origin, Sink};
use crate::terminal::say;
pub use folder::{export_to_folder, names_folder};
pub use plan::Plan;
use trace::Trace;

/// What an export has written.
#[derive(Debug, Default)]
pub struct Written {
    pub events: u64,
    /// How many of the events are GPU activity whose call is not in the trace.
    without_call: u64,
}

/// Writes the trace of the only process with GPU activity, and returns the number of its events.
pub fn write_single(files: &[Input], report: &Report, out: impl Write) -> Result<u64> {
    let plan = Plan::new(report)?;
    ensure!(
        plan.ranks.len() == 1,
        "{} processes used a GPU, and a Kineto trace holds one\n\
         Give -o a folder, such as traces/, to get a file for each.",
        plan.ranks.len()
    );
    let mut out = Some(out);
    let open = |_| out.take().context("a second trace has no file");
    let written = write(files, report, &plan, open)?;
    warn(&plan, &written);
    Ok(written.events)
}

/// Writes each of the plan's traces to the writer that `open` returns for its rank.
pub fn write<W: Write>(
    files: &[Input],
    report: &Report,
    plan: &Plan,
    open: impl FnMut(u32) -> Result<W>,
) -> Result<Written> {
    let mut written = Written::default();
    let traces = Traces {
        plan,
        open,
        current: None,
        written: &mut written,
    };
    feed(files, report, traces)?;
    Ok(written)
}

/// Says where HTA's figures will differ from the report's.
fn warn(plan: &Plan, written: &Written) {
    for warning in &plan.warnings {
        say(format_args!("warning: {warning}"));
    }
    if plan.has_steps && written.without_call > 0 {
        say(format_args!(
            "warning: Holistic Trace Analysis leaves out GPU work whose call was not recorded, which is {} of the events",
            written.without_call
        ));
    }
}

/// Sends each process's items to a trace of its own.
struct Traces<'a, W: Write, F> {
    plan: &'a Plan,
    open: F,
    current: Option<Trace<W>>,
    written: &'a mut Written,
}

impl<W: Write, F: FnMut(u32) -> Result<W>> Traces<'_, W, F> {
    /// Returns the process's trace, which starts with its first item, or `None` if it gets none.
    fn trace_of(&mut self, origin: &Origin) -> Result<Option<&mut Trace<W>>> {
        if self.current.is_none()
            && let Some(&rank) = origin.index.and_then(|index| self.plan.ranks.get(&index))
        {
            self.current = Some(Trace::start((self.open)(rank)?, origin, self.plan, rank)?);
        }
        Ok(self.current.as_mut())
    }
}

impl<W: Write, F: FnMut(u32) -> Result<W>> Sink for Traces<'_, W, F> {
    fn start_process(&mut self, _: &Origin) {}

    fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()> {
        match self.trace_of(origin)? {
            Some(trace) => trace.add(origin, event, item, name),
            None => Ok(()),
        }
    }

    fn add_unselected_launch(&mut self, origin: &Origin, event: &Event, call: Call) -> Result<()> {
        if let Some(trace) = self.trace_of(origin)? {
            trace.hold_launch(event, call);
        }
        Ok(())
    }

    /// Samples belong to no process, so no trace has them.
    fn add_sample(&mut self, _: &Origin, _: &Event, _: &Counts) -> Result<()> {
        Ok(())
    }

    fn end_process(&mut self) -> Result<()> {
        if let Some(trace) = self.current.take() {
            let written = trace.finish()?;
            self.written.events += written.events;
            self.written.without_call += written.without_call;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}
