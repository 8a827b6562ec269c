//! Adding up the joined items of one process.

use std::collections::BTreeMap;

use anyhow::Result;
use cuprof_format::symbol::Kind;
use cuprof_format::{Call, Damage, Event, Process, Recording, Task};

use crate::analysis::Analysis;
use crate::attribution::Attributions;
use crate::collectives::Logger;
use crate::files::Reading;
use crate::gpu_names::GpuNames;
use crate::join::{Activity, Consumer, Item, Outcome, Selection};
use crate::kernel_symbols::{KernelSymbol, KernelSymbols};
use crate::model::{self, Source};
use crate::name::Name;
use crate::open_hangs::OpenHangs;
use crate::recent::Recent;
use crate::report::{hangs, memory};
use crate::steps::{self, Step, StepFinder, Work};
use crate::sums::sum;
use crate::totals::Totals;
use crate::totals::explanations::MeasuredLaunches;
use crate::totals::gap_finder::{Found, GapFinder};
use crate::totals::gaps::Gaps;
use crate::totals::gpus::Gpu;
use crate::totals::graphs::{GraphKey, ProcessKey};
use crate::totals::idle::NextWork;
use crate::totals::kernels::KernelKey;
use crate::totals::stack_times::{StackTimes, TimeUse};

/// How many launches of graphs are remembered, to count each once.
const MAX_GRAPH_LAUNCHES: usize = 100_000;

#[derive(Clone, Debug)]
pub struct ProcessTotals {
    key: ProcessKey,
    /// Under `--duty`, windows start and end in the middle of things.
    has_duty: bool,
    /// Whether the recording was made with `--metrics` or `--explain`.
    is_measured: bool,
    measured_launches: MeasuredLaunches,
    totals: Totals,
    gpus: BTreeMap<u8, Gpu>,
    gaps: Gaps,
    gap_finder: GapFinder,
    stack_times: StackTimes,
    /// This is `None` if no steps are looked for.
    step_finder: Option<StepFinder>,
    /// This is `None` if collectives are not compared between ranks.
    collectives: Option<Logger>,
    thread_names: model::ThreadNames,
    /// The keys are the ids of the names.
    function_names: Recent<u32, Name>,
    kernel_symbols: KernelSymbols,
    attributions: Attributions,
    pub open_hangs: OpenHangs,
    /// The stacks of the latest call, and of the main thread's latest sample.
    last_call_stack: Option<u32>,
    last_sampled_stack: Option<u32>,
    /// Each key is the id of a graph, and that of a call which launched it.
    graph_launches: Recent<(u32, u32), bool, MAX_GRAPH_LAUNCHES>,
}

/// The [`Consumer`] that adds items to a process's totals.
#[derive(Debug)]
pub struct Adder<'a> {
    pub process: &'a Process,
    pub totals: &'a mut ProcessTotals,
}

impl Consumer for Adder<'_> {
    fn add(&mut self, selection: &Selection, event: &Event, item: Item) -> Result<()> {
        self.totals.add(self.process, selection, event, item);
        Ok(())
    }
}

impl ProcessTotals {
    /// `empty` says which keys may have rows.
    pub fn new(recording: &Recording, process: &Process, key: ProcessKey, empty: &Totals) -> Self {
        Self {
            key,
            has_duty: recording.duty().is_some(),
            is_measured: recording.measures() || recording.explained().is_some(),
            measured_launches: MeasuredLaunches::default(),
            totals: empty.clone(),
            gpus: BTreeMap::new(),
            gaps: Gaps::default(),
            gap_finder: GapFinder::new(recording),
            stack_times: StackTimes::default(),
            step_finder: steps::can_be_found(recording).then(|| StepFinder::new(process)),
            collectives: recording.duty().is_none().then(Logger::default),
            thread_names: model::ThreadNames::default(),
            function_names: Recent::default(),
            kernel_symbols: KernelSymbols::default(),
            attributions: Attributions::default(),
            open_hangs: OpenHangs::default(),
            last_call_stack: None,
            last_sampled_stack: None,
            graph_launches: Recent::default(),
        }
    }

    /// Leaves out what the first reading does for both.
    pub fn for_steady_steps(self) -> Self {
        Self {
            step_finder: None,
            collectives: None,
            ..self
        }
    }

    pub fn steps_so_far(&self) -> &[Step] {
        (self.step_finder.as_ref()).map_or(&[], StepFinder::steps_so_far)
    }

    /// Ends the search for a loop, and returns that loop's steps.
    pub fn take_steps(&mut self) -> Vec<Step> {
        (self.step_finder.take()).map_or(Vec::new(), StepFinder::finish)
    }

