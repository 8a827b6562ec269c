//! A report in the making. Those of processes merge into a recording's, and those into the whole.

use std::collections::HashMap;

use anyhow::{Result, bail};
use cuprof_format::{ApiDetail, Damage, Explained, Identity, Recording, SourceFiles};

use crate::collectives;
use crate::filter::Filter;
use crate::gpu_names::GpuNames;
use crate::join::SampledTimes;
use crate::model::{self, Report};
use crate::report::duty::Estimate;
use crate::report::{
    findings, gpu_numbers, hangs, ranks, separate_runs, slowest, step_findings, warnings,
};
use crate::steps::{Step, StepRange};
use crate::sums::sum;
use crate::totals::gaps::MAX_GAPS;
use crate::totals::graphs::ProcessKey;
use crate::totals::{Totals, samples};

#[derive(Clone, Debug)]
pub struct Analysis {
    /// The report has the rows that are of one process or one recording. The rest are in `totals`.
    pub report: Report,
    pub totals: Totals,
    pub has_wanted_range: bool,
    /// The analysis of the same processes in their steady steps alone.
    pub steady: Option<Box<Analysis>>,
    /// These two fields gather what the processes of one recording say about that recording.
    pub sampled_times: SampledTimes,
    /// Whether this is the analysis of the steady steps, whose findings are for each step.
    is_steady: bool,
    /// A trace is not in the order of time. So one that is cut has holes, which look like idle time.
    has_cut_trace: bool,
    damage: Damage,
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
            steady: None,
            sampled_times: SampledTimes::default(),
            is_steady: false,
            has_cut_trace: false,
            damage: Damage::default(),
            estimate: None,
            identities: Vec::new(),
        }
    }

    pub fn add_damage(&mut self, damage: Damage) {
        self.damage.bad_blocks += damage.bad_blocks;
        self.damage.needs_later_cuprof |= damage.needs_later_cuprof;
    }

    /// Returns the steps of the first process, unless too few of them are selected.
    pub fn steps(&self) -> &[Step] {
        if self.report.steps.is_empty() {
            &[]
        } else {
            &self.report.processes[0].steps
        }
    }

    /// Adds later processes of the same recording, or later recordings.
    pub fn merge(mut self, later: Self) -> Self {
        self.report.append(later.report);
        self.report.gaps.truncate(MAX_GAPS);
        self.totals.merge(later.totals);
        self.has_wanted_range |= later.has_wanted_range;
        self.has_cut_trace |= later.has_cut_trace;
        self.sampled_times.merge(&later.sampled_times);
        self.add_damage(later.damage);
        self.identities.extend(later.identities);
        self.steady = match (self.steady.take(), later.steady) {
            (Some(steady), Some(later)) => Some(Box::new(steady.merge(*later))),
            (steady, later) => steady.or(later),
        };
        match (&mut self.estimate, later.estimate) {
            (Some(estimate), Some(later)) => estimate.merge(later),
            (estimate, later) => *estimate = estimate.take().or(later),
        }
        self
    }

    /// Adds what is of the recording as a whole, once all its processes have been merged.
    pub fn end_recording(&mut self, recording: &Recording, filter: &Filter) {
        for symbol in recording
            .processes
            .values()
            .flat_map(|process| process.names())
        {
            self.report.kernel_names.add(symbol);
        }
        self.has_cut_trace = recording.is_imported()
            && recording
                .processes
                .values()
                .any(|process| !process.is_finished);
        self.estimate = Estimate::of(recording, filter);
        self.add_recording(recording);
        warnings::add_for(recording, self.damage, &mut self.report);
        if let Some(steady) = &mut self.steady {
            steady.add_recording(recording);
        }
    }

    fn add_recording(&mut self, recording: &Recording) {
        let identities = recording
            .processes
            .values()
            .map(|process| process.identity.clone());
        self.identities.extend(identities);
        let sampled_times = std::mem::take(&mut self.sampled_times);
        let mut events = recording.events(&recording.sampler);
        let selected = events.by_ref().filter(|event| sampled_times.has(event));
        self.report.samples = samples::sum_up(&recording.sampler, selected);
        self.add_damage(events.damage());

        let (run, end) = (recording.run.as_ref(), recording.end);
        self.report.recordings.push(model::Recording {
            file: recording.path.to_string_lossy().into_owned(),
            bytes: recording.bytes,
            imported: recording.is_imported(),
            command: (run.filter(|run| !run.is_imported)).map(|run| run.command.clone()),
            host: (run.map(|run| run.host.clone())).filter(|host| !host.is_empty()),
            start_unix_ns: run.map(|run| run.started).filter(|&started| started != 0),
            api: run.map(|run| run.api),
            graphs: run.map(|run| run.graphs),
            stacks: run.map(|run| run.stacks),
            explained: recording.explained(),
            duration_ns: end.map(|end| end.time),
            exit_status: end.and_then(|end| end.status),
            signal: end.and_then(|end| end.signal),
            timeline_offset: 0,
            gpus: GpuNames::default(),
        });
    }

    pub fn finish(mut self, filter: &Filter) -> Result<Report> {
        if let Some(wanted) = filter.range.as_ref().filter(|_| !self.has_wanted_range) {
            bail!(self.describe_missing_range(wanted));
        }
        if let Some(wanted) = filter.steps.filter(|_| self.report.steps.is_empty()) {
            bail!(self.describe_missing_steps(wanted));
        }
        let steady = self.steady.take().filter(|_| self.is_mostly_in_loops());
        let explanations = std::mem::take(&mut self.totals.explanations);
        let has_cut_trace = self.has_cut_trace;
        let mut report = self.into_report(filter);
        let mut files = SourceFiles::default();
        if let Some(mut steady) = steady {
            steady.report.steps = report.steps.clone();
            steady.report.kernel_names = report.kernel_names.clone();
            steady.is_steady = true;
            let mut steady = steady.into_report(filter);
            steady.read_source_text(&mut files);
            report.findings = std::mem::take(&mut steady.findings);
            report.steady = Some(Box::new(steady));
        }
        collectives::fill(&mut report);
        hangs::fill(&mut report);
        report.warnings.extend(separate_runs::warning(&report));
        if has_cut_trace {
            report.findings.clear();
        }
        if report.explains() {
            let mut choices = report
                .recordings
                .iter()
                .map(|recording| recording.explained);
            let is_filtered = choices.any(|choice| choice != Some(Explained::Heaviest));
            explanations.fill(&mut report, is_filtered);
            // The findings are mostly about the host's time, which measuring adds to.
            report.findings.clear();
        }
        report.read_source_text(&mut files);
        Ok(report)
    }

    /// Returns whether the processes that have a loop did at least half of the work.
    fn is_mostly_in_loops(&self) -> bool {
        let Report { steps, gpus, .. } = &self.report;
        let has_loop = |process| {
            steps
                .binary_search_by_key(&process, |row| row.process)
                .is_ok()
        };
        let in_loops = gpus.iter().filter(|gpu| has_loop(gpu.process));
        let all = sum(gpus.iter().map(|gpu| gpu.busy_ns));
        !steps.is_empty() && sum(in_loops.map(|gpu| gpu.busy_ns)) >= all / 2
    }

    fn into_report(self, filter: &Filter) -> Report {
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

        totals.lines.fill(&mut report);
        name_operations(&mut report);

        report.findings = if self.is_steady {
            step_findings::of(&report, &totals.lines, &small_grids)
        } else {
            findings::of(&report, &totals.lines, &totals.gap_causes, &small_grids)
        };
        if let Some(estimate) = self.estimate {
            estimate.apply(&mut report);
            warnings::add_for_duty(&mut report, estimate.is_uneven());
        }
        ranks::assign(&mut report, self.identities);
        gpu_numbers::assign(&mut report);
        slowest::compare_ranks(&mut report, self.is_steady);
        warnings::add_general(&mut report);
        report.absent_rank_count = ranks::count_absent(&report);
        report.warnings.extend(ranks::warning_of_absent(&report));
        report.warnings.extend(limits_met);
        report
    }

    fn describe_missing_steps(&self, wanted: StepRange) -> String {
        let counts = self
            .report
            .processes
            .iter()
            .map(|process| process.steps.len());
        match counts.max().unwrap_or(0) {
            0 => "--steps needs a loop, and none was found. Recordings with --duty or --metrics never have one".into(),
            count => format!("--steps {wanted} has no step. The loop has {count} steps, counted from 0"),
        }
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

/// Gives each kernel the operation that has most of its time.
fn name_operations(report: &mut Report) {
    let from_smallest = report.operations.iter().rev();
    let largest: HashMap<_, _> = from_smallest.map(|row| (&row.kernel, &row.name)).collect();
    for kernel in &mut report.kernels {
        kernel.operation = largest.get(&kernel.name).map(|&name| name.clone());
    }
}
