//! The GPUs as text: a row for each, and then each one's figures, history and processes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use cuprof_analysis::clipping::clipped;
use cuprof_analysis::units::{bandwidth, bytes};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::snapshot::{CounterState, Gpu, Process, Snapshot, Status, Throttling};
use crate::screen::Screen;
use crate::terminal::{escaped, paragraph};
use crate::top::history::{self, Point};

const UNKNOWN: &str = "-";
const MAX_PROCESSES: usize = 5;
/// The width of a figure's name, share and detail, after which its history starts.
const HISTORY_START: usize = 51;

#[derive(Debug)]
pub struct Interval {
    pub end: Instant,
    pub length: Duration,
    pub snapshot: Snapshot,
}

struct Figure {
    name: &'static str,
    percent: fn(&Gpu) -> Option<f64>,
    detail: fn(&Gpu) -> Option<String>,
}

const FIGURES: [Figure; 7] = [
    Figure {
        name: "utilization",
        percent: |gpu| gpu.status.utilization_percent,
        detail: |_| Some("as in nvidia-smi".into()),
    },
    Figure {
        name: "SMs",
        percent: |gpu| gpu.usage.sm_percent,
        detail: |_| None,
    },
    Figure {
        name: "issue",
        percent: |gpu| gpu.usage.issue_percent,
        detail: |_| None,
    },
    Figure {
        name: "tensor",
        percent: |gpu| gpu.usage.tensor_percent,
        detail: |_| None,
    },
    Figure {
        name: "DRAM",
        percent: |gpu| gpu.usage.dram_percent,
        detail: |gpu| gpu.usage.dram_bytes_per_second.map(bandwidth),
    },
    Figure {
        name: "PCIe",
        percent: |gpu| gpu.pcie_percent,
        detail: |Gpu { usage, .. }| {
            traffic(
                usage.pcie_received_bytes_per_second,
                usage.pcie_sent_bytes_per_second,
            )
        },
    },
    Figure {
        name: "NVLink",
        percent: |gpu| gpu.usage.nvlink_percent,
        detail: |Gpu { usage, .. }| {
            traffic(
                usage.nvlink_received_bytes_per_second,
                usage.nvlink_sent_bytes_per_second,
            )
        },
    },
];

/// Returns the page of the last of `intervals`.
pub fn of(intervals: &VecDeque<Interval>, width: usize) -> Vec<Line<'static>> {
    let Some(latest) = intervals.back() else {
        return vec!["Measuring the first interval…".into()];
    };
    let gpus = &latest.snapshot.gpus;
    let mut page = Vec::new();
    if gpus.len() > 1 {
        page.extend(overview(gpus));
    }
    for (index, gpu) in gpus.iter().enumerate() {
        if !page.is_empty() {
            page.push(Line::default());
        }
        page.extend(heading(gpu, width));
        let columns = (width.saturating_sub(HISTORY_START)).min(history::MAX_COLUMNS);
        for figure in &FIGURES {
            let bars = history::bars(&figure.points(intervals, index, latest.end), 100.0, columns);
            // With no counters, most figures would be empty rows.
            let is_empty = (figure.percent)(gpu).is_none() && bars.trim().is_empty();
            if !is_empty || gpu.counters.state == CounterState::Held {
                page.push(Line::from(vec![figure.text(gpu).into(), bars.cyan()]));
            }
        }
        page.extend(processes(gpu.status.processes.as_deref(), width));
    }
    page
}

impl Figure {
    fn share(&self, gpu: &Gpu) -> String {
        or_unknown((self.percent)(gpu).map(|percent| format!("{percent:.0}%")))
    }

    fn text(&self, gpu: &Gpu) -> String {
        let detail = (self.detail)(gpu).unwrap_or_default();
        let text = format!("  {:<12}{:>4}  {detail}", self.name, self.share(gpu));
        format!("{text:<HISTORY_START$}")
    }

    fn points(&self, intervals: &VecDeque<Interval>, gpu: usize, now: Instant) -> Vec<Point> {
        let point = |interval: &Interval| {
            let age = now - interval.end;
            Some(Point {
                age: age.as_secs_f64()..(age + interval.length).as_secs_f64(),
                value: (self.percent)(&interval.snapshot.gpus[gpu])?,
            })
        };
        intervals.iter().filter_map(point).collect()
    }
}