    pub fn add(&mut self, process: &Process, selection: &Selection, event: &Event, item: Item) {
        match item {
            Item::Call { call, is_selected } => {
                self.last_call_stack = event.stack;
                self.gaps.add_call(event, call.name);
                self.gap_finder.accounts.add_call(process, event, call);
                if is_selected {
                    self.add_call(process, event, call);
                }
            }
            Item::Gpu(activity) => {
                if let (Task::Kernel(kernel), Some(counts)) = (activity.gpu.task, activity.counts)
                    && !counts.values.is_empty()
                {
                    let symbol = Name::new(process.shared_name(kernel.name));
                    (self.totals.measurements).add(&symbol, &kernel, process.readings(counts));
                }
                (self.open_hangs).add_work(process, event, activity.gpu.stream);
                let is_first_run = self.add_activity(process, event, activity);
                let next = NextWork {
                    activity,
                    is_first_run,
                };
                self.add_idle_time_before(process, selection, event, next);
            }
            Item::RangeStart(range) => self.totals.ranges.add_example(&range.name),
            Item::RangeEnd {
                range,
                is_selected,
                is_unended,
            } => {
                self.gaps.add_range(event, range, is_unended);
                if is_selected {
                    // A range that windows cut counts once. A duty's count is scaled up, so there it
                    // counts only in a window that sees it end.
                    let counts = if self.has_duty {
                        selection.windows.find(event.end()).is_some()
                    } else {
                        !range.is_continued
                    };
                    let host_time = selection.times.overlap(event.start, event.end());
                    (self.totals.ranges).add_range(&range.name, counts.into(), host_time);
                }
            }
            Item::ThreadName(label) => self.thread_names.insert(label),
            Item::StackSample(sample) => {
                if sample.thread == process.identity.pid {
                    self.last_sampled_stack = event.stack;
                }
                self.gap_finder.accounts.samples.add(event, sample);
            }
            Item::Mark(_) | Item::Memory { .. } | Item::MemoryLevel(..) => {}
        }
    }

    fn add_call(&mut self, process: &Process, event: &Event, call: Call) {
        let name = || Name::new(process.shared_name(call.name));
        let name = self.function_names.get_or_insert_with(call.name, name);
        (self.totals.calls).add(name, call.role, event.duration.unwrap_or(0));
        self.totals.untimed += u64::from(event.duration.is_none());
    }

    /// Takes each activity, selected or not. Returns whether it is its kernel's first run.
    fn add_activity(&mut self, process: &Process, event: &Event, activity: Activity) -> bool {
        let (task, device, totals) = (activity.gpu.task, activity.gpu.device, &mut self.totals);
        let symbol = self.kernel_symbols.of_task(process, task);
        let attribution = self.attributions.of(process, activity.stack);
        if let Some(finder) = &mut self.step_finder {
            finder.add(
                event,
                Work {
                    activity,
                    symbol,
                    attribution,
                },
            );
        }
        if let (Task::Kernel(kernel), Some(known), Some(_)) = (task, symbol, activity.counts) {
            let key = KernelKey::of(known, &kernel, attribution.is_in_triton);
            (self.measured_launches).add(event.correlation_id, key, (kernel, device), attribution);
        }
        let is_first_run = symbol.is_some_and(KernelSymbol::is_first_use);
        if activity.interval.is_none() {
            return is_first_run;
        }

        let gpu = self.gpus.entry(device).or_default();
        totals.untimed += u64::from(event.duration.is_none());
        match (task, symbol) {
            (Task::Kernel(kernel), Some(known)) => {
                gpu.add_kernel(event, known);
                if known.kind == Kind::Collective
                    && event.duration.is_some()
                    && let Some(collectives) = &mut self.collectives
                {
                    collectives.add(event, &known.symbol, activity.launch);
                }
                let key = KernelKey::of(known, &kernel, attribution.is_in_triton);
                (totals.kernels).add(&key, kernel, event.duration, process.devices.get(&device));
                if self.is_measured {
                    (totals.measurements).add_launch(&known.symbol, &kernel, event.duration);
                }
            }
            (Task::Graph, _) => gpu.add_whole_graph(event),
            _ => {
                gpu.add_transfer(event);
                totals.transfers.add(task, event.duration);
            }
        }

        let duration = event.duration.unwrap_or(0);
        (self.stack_times).add(activity.stack, TimeUse::of(task), duration);
        if let Some(launch) = activity.launch {
            (totals.ranges).add_activity(launch, matches!(task, Task::Kernel(_)), duration);
        }
        if let Some(id) = activity.gpu.graph {
            // All the activity of one launch has that call's id. Activity that has no times, or
            // wrong ones, does not come in the order of its launches.
            let launch = (id, event.correlation_id);
            let is_new = self.graph_launches.get_or_insert_with(launch, || true);
            let process = self.key;
            let is_new_launch = std::mem::take(is_new);
            (totals.graphs).add(GraphKey { process, id }, task, duration, is_new_launch);
        }
        is_first_run
    }

