//! The tables that charge time to the user's code, and to kinds of work. All processes add to them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cuprof_format::symbol::Kind;
use cuprof_format::{Frame, Process};

use super::idle::IdleCause;
use super::stack_times::{StackTime, TimeUse};
use crate::attribution::{self, Attribution, Attributions};
use crate::kernel_symbols::KernelSymbols;
use crate::model::{self, Report, Source};
use crate::sums::{add, percent, sum};

#[derive(Clone, Debug, Default)]
pub struct Lines {
    lines: BTreeMap<Source, model::Line>,
    modules: BTreeMap<Arc<str>, model::Module>,
    /// The keys are an operation's name and a kernel's symbol.
    operations: BTreeMap<(Arc<str>, Arc<str>), Total>,
    kinds: BTreeMap<Kind, Total>,
    idle: BTreeMap<(IdleCause, Source), IdleRow>,
    /// The busy time of each place where `torch.compile` went on after a graph break.
    pub graph_breaks: BTreeMap<Source, u64>,
    /// The line with the stack that has most of each kernel's time, and that time, by the kernel's symbol.
    main_lines: BTreeMap<Arc<str>, (u64, Source)>,
    waits: Total,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub count: u64,
    pub time: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct IdleRow {
    pub total: Total,
    /// The parts of that time that were in a data loader, and in a compiled function.
    pub in_data_loader: u64,
    pub in_compiled_function: u64,
}

impl Total {
    fn merge(&mut self, other: Self) {
        add(&mut self.count, other.count);
        add(&mut self.time, other.time);
    }
}

impl IdleRow {
    pub fn merge(&mut self, other: Self) {
        self.total.merge(other.total);
        add(&mut self.in_data_loader, other.in_data_loader);
        add(&mut self.in_compiled_function, other.in_compiled_function);
    }
}

impl Lines {
    /// Adds the times of one process.
    pub fn add(&mut self, process: &Process, times: &[StackTime]) {
        let (mut attributions, mut symbols) = (Attributions::default(), KernelSymbols::default());
        for rows in times.chunk_by(|first, second| first.stack == second.stack) {
            let attribution = attributions.of(process, rows[0].stack);
            let mut line = model::Line::default();
            for row in rows {
                self.add_row(process, attribution, &mut symbols, row, &mut line);
            }
            if !process.stacks.is_empty() {
                let frames = rows[0]
                    .stack
                    .into_iter()
                    .flat_map(|stack| process.stacks.frames(stack));
                self.add_line(attribution, &frames.collect::<Vec<_>>(), line);
            }
        }
    }

    /// Adds a row to `line`, and to the tables that have no lines.
    fn add_row(
        &mut self,
        process: &Process,
        attribution: &Attribution,
        symbols: &mut KernelSymbols,
        row: &StackTime,
        line: &mut model::Line,
    ) {
        let total = Total {
            count: row.count,
            time: row.total,
        };
        let kind = match row.used_for {
            TimeUse::Idle(cause) => {
                add(&mut line.idle_ns, row.total);
                let key = (cause, Source::of(attribution.frame.as_ref()));
                return self.idle.entry(key).or_default().merge(IdleRow {
                    total,
                    in_data_loader: row.total * u64::from(attribution.is_in_data_loader),
                    in_compiled_function: row.total
                        * u64::from(attribution.is_in_compiled_function),
                });
            }
            TimeUse::Wait => {
                (line.waits, line.wait_ns) = (row.count, row.total);
                return self.waits.merge(total);
            }
            TimeUse::Copy(_) | TimeUse::Memset => {
                add(&mut line.copy_ns, row.total);
                Kind::Copy
            }
            TimeUse::WholeGraph => Kind::Other,
            TimeUse::Kernel(name) => {
                add(&mut line.kernels, row.count);
                if let Some((operation, name)) = attribution.operation.clone().zip(name) {
                    let key = (operation, process.shared_name(name));
                    self.operations.entry(key).or_default().merge(total);
                }
                if let Some(name) = name.filter(|_| attribution.frame.is_some()) {
                    let line = (row.total, Source::of(attribution.frame.as_ref()));
                    self.offer_main_line(process.shared_name(name), line);
                }
                match name {
                    _ if attribution.is_in_optimizer => Kind::Optimizer,
                    Some(name) => symbols.of(process, name).kind,
                    None => Kind::Other,
                }
            }
        };
        add(&mut line.gpu_ns, row.total);
        self.kinds.entry(kind).or_default().merge(total);
    }

