//! A report in the making. Those of processes merge into a recording's, and those into the whole.

use anyhow::{Result, bail};
use cuprof_format::{ApiDetail, Faults, Identity, Recording};

use crate::filter::Filter;
use crate::gpu_names::GpuNames;
use crate::join::SampledTimes;
use crate::model::{self, Report};
use crate::report::duty::Estimate;
use crate::report::{findings, gpu_numbers, ranks, slowest, warnings};
use crate::totals::gaps::MAX_GAPS;
use crate::totals::graphs::ProcessKey;
use crate::totals::{Totals, samples};

#[derive(Clone, Debug)]
pub struct Analysis {
    /// The report has the rows that are of one process or one recording. The rest are in `totals`.
    pub report: Report,
    pub totals: Totals,
    pub has_wanted_range: bool,
    /// These two fields gather what the processes of one recording say about that recording.
    pub sampled_times: SampledTimes,
    faults: Faults,
    estimate: Option<Estimate>,
    /// The identity of each of the report's processes.
    identities: Vec<Identity>,
}

impl Analysis {
    pub fn new(totals: Totals) -> Self {
        let mut report = Report {
            complete: true,
            ..Report::default()
        };
        report.loss.dropped_records = Some(0);
        Self {
            report,
            totals,
            has_wanted_range: false,
            sampled_times: SampledTimes::default(),
            faults: Faults::default(),
            estimate: None,
            identities: Vec::new(),
        }
    }

    pub fn add_faults(&mut self, faults: Faults) {
        self.faults.bad_blocks += faults.bad_blocks;
        self.faults.needs_later_cuprof |= faults.needs_later_cuprof;
    }

    /// Adds later processes of the same recording, or later recordings.
    pub fn merge(mut self, later: Self) -> Self {
        self.report.append(later.report);
        self.report.gaps.truncate(MAX_GAPS);
        self.totals.merge(later.totals);
        self.has_wanted_range |= later.has_wanted_range;
        self.sampled_times.merge(&later.sampled_times);
        self.add_faults(later.faults);
        self.identities.extend(later.identities);
        match (&mut self.estimate, later.estimate) {
            (Some(estimate), Some(later)) => estimate.merge(later),
            (estimate, later) => *estimate = estimate.take().or(later),
        }
        self
    }

    /// Adds what is of the recording as a whole, once all its processes have been merged.
    pub fn end_recording(&mut self, recording: &Recording, filter: &Filter) {
        for process in recording.processes.values() {
            self.identities.push(process.identity.clone());
            for symbol in process.names() {
                self.report.kernel_names.add(symbol);
            }
        }
        self.estimate = Estimate::of(recording, filter);

        let sampled_times = std::mem::take(&mut self.sampled_times);
        let mut events = recording.events(&recording.sampler);
        let selected = events.by_ref().filter(|event| sampled_times.has(event));
        self.report.samples = samples::sum_up(&recording.sampler, selected);
        self.add_faults(events.faults());

        warnings::add_for(recording, self.faults, &mut self.report);
        let (run, end) = (recording.run.as_ref(), recording.end);
        self.report.recordings.push(model::Recording {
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
    }

    pub fn finish(self, filter: &Filter) -> Result<Report> {
        if let Some(wanted) = filter.range.as_ref().filter(|_| !self.has_wanted_range) {
            bail!(self.describe_missing_range(wanted));
        }
        let Self {
            mut report, totals, ..
        } = self;
        report.filter = filter.clone();

        let has_calls = |recording: &model::Recording| recording.api != Some(ApiDetail::None);
        let process_keys = report.processes.iter().map(|process| ProcessKey {
            recording: process.recording,
            number: process.number,
        });
        let limits_met = totals.warnings();
        report.graphs = totals.graphs.finish(&process_keys.collect::<Vec<_>>());
        report.ranges = totals
            .ranges
            .finish(report.recordings.iter().all(has_calls));
        report.calls = totals.calls.finish();
        report.copies = totals.transfers.finish();
        report.loss.untimed_records = totals.untimed;
        report.measurements = totals.measurements.finish(&report.kernel_names);
        let small_grids;
        (report.kernels, small_grids) = totals.kernels.finish(&report.kernel_names);

        report.findings = findings::of(&report, &totals.gap_causes, &small_grids);
        if let Some(estimate) = self.estimate {
            estimate.apply(&mut report);
            warnings::add_for_duty(&mut report, estimate.is_uneven());
        }
        ranks::assign(&mut report, self.identities);
        gpu_numbers::assign(&mut report);
        slowest::compare_ranks(&mut report);
        warnings::add_general(&mut report);
        report.warnings.extend(ranks::warning_of_absent(&report));
        report.warnings.extend(limits_met);
        Ok(report)
    }

    fn describe_missing_range(&self, wanted: &str) -> String {
        let examples = self.totals.ranges.examples.iter();
        let names: Vec<String> = examples.map(|name| format!("{:?}", &**name)).collect();
        let others = if names.is_empty() {
            "None was recorded".into()
        } else {
            format!("There are {}", names.join(", "))
        };
        // The range may be in a part that was lost.
        let lines = [format!("no NVTX range is called {wanted:?}. {others}")];
        [&lines[..], &self.report.warnings].concat().join("\n")
    }
}