    fn add_idle_time_before(
        &mut self,
        process: &Process,
        selection: &Selection,
        event: &Event,
        next: NextWork,
    ) {
        let device = next.activity.gpu.device;
        let add = |found| match found {
            Found::Wait(wait) => (self.stack_times).add(wait.stack, TimeUse::Wait, wait.duration),
            Found::Gap { start, end, cause } => {
                self.gpus.entry(device).or_default().idle += end - start;
                self.totals.gap_causes.add(end - start, cause);
                self.gaps.add_gap(device, start, end);
            }
            Found::Charge { charge, .. } => {
                (self.stack_times).add(charge.stack, TimeUse::Idle(charge.cause), charge.duration);
            }
        };
        let stacks = (process, &mut self.attributions);
        (self.gap_finder).add_work(stacks, selection, event, next, add);
    }

    /// Returns the analysis of this one process.
    pub fn finish(
        mut self,
        reading: &Reading,
        recording: &Recording,
        process: &Process,
        outcome: Outcome,
        damage: Damage,
    ) -> Result<Analysis> {
        let steps = self.take_steps();
        self.totals.limits_met.extend(outcome.limits_met);
        // A duty's report has no peaks of memory.
        (self.totals.limits_met).extend(outcome.memory_limit_met.filter(|_| !self.has_duty));
        self.totals.limits_met.extend(self.stack_times.limit_met());
        (self.totals.explanations).add(process, self.measured_launches);
        let stack_times = self.stack_times.finish();
        self.totals.lines.add(process, &stack_times);
        for (key, graph) in self.totals.graphs.rows.iter_mut() {
            let attribution = self
                .attributions
                .of(process, process.stacks.of_graph(key.id));
            graph.source = Source::of(attribution.frame.as_ref());
        }
        if steps.len() == steps::MAX_STEPS {
            (self.totals.limits_met).insert(format!(
                "a loop has over {} steps, and the later ones count as no step",
                steps::MAX_STEPS
            ));
        }
        let mut analysis = Analysis::new(self.totals);
        analysis.has_wanted_range = outcome.has_wanted_range;
        analysis.sampled_times = outcome.sampled_times;
        analysis.add_damage(damage);

        let report = &mut analysis.report;
        report.gaps = self.gaps.finish(recording, process)?;
        let gpus = self.gpus.into_iter();
        report.gpus = gpus
            .filter_map(|(device, gpu)| gpu.finish(process, device))
            .collect();
        report
            .steps
            .extend(steps::summarize(process, &steps, reading.filter));
        report.memory = memory::rows(
            process,
            reading.filter,
            &outcome.memory_peaks,
            &outcome.memory_shares,
        );
        hangs::add_process(report, recording, process, &self.open_hangs);
        let identity = process.identity.clone();
        let last_window = process.windows.last();
        report.processes.push(model::Process {
            recording: 0,
            pid: Some(identity.pid).filter(|&pid| pid != 0),
            rank: identity.rank,
            command: identity.command,
            cupti: identity.cupti,
            cupti_path: identity.cupti_path,
            windows: process.windows.len(),
            traced_ns: traced_time(process),
            number: self.key.number,
            gpus: GpuNames::of(process),
            thread_names: self.thread_names,
            steps: steps.into(),
            collectives: self.collectives.unwrap_or_default().log,
            end: last_window
                .map(|&(_, end)| end)
                .filter(|&end| end != u64::MAX),
            last_line: hangs::source_of(process, self.last_sampled_stack.or(self.last_call_stack)),
            stack_times: if reading.options.keeps_stack_times {
                stack_times
            } else {
                Vec::new()
            },
        });
        Ok(analysis)
    }
}

/// Returns `None` if a window never ended.
fn traced_time(process: &Process) -> Option<u64> {
    let length = |&(start, end): &(u64, u64)| (end != u64::MAX).then(|| end.saturating_sub(start));
    let lengths: Option<Vec<_>> = process.windows.iter().map(length).collect();
    lengths.map(sum)
}
