//! Writes a trace as a whole recording: its metadata, and its spans through the converter.

use std::io::{self, Write};

use cuprof_format::{
    ApiDetail, Contents, End, Event, EventKind, Identity, Label, LaunchCounts, Metadata,
    NO_PROCESS, Run, SECOND, StackDetail, WindowEnd, Writer,
};
use itertools::Itertools;

use super::converter::{Converter, PROCESS};
use super::span::Span;
use super::trace::Trace;

/// A span is left out if it is further than this from the time in which the profiler ran. CUPTI
/// gives the time 0 to a record that it could not finish.
const MAX_DISTANCE: u64 = 3600 * SECOND;
/// A clock that reads less than this, which is in 2001, does not count from 1970.
const EARLIEST_DATE: u64 = 1_000_000_000 * SECOND;

pub fn write(mut trace: Trace, file: impl Write) -> io::Result<()> {
    let (earliest, latest) = trace.profiler_times.unwrap_or((0, u64::MAX));
    let valid = earliest.saturating_sub(MAX_DISTANCE)..=latest.saturating_add(MAX_DISTANCE);
    let mut misplaced = 0;
    let is_valid = |span: &Span| {
        let is_valid = valid.contains(&span.start) && valid.contains(&span.end);
        misplaced += u64::from(!is_valid);
        is_valid
    };
    let sorted = std::mem::take(&mut trace.spans).finish();
    let mut spans = sorted.filter_ok(is_valid).peekable();
    let first = spans.peek().and_then(|span| span.as_ref().ok());
    let origin = first.map_or(0, |span| span.start);

    let mut writer = Writer::new(file, run_of(&trace, origin))?;
    writer.add(PROCESS, Contents::Metadata(first_metadata(&trace)))?;
    writer.add(PROCESS, Contents::Events(thread_names(&trace)))?;
    let names = trace.names.drain().sorted_by_key(|&(_, index)| index);
    let mut converter = Converter::new(writer, names.map(|(name, _)| name).collect());
    for span in spans {
        let mut span = span?;
        (span.start, span.end) = (span.start - origin, span.end - origin);
        converter.add(span)?;
    }
    let (mut writer, time) = converter.finish()?;

    if let count @ 1.. = trace.untimed + misplaced {
        let problem = format!("{count} events have no valid times, and are left out");
        trace.problems.push(problem);
    }
    writer.add(PROCESS, Contents::Metadata(last_metadata(trace, time)))?;
    let end = End::new(time, None, None);
    writer.add(NO_PROCESS, Contents::Metadata(vec![Metadata::End(end)]))?;
    writer.flush()
}

fn run_of(trace: &Trace, origin: u64) -> Run {
    let started = trace.header.base_time.saturating_add(origin);
    let mut run = Run::default();
    run.is_imported = true;
    run.host = trace.header.host.clone();
    run.started = if started < EARLIEST_DATE { 0 } else { started };
    if !trace.has_calls {
        run.api = ApiDetail::None;
    }
    if trace.has_python {
        run.stacks = StackDetail::Python;
    }
    run
}

fn first_metadata(trace: &Trace) -> Vec<Metadata> {
    let mut identity = Identity::default();
    identity.pid = trace.pid.unwrap_or(0) as u32;
    (identity.rank, identity.world_size) = (trace.header.rank, trace.header.world_size);
    let mut metadata = vec![
        Metadata::Process(identity),
        Metadata::WindowStart { time: 0 },
    ];
    metadata.extend(trace.header.devices.iter().cloned().map(Metadata::Device));
    metadata
}

fn thread_names(trace: &Trace) -> Vec<Event> {
    let own = (trace.thread_names.iter()).filter(|((pid, _), _)| Some(*pid) == trace.pid);
    own.map(|(&(_, thread), name)| Label::new(thread, "", &**name))
        .map(|label| Event::instant(0, 0, EventKind::ThreadName(label)))
        .collect()
}

fn last_metadata(trace: Trace, time: u64) -> Vec<Metadata> {
    let problems = trace.problems.into_iter();
    let mut metadata: Vec<_> = problems.map(|text| Metadata::Problem { text }).collect();
    // A trace does not say how many records were dropped.
    let window_end = WindowEnd::new(time, None, LaunchCounts::default());
    metadata.push(Metadata::WindowEnd(window_end));
    metadata.extend((!trace.is_cut).then_some(Metadata::Finished));
    metadata
}
