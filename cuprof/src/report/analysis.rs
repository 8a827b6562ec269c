//! Putting a report together from recordings.

use std::cell::Cell;

use anyhow::{Result, bail, ensure};

use super::duty::Estimate;
use super::findings::{self, Evidence};
use super::gpu_names::{self, GpuNames};
use super::model::{self, Report};
use super::pass::Pass;
use super::totals::Totals;
use super::{gaps, ranks, samples, slowest, warnings};
use crate::format::{ApiDetail, Identity, Process, Recording};
use crate::scan::Filter;
use crate::scan::Progress;
use crate::scan::rows::sum;
use crate::scan::{Part, Sampled};

#[derive(Debug)]
pub struct Analysis<'a> {
    filter: &'a Filter,
    report: Report,
    totals: Totals,
    estimate: Option<Estimate>,
    has_found_range: bool,
    /// For each of the report's processes.
    identities: Vec<Identity>,
}

impl<'a> Analysis<'a> {
    pub fn new(filter: &'a Filter, totals: Totals) -> Self {
        let mut report = Report {
            complete: true,
            filter: filter.clone(),
            ..Report::default()
        };
        report.loss.dropped_records = Some(0);
        Self {
            filter,
            report,
            totals,
            estimate: None,
            has_found_range: false,
            identities: Vec::new(),
        }
    }

    /// Returns whether a table overflowed, so that the recordings have to be added once more.
    pub fn needs_second_reading(&self) -> bool {
        self.totals.needs_second_reading()
    }

    pub fn for_second_reading(self) -> Self {
        Self::new(self.filter, self.totals.for_second_reading())
    }

    pub fn add(&mut self, recording: &Recording, progress: &Progress) -> Result<()> {
        self.add_duty(recording)?;
        let (first, report) = (self.report.processes.len(), &mut self.report);
        let (faults, mut sampled) = (Cell::new(0), Sampled::default());
        self.totals.measurements.are_expected = recording.measures();
        let advance = progress.pass("reading", &recording.path);
        for (&number, process) in &recording.processes {
            for symbol in process.names() {
                report.kernel_names.add(symbol);
            }
            let events = || recording.timeline(process, &advance, &faults);
            let ranges = self.filter.ranges_in(process, events())?;
            self.has_found_range |= !ranges.is_empty();

            let part = Part::new(process, self.filter, &ranges);
            let mut pass = Pass::new(report.processes.len(), process, part, &mut self.totals);
            events().for_each(|event| pass.add(&event));
            pass.finish(report, &mut sampled);
            let identity = process.identity.clone();
            self.identities.push(identity.clone());
            report.processes.push(model::Process {
                recording: report.recordings.len(),
                pid: Some(identity.pid).filter(|&pid| pid != 0),
                rank: identity.rank,
                command: identity.command,
                cupti: identity.cupti,
                cupti_path: identity.cupti_path,
                windows: process.windows.len(),
                traced_ns: traced_time(process),
                number,
                gpus: GpuNames::of(process),
            });
        }
        let events = recording.timeline(&recording.sampler, &advance, &faults);
        let events = events.filter(|event| sampled.has(event));
        let index = report.recordings.len();
        (report.samples).extend(samples::sum_up(index, &recording.sampler, events));

        let advance = progress.pass("explaining the gaps of", &recording.path);
        for (index, process) in (first..).zip(recording.processes.values()) {
            let mut own = Vec::from_iter(
                self.totals
                    .gaps
                    .iter_mut()
                    .filter(|gap| gap.process == index),
            );
            gaps::explain(
                &mut own,
                process,
                recording.timeline(process, &advance, &faults),
            );
        }

        warnings::add_for(recording, faults.get(), report);
        let (run, end) = (recording.run.as_ref(), recording.end);
        report.recordings.push(model::Recording {
            file: recording.path.to_string_lossy().into_owned(),
            bytes: recording.bytes,
            command: run.map(|run| run.command.clone()),
            host: run.map(|run| run.host.clone()),
            start_unix_ns: run.map(|run| run.started),
            api: run.map(|run| run.api),
            graphs: run.map(|run| run.graphs),
            duration_ns: end.map(|end| end.time),
            exit_status: end.and_then(|end| end.status),
            signal: end.and_then(|end| end.signal),
            gpus: GpuNames::default(),
        });
        Ok(())
    }

    fn add_duty(&mut self, recording: &Recording) -> Result<()> {
        if self.report.recordings.is_empty() {
            self.estimate = recording.duty().map(Estimate::new);
            self.totals.has_duty = self.estimate.is_some();
        }
        ensure!(
            recording.duty() == self.estimate.as_ref().map(|it| it.duty),
            "{:?} and the recording before it differ in --duty, so their totals do not add up",
            recording.path
        );
        if let Some(estimate) = &mut self.estimate {
            estimate.add(recording, self.filter);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Report> {
        let Self {
            mut report, totals, ..
        } = self;
        if let Some(wanted) = &self.filter.range
            && !self.has_found_range
        {
            let names = totals
                .ranges
                .examples
                .iter()
                .map(|name| format!("{name:?}"));
            let others = match Vec::from_iter(names).join(", ") {
                names if names.is_empty() => "None was recorded".into(),
                names => format!("There are {names}"),
            };
            // It may be in a part that was lost.
            let warnings = String::from_iter(report.warnings.iter().map(|it| format!("\n{it}")));
            bail!("no NVTX range is called {wanted:?}. {others}{warnings}");
        }

        let has_calls = (report.recordings.iter()).all(|it| it.api != Some(ApiDetail::None));
        let limits_met = totals.warnings();
        report.ranges = totals.ranges.finish(has_calls);
        report.graphs = totals.graphs.finish();
        report.gaps = totals.gaps;
        report.calls = totals.calls.finish();
        report.copies = totals.transfers.finish();
        report.loss.untimed_records = totals.untimed;
        report.measurements = totals.measurements.finish(&report.kernel_names);
        let small_grids;
        (report.kernels, small_grids) = totals.kernels.finish(&report.kernel_names);

        let evidence = Evidence {
            gaps: totals.causes,
            small_grids,
        };
        report.findings = findings::of(&report, &evidence);
        if let Some(estimate) = self.estimate {
            estimate.apply(&mut report);
            warnings::add_for_duty(&mut report, estimate.is_uneven());
        }
        ranks::assign(&mut report, self.identities);
        gpu_names::renumber(&mut report);
        slowest::compare_ranks(&mut report);
        warnings::add_general(&mut report);
        report.warnings.extend(ranks::warning_of_absent(&report));
        report.warnings.extend(limits_met);
        Ok(report)
    }
}

/// Unknown if a window never ended.
fn traced_time(process: &Process) -> Option<u64> {
    let length = |&(start, end): &(u64, u64)| (end != u64::MAX).then(|| end.saturating_sub(start));
    let lengths: Option<Vec<_>> = process.windows.iter().map(length).collect();
    lengths.map(sum)
}
