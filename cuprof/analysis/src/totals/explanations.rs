//! What `--explain` found, by kernel.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cuprof_format::symbol::Kind;
use cuprof_format::{Diagnosis, Explained, Kernel, PcSamples, Process, Stall};

use super::kernels::KernelKey;
use crate::attribution::Attribution;
use crate::model::{self, Explanation, HotLine, Obstacle, Report, Source, Unexplained};
use crate::occupancy;
use crate::sums::percent;

/// cuprof measures far fewer kernels than this. The limit bounds what a damaged file can take.
const MAX_LAUNCHES: usize = 100_000;

#[derive(Clone, Debug)]
struct Launch {
    kernel: Kernel,
    device: u8,
    source: Source,
    is_backward: bool,
}

/// The launches of one process that were measured or sampled, by their correlation ids and kernels.
#[derive(Clone, Debug, Default)]
pub struct MeasuredLaunches(BTreeMap<(u32, KernelKey), Launch>);

impl MeasuredLaunches {
    pub fn add(&mut self, id: u32, key: KernelKey, gpu: (Kernel, u8), origin: &Attribution) {
        if self.0.len() < MAX_LAUNCHES {
            self.0.entry((id, key)).or_insert_with(|| Launch {
                kernel: gpu.0,
                device: gpu.1,
                source: Source::of(origin.frame.as_ref()),
                is_backward: origin.is_backward,
            });
        }
    }
}

#[derive(Clone, Debug)]
struct Row {
    launch: Launch,
    occupancy: Option<model::Occupancy>,
    diagnosis: Option<Diagnosis>,
    samples: Option<PcSamples>,
}

impl Row {
    /// Returns `None` if there is no diagnosis, and an empty name if that has found no cause.
    fn first_cause(&self) -> Option<String> {
        let first = self.diagnosis.as_ref()?.causes.first();
        Some(first.map_or_else(String::new, |first| first.kind.clone()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Explanations {
    rows: BTreeMap<KernelKey, Row>,
    /// Whether a warning says that a process's measuring was cut short.
    has_problem: bool,
    /// The kernels that have another first cause in a later process.
    disputed: BTreeSet<KernelKey>,
}

impl Explanations {
    /// Adds a process's results. A kernel's later diagnosis replaces its earlier one, and so do later
    /// samples. A run can end between a second diagnosis and its samples.
    pub fn add(&mut self, process: &Process, launches: MeasuredLaunches) {
        let mut rows = BTreeMap::<KernelKey, Row>::new();
        for ((id, key), launch) in launches.0 {
            let diagnosis = process.diagnoses.get(&id).cloned();
            let samples = process.pc_samples(id, key.symbol()).cloned();
            if diagnosis.is_none() && samples.is_none() {
                continue;
            } else if let Some(row) = rows.get_mut(&key).filter(|_| diagnosis.is_none()) {
                row.samples = samples;
                continue;
            }
            let device = process.devices.get(&launch.device);
            let row = Row {
                occupancy: device.and_then(|device| occupancy::of(&launch.kernel, device)),
                launch,
                diagnosis,
                samples: samples.or_else(|| rows.remove(&key)?.samples),
            };
            rows.insert(key, row);
        }
        self.merge(Self {
            rows,
            has_problem: !process.explain_problems.is_empty(),
            disputed: BTreeSet::new(),
        });
    }

    /// Of several processes that explain one kernel, the first counts.
    pub fn merge(&mut self, later: Self) {
        for (key, row) in later.rows {
            let cause = row.first_cause();
            let first = self.rows.entry(key.clone()).or_insert(row).first_cause();
            if first
                .zip(cause)
                .is_some_and(|(first, later)| first != later)
            {
                self.disputed.insert(key);
            }
        }
        self.disputed.extend(later.disputed);
        self.has_problem |= later.has_problem;
    }

    /// Fills in the report's explanations, once it has its kernels and its steady steps.
    pub fn fill(mut self, report: &mut Report, is_filtered: bool) {
        let main = &report.steady.as_deref().unwrap_or(report).kernels;
        let mut rows = Vec::new();
        for kernel in &report.kernels {
            if let Some(row) = self.rows.remove(&kernel.key) {
                let counted = main.iter().find(|other| other.key == kernel.key);
                rows.push((kernel.key.clone(), explanation(kernel, counted, row)));
            }
        }
        rows.sort_by_key(|(_, row)| Reverse(row.total_ns));

        let heaviest = main.iter().take(Explained::MAX_HEAVIEST).filter(|kernel| {
            kernel.percent >= Explained::MIN_HEAVY_PERCENT as f64
                && !is_filtered
                && rows.iter().all(|(key, _)| *key != kernel.key)
        });
        let unexplained = heaviest.map(|kernel| Unexplained {
            name: kernel.name.clone(),
            symbol: kernel.symbol.clone(),
            percent: kernel.percent,
            reason: if kernel.kind == Kind::Collective {
                Obstacle::Collective
            } else if report.world_size > Some(1) {
                Obstacle::SeveralRanks
            } else if self.has_problem {
                Obstacle::CutShort
            } else {
                Obstacle::NotReached
            },
        });
        report.unexplained = unexplained.collect();
        for (_, row) in rows.iter().filter(|(key, _)| self.disputed.contains(key)) {
            report.warnings.push(format!(
                "{} has different diagnoses in different processes, and only the first is shown\n\
                 To compare two recordings, use cuprof diff.",
                row.label
            ));
        }
        report.explanations = rows.into_iter().map(|(_, row)| row).collect();
    }
}

/// `counted` is the kernel's row in the steady steps, or in the whole report if that has none.
fn explanation(kernel: &model::Kernel, counted: Option<&model::Kernel>, row: Row) -> Explanation {
    let hot_lines = row.samples.iter().flat_map(|samples| {
        samples.lines.iter().map(|line| HotLine {
            source: Source::of(Some(&line.frame)),
            percent: percent(Stall::weight(&line.stalls), Stall::weight(&samples.stalls)),
            stalls: line.stalls.clone(),
        })
    });
    let mut hot_lines: Vec<_> = hot_lines.collect();
    hot_lines.sort_by_key(|line| Reverse(Stall::weight(&line.stalls)));
    if let Some(reason) = row.diagnosis.as_ref().and_then(Diagnosis::stall_reason) {
        let samples_of = |line: &HotLine| {
            let stall = line.stalls.iter().find(|stall| stall.reason == reason);
            stall.map(|stall| stall.samples)
        };
        let indexes = (0..hot_lines.len()).rev();
        if let Some(index) = indexes.max_by_key(|&index| samples_of(&hot_lines[index])) {
            hot_lines[..=index].rotate_right(1);
        }
    }
    Explanation {
        name: kernel.name.clone(),
        label: kernel.label.clone(),
        variant: kernel.variant.clone(),
        symbol: kernel.symbol.clone(),
        count: counted.map_or(0, |kernel| kernel.count),
        total_ns: counted.map_or(0, |kernel| kernel.total_ns),
        percent: counted.map_or(0.0, |kernel| kernel.percent),
        launched_at: row.launch.source,
        backward: row.launch.is_backward,
        grid: row.launch.kernel.grid,
        block: row.launch.kernel.block,
        registers: row.launch.kernel.registers,
        shared_bytes: row.launch.kernel.shared_bytes,
        occupancy: row.occupancy,
        hot_lines,
        diagnosis: row.diagnosis,
        stalls: row.samples.map(|samples| samples.stalls),
    }
}