fn overview(gpus: &[Gpu]) -> Vec<Line<'static>> {
    let row = |number: &str, cells: [String; FIGURES.len()], verdict: &str| {
        let mut text = format!("{number:>3}");
        for (figure, cell) in FIGURES.iter().zip(cells) {
            text += &format!("  {cell:>0$}", figure.name.len().max("100%".len()));
        }
        Line::from(format!("{text}  {verdict}"))
    };
    let headings = row("GPU", FIGURES.map(|figure| figure.name.into()), "verdict");
    let rows = gpus.iter().map(|gpu| {
        let verdict = match (&gpu.verdict, gpu.counters.state) {
            (Some(verdict), _) => verdict.kind.label().into(),
            (None, CounterState::Held) => UNKNOWN.into(),
            (None, state) => format!("counters: {state:?}").to_lowercase(),
        };
        let shares = FIGURES.map(|figure| figure.share(gpu));
        row(&gpu.status.number.to_string(), shares, &verdict)
    });
    [headings.dim()].into_iter().chain(rows).collect()
}

/// Returns the lines with a GPU's name, its status, its verdict and the state of its counters.
fn heading(gpu: &Gpu, width: usize) -> Vec<Line<'static>> {
    let (status, mut lines) = (&gpu.status, Vec::new());
    let mut add = |text: &str, style: Style| {
        let wrapped = Screen::of_width(width, 0).wrapped(text);
        lines.extend(
            wrapped
                .lines()
                .map(|line| Line::styled(line.to_owned(), style)),
        );
    };
    let name = status.name.as_deref().unwrap_or("NVML cannot reach it");
    add(
        &format!("GPU {}: {}", status.number, escaped(name)),
        Style::new().bold(),
    );
    add(&format!("  {}", describe(status)), Style::new());
    if let Some(reasons @ [_, ..]) = status.throttling.as_deref() {
        let reasons: Vec<_> = reasons.iter().map(|&reason| cause(reason)).collect();
        add(
            &format!("  Throttled by {}.", reasons.join(" and ")),
            Style::new().red(),
        );
    }
    if let Some(verdict) = &gpu.verdict {
        let text = format!("  {}: {}", verdict.kind.label(), verdict.description);
        add(&text, Style::new().yellow().bold());
    }
    let style = match gpu.counters.state {
        CounterState::Busy | CounterState::Forbidden | CounterState::Unavailable => {
            Style::new().red()
        }
        _ => Style::new().dim(),
    };
    add(&format!("  {}", paragraph(&gpu.counters.detail)), style);
    lines
}

fn describe(status: &Status) -> String {
    let watts = |watts: f64| format!("{watts:.0} W");
    format!(
        "memory {} of {}, power {} of {}, temperature {}, clock {}",
        or_unknown(status.memory_used_bytes.map(bytes)),
        or_unknown(status.memory_total_bytes.map(bytes)),
        or_unknown(status.power_watts.map(watts)),
        or_unknown(status.power_limit_watts.map(watts)),
        or_unknown(
            status
                .temperature_celsius
                .map(|degrees| format!("{degrees} °C"))
        ),
        or_unknown(status.sm_clock_mhz.map(|clock| format!("{clock} MHz"))),
    )
}

fn cause(reason: Throttling) -> &'static str {
    match reason {
        Throttling::PowerLimit => "the power limit",
        Throttling::Temperature => "its temperature",
        Throttling::HardwareSlowdown => "a hardware slowdown",
        Throttling::ClockSetting => "a clock setting",
    }
}

fn processes(processes: Option<&[Process]>, width: usize) -> Vec<Line<'static>> {
    let Some(processes) = processes else {
        return vec!["  NVML does not list the processes.".dim().into()];
    };
    let line = |process: &Process| {
        let memory = or_unknown(process.memory_bytes.map(bytes));
        let command = escaped(process.command.as_deref().unwrap_or(UNKNOWN));
        let text = format!("  pid {:<7} {memory:>9}  {command}", process.pid);
        Line::from(clipped(&text, width))
    };
    let mut lines: Vec<_> = processes.iter().take(MAX_PROCESSES).map(line).collect();
    if let more @ 1.. = processes.len().saturating_sub(MAX_PROCESSES) {
        lines.push(format!("  and {more} more").into());
    }
    lines
}

fn traffic(received: Option<f64>, sent: Option<f64>) -> Option<String> {
    Some(format!(
        "{} in, {} out",
        bandwidth(received?),
        bandwidth(sent?)
    ))
}

fn or_unknown(text: Option<String>) -> String {
    text.unwrap_or_else(|| UNKNOWN.into())
}
