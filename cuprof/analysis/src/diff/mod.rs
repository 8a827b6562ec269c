//! Two reports, side by side. The fields are those of `--json`: add, but never rename.

mod explanations;
mod kernels;
mod lines;
mod steps;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cuprof_format::symbol;
use serde::Serialize;

use crate::Filter;
use crate::model::{Recording, Report, Waits};
use crate::sums::{add, percent, sum};
pub use explanations::ExplanationChange;
pub use lines::{LineChange, LineTimes};
pub use steps::{MeanStep, Pair, StepChange};

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The recordings from before the change, and then those from after it.
    pub recordings: Vec<Recording>,
    /// How many of the recordings are from before the change.
    pub recordings_before: usize,
    pub filter: Filter,
    pub check: Option<Check>,
    /// Whether any row fails the check.
    pub fails: bool,
    /// Whether all recordings are complete.
    pub complete: bool,
    /// Whether either recording is scaled up from the windows of `--duty`.
    pub estimated: bool,
    pub warnings: Vec<String>,
    /// How many of the first warnings are about hangs and faults.
    #[serde(skip)]
    pub hang_warning_count: usize,
    /// The change in a step, if both programs have a loop.
    pub step: Option<StepChange>,
    /// The idle time and the waits of the whole selection.
    pub idle_ns: Pair<u64>,
    pub waits: Pair<Waits>,
    /// These cover the steady steps if there is `step`.
    pub lines: Vec<LineChange>,
    /// The change in all kernels together.
    pub total: Change,
    pub kernels: Vec<Change>,
    pub ranges: Vec<Change>,
    /// What `--explain` found on each side.
    pub explanations: Vec<ExplanationChange>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Check {
    pub fail_above_percent: f64,
    pub ignore_below_percent: f64,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    /// The totals before the change. A side is `None` if its recording has nothing of this name.
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// The change in GPU time.
    pub change_percent: Option<f64>,
    pub fails: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Side {
    pub count: u64,
    pub gpu_ns: Option<u64>,
    /// The host time, which only a range has.
    pub host_ns: Option<u64>,
}

type Sides = BTreeMap<String, Side>;

impl Comparison {
    pub fn of(before: Report, after: Report, check: Option<Check>) -> Self {
        let both_kernels = kernels::matched([&before, &after]);
        let total_of = |kernels: &Sides| Side::total(kernels.values().copied());
        let [old_total, new_total] = both_kernels.each_ref().map(total_of);
        let whole = old_total.gpu_ns.unwrap_or(0);
        let is_compiled_anew = kernels::were_compiled_anew(&both_kernels);
        let compare = |name: &str, before, after| {
            let is_checked = !(is_compiled_anew && symbol::is_inductor_kernel(name));
            Change::of(name, before, after, check.filter(|_| is_checked), whole)
        };
        let rows = |[old, new]: [Sides; 2]| {
            let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
            let row = |name: &String| compare(name, old.get(name).copied(), new.get(name).copied());
            let mut rows: Vec<_> = names.into_iter().map(row).collect();
            rows.sort_by_key(|row| Reverse((row.fails, row.growth().unsigned_abs())));
            rows
        };
        let (kernels, ranges) = (rows(both_kernels), rows([&before, &after].map(ranges)));
        let total = compare("all kernels", Some(old_total), Some(new_total));
        // `--explain` holds a program up, so only the GPU's times are checked then.
        let is_held_up = before.explains() || after.explains();
        let step = StepChange::of([&before, &after], check.filter(|_| !is_held_up));
        let idle = |report: &Report| sum(report.gpus.iter().map(|gpu| gpu.idle_ns));
        let has_failed_row = total.fails || kernels.iter().chain(&ranges).any(|row| row.fails);
        Self {
            fails: has_failed_row || step.is_some_and(|step| step.fails),
            idle_ns: Pair {
                before: idle(&before),
                after: idle(&after),
            },
            waits: Pair {
                before: before.waits,
                after: after.waits,
            },
            lines: lines::compare([&before, &after], step.is_some()),
            step,
            explanations: explanations::compare([&before, &after]),
            complete: before.complete && after.complete,
            estimated: before.estimated || after.estimated,
            warnings: warnings(&before, &after, is_compiled_anew),
            hang_warning_count: before.hang_warning_count + after.hang_warning_count,
            recordings_before: before.recordings.len(),
            recordings: before
                .recordings
                .into_iter()
                .chain(after.recordings)
                .collect(),
            filter: before.filter,
            check,
            total,
            kernels,
            ranges,
        }
    }

    /// Returns the recordings from before the change, and those from after it.
    pub fn sides(&self) -> [&[Recording]; 2] {
        self.recordings.split_at(self.recordings_before).into()
    }
}

impl Change {
    /// Compares one row. `whole` is the time of all kernels before. A new kernel has no percentage,
    /// since it often replaces one of another name. It still counts in the total and in its ranges.
    fn of(
        name: &str,
        before: Option<Side>,
        after: Option<Side>,
        check: Option<Check>,
        whole: u64,
    ) -> Self {
        let times = gpu_time(before)
            .filter(|&time| time > 0)
            .zip(gpu_time(after));
        let fails = times.zip(check).is_some_and(|((old, new), check)| {
            let growth = new.saturating_sub(old);
            percent(growth, old) > check.fail_above_percent
                && percent(growth, whole) >= check.ignore_below_percent
        });
        Self {
            name: name.into(),
            before,
            after,
            change_percent: times.map(|(old, new)| percent(new, old) - 100.0),
            fails,
        }
    }

    fn growth(&self) -> i128 {
        let time = |side| i128::from(gpu_time(side).unwrap_or(0));
        time(self.after) - time(self.before)
    }
}

fn gpu_time(side: Option<Side>) -> Option<u64> {
    side?.gpu_ns
}

impl Side {
    fn total(kernels: impl Iterator<Item = Self>) -> Self {
        let mut total = Self::default();
        for side in kernels {
            total.add_kernels(side.count, side.gpu_ns.unwrap_or(0));
        }
        total
    }

    fn add_kernels(&mut self, count: u64, time: u64) {
        add(&mut self.count, count);
        add(self.gpu_ns.get_or_insert(0), time);
    }
}

fn ranges(report: &Report) -> Sides {
    let sides = report.ranges.iter().map(|range| {
        let side = Side {
            count: range.count,
            gpu_ns: range.gpu_ns,
            host_ns: Some(range.host_ns),
        };
        (range.name.clone(), side)
    });
    sides.collect()
}

fn warnings(before: &Report, after: &Report, is_compiled_anew: bool) -> Vec<String> {
    let gpus = |report: &Report| -> BTreeSet<_> {
        report
            .gpus
            .iter()
            .filter_map(|gpu| gpu.name.clone())
            .collect()
    };
    let ([old, new], both) = ([before, after].map(gpus), [before, after]);
    let [old_api, new_api] = both.map(|report| report.recordings[0].api);
    let [old_uuids, new_uuids] = both.map(|report| -> BTreeSet<_> {
        report
            .gpus
            .iter()
            .filter_map(|gpu| gpu.uuid.as_ref())
            .collect()
    });
    let mismatches = [
        (
            is_compiled_anew,
            "torch.compile has fused and numbered its kernels anew, so one name can stand for different work. Those kernels count in the total, and are not checked one by one",
        ),
        (
            before.recordings.len() != after.recordings.len(),
            "one side has more recordings than the other, and each side's totals are those of all its recordings",
        ),
        (
            old != new && !old.is_empty() && !new.is_empty(),
            "they ran on different kinds of GPU",
        ),
        (
            old == new && old_uuids != new_uuids && !old_uuids.is_empty() && !new_uuids.is_empty(),
            "they ran on different GPUs of the same kind, whose speeds can differ",
        ),
        (
            old_api != new_api,
            "they were recorded with different --api, which changes the host's times",
        ),
        (
            before.recordings[0].graphs != after.recordings[0].graphs,
            "they were recorded with different --graphs, so only one has the kernels of graphs",
        ),
        (
            before.steady.is_some() != after.steady.is_some(),
            "a loop was found in only one of them, so their steps are not compared",
        ),
        (
            both.iter()
                .any(|report| !report.measurements.is_empty() && !report.explains()),
            "--metrics makes a program slow, and its short kernels seem longer",
        ),
        (
            both.iter().any(|report| report.explains()),
            "--explain holds a program up, so steps are not checked. Compare the host's times and the idle times in plain recordings",
        ),
    ];
    let mismatches = mismatches
        .into_iter()
        .filter(|&(applies, _)| applies)
        .map(|(_, warning)| warning.into());
    let [(old_hangs, old_others), (new_hangs, new_others)] = both.map(Report::split_warnings);
    let own = [
        ("before", old_hangs),
        ("after", new_hangs),
        ("before", old_others),
        ("after", new_others),
    ];
    let own = own.into_iter().flat_map(|(side, warnings)| {
        (warnings.iter()).map(move |warning| format!("{side}: {warning}"))
    });
    own.chain(mismatches).collect()
}