    /// Adds the totals of one stack, whose `frames` come from the innermost.
    fn add_line(&mut self, attribution: &Attribution, frames: &[&Frame], mut line: model::Line) {
        line.own = attribution.is_own;
        if attribution.is_backward {
            (line.backward_kernels, line.backward_gpu_ns) = (line.kernels, line.gpu_ns);
        }
        if let Some(name) = &attribution.module {
            let module = self.modules.entry(name.clone()).or_default();
            module.add(line.kernels, line.gpu_ns, line.backward_gpu_ns);
        }
        if let Some(place) = &attribution.graph_break {
            add(
                self.graph_breaks
                    .entry(Source::of(Some(place)))
                    .or_default(),
                line.gpu_ns,
            );
        }
        if let Some(call) = &attribution.backward_call {
            add(
                &mut self
                    .lines
                    .entry(Source::of(Some(call)))
                    .or_default()
                    .backward_call_gpu_ns,
                line.gpu_ns,
            );
        }
        let charged = Source::of(attribution.frame.as_ref());
        self.lines.entry(charged.clone()).or_default().merge(&line);

        let own = attribution::own_frames(frames).into_iter();
        let callers = own.map(|frame| Source::of(Some(&attribution::as_written(frame))));
        // A line that is on the stack twice counts once.
        for source in callers.chain([charged.clone()]).collect::<BTreeSet<_>>() {
            let is_own = source != charged;
            let caller = self.lines.entry(source).or_default();
            caller.own |= is_own;
            add(&mut caller.inclusive_gpu_ns, line.gpu_ns);
        }
    }

    fn offer_main_line(&mut self, symbol: Arc<str>, line: (u64, Source)) {
        let main = self.main_lines.entry(symbol).or_default();
        if line > *main {
            *main = line;
        }
    }

    pub fn main_line_of(&self, symbol: &str) -> Source {
        let main = self.main_lines.get(symbol);
        main.map(|(_, source)| source.clone()).unwrap_or_default()
    }

    /// Returns the idle time that has one of these causes, for each line.
    pub fn idle_by_line(&self, causes: &[IdleCause]) -> BTreeMap<&Source, IdleRow> {
        let mut rows = BTreeMap::<_, IdleRow>::new();
        for ((_, source), row) in self
            .idle
            .iter()
            .filter(|((cause, _), _)| causes.contains(cause))
        {
            rows.entry(source).or_default().merge(*row);
        }
        rows
    }

    /// Returns the line that has most of the idle time with one of these causes.
    pub fn most_idle(&self, causes: &[IdleCause]) -> Source {
        let rows = self.idle_by_line(causes).into_iter();
        let most = rows.max_by_key(|(source, row)| (source.is_known(), row.total.time));
        most.map(|(source, _)| source.clone()).unwrap_or_default()
    }

    pub fn merge(&mut self, later: Self) {
        for (symbol, line) in later.main_lines {
            self.offer_main_line(symbol, line);
        }
        for (source, line) in later.lines {
            self.lines.entry(source).or_default().merge(&line);
        }
        for (name, module) in later.modules {
            (self.modules.entry(name).or_default()).add(
                module.kernels,
                module.gpu_ns,
                module.backward_gpu_ns,
            );
        }
        for (key, total) in later.operations {
            self.operations.entry(key).or_default().merge(total);
        }
        for (kind, total) in later.kinds {
            self.kinds.entry(kind).or_default().merge(total);
        }
        for (key, row) in later.idle {
            self.idle.entry(key).or_default().merge(row);
        }
        for (source, time) in later.graph_breaks {
            add(self.graph_breaks.entry(source).or_default(), time);
        }
        self.waits.merge(later.waits);
    }

    /// Fills in the report's tables, each with its largest row first.
    pub fn fill(&self, report: &mut Report) {
        let all = sum(self.kinds.values().map(|total| total.time));
        let lines = self.lines.iter().map(|(source, line)| model::Line {
            source: source.clone(),
            percent: percent(line.gpu_ns, all),
            ..line.clone()
        });
        report.lines = lines.collect();
        (report.lines).sort_by_key(|line| {
            Reverse((
                line.gpu_ns.saturating_add(line.idle_ns),
                line.inclusive_gpu_ns,
            ))
        });

        let modules = self.modules.iter().filter(|(_, module)| module.gpu_ns > 0);
        let modules = modules.map(|(name, module)| model::Module {
            name: name.to_string(),
            percent: percent(module.gpu_ns, all),
            ..module.clone()
        });
        report.modules = modules.collect();
        report.modules.sort_by_key(|module| Reverse(module.gpu_ns));

        let operations = self
            .operations
            .iter()
            .map(|((name, symbol), total)| model::Operation {
                name: name.to_string(),
                kernel: report.kernel_names.name(symbol),
                kernels: total.count,
                gpu_ns: total.time,
                percent: percent(total.time, all),
            });
        report.operations = operations.collect();
        (report.operations).sort_by_key(|operation| Reverse(operation.gpu_ns));

        let kinds = self.kinds.iter().map(|(&kind, total)| model::KindTotal {
            kind,
            count: total.count,
            gpu_ns: total.time,
            percent: percent(total.time, all),
        });
        report.kinds = kinds.collect();
        report.kinds.sort_by_key(|kind| Reverse(kind.gpu_ns));

        let idle = self.idle.iter().map(|((cause, source), row)| model::Idle {
            cause: *cause,
            source: source.clone(),
            count: row.total.count,
            idle_ns: row.total.time,
        });
        report.idle = idle.collect();
        report.idle.sort_by_key(|idle| Reverse(idle.idle_ns));
        report.waits = model::Waits {
            count: self.waits.count,
            wait_ns: self.waits.time,
        };
    }
}
