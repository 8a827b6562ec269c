//! Common faults that the numbers of a whole run show. Each is named only if it costs a good share of
//! the time. A run with a loop gets [its own findings](super::step_findings).

use cuprof_format::{MICROSECOND, symbol};

use crate::clipping::clipped_apart;
use crate::model::{Finding, IdleCause, Report, Source};
use crate::sums::{percent, sum};
use crate::totals::gap_causes::{GapCauses, GapTotal};
use crate::totals::kernels::SmallGrids;
use crate::totals::lines::Lines;
use crate::units::{bandwidth, bytes, time};

/// The share of the time that a fault has to cost to be named.
pub const MIN_SHARE_PERCENT: f64 = 10.0;

pub const LAUNCH_LESS: &str =
    "Launch less often: use CUDA graphs, fuse kernels (torch.compile), or take larger batches.";
pub const WAIT_LESS: &str =
    "Wait once, after the loop. In PyTorch, .item(), .cpu() and printing a tensor all wait.";

/// Returns the report's findings. `small_grids` has an entry for each of the report's kernels.
pub fn of(
    report: &Report,
    lines: &Lines,
    gaps: &GapCauses,
    small_grids: &[SmallGrids],
) -> Vec<Finding> {
    let busy = sum(report.gpus.iter().map(|gpu| gpu.busy_ns));
    let span = busy.saturating_add(sum(report.gpus.iter().map(|gpu| gpu.idle_ns)));
    let findings = [
        launch_bound(gaps, busy, span, lines.most_idle(&[IdleCause::Launches])),
        waits_in_a_loop(gaps, span, lines.most_idle(&[IdleCause::AfterWait])),
        pageable_copies(report, span).map(|(finding, _)| finding),
    ];
    findings
        .into_iter()
        .flatten()
        .chain(too_small_grids(report, lines, small_grids, span).map(|(finding, _)| finding))
        .collect()
}

fn launch_bound(gaps: &GapCauses, busy: u64, span: u64, source: Source) -> Option<Finding> {
    let GapTotal { count, total } = gaps.between_launches;
    (count >= 100 && total >= busy / 2 && percent(total, span) >= MIN_SHARE_PERCENT).then(|| Finding {
        kind: "launch_bound",
        source,
        most_saved_ns: None,
        evidence: format!(
            "Launch-bound: the GPU waited for its next launch {count} times, {} in all ({:.0}% of the time).",
            time(total),
            percent(total, span)
        ),
        advice: LAUNCH_LESS,
    })
}

fn waits_in_a_loop(gaps: &GapCauses, span: u64, source: Source) -> Option<Finding> {
    let GapTotal { count, total } = gaps.after_waits;
    (count >= 20 && percent(total, span) >= MIN_SHARE_PERCENT).then(|| Finding {
        kind: "waits_in_a_loop",
        source,
        most_saved_ns: None,
        evidence: format!(
            "Waits in a loop: the host waited and left the GPU with no work {count} times, {} in all ({:.0}% of the time).",
            time(total),
            percent(total, span)
        ),
        advice: WAIT_LESS,
    })
}

/// Returns the finding with the time of the copies.
pub fn pageable_copies(report: &Report, span: u64) -> Option<(Finding, u64)> {
    // Pinning does nothing for small copies.
    let large = (report.copies.iter())
        .filter(|copies| copies.pageable && copies.bytes / copies.count >= 64 << 10);
    let moved = sum(large.clone().map(|copies| copies.bytes));
    let total = sum(large.map(|copies| copies.total_ns));
    let line = report.lines.iter().max_by_key(|line| line.copy_ns);
    let finding = || Finding {
        kind: "pageable_copies",
        source: line.map(|line| line.source.clone()).unwrap_or_default(),
        most_saved_ns: None,
        evidence: format!(
            "Pageable copies: {} went at {}, in {} ({:.0}% of the time).",
            bytes(moved),
            bandwidth(moved as f64 * 1e9 / total as f64),
            time(total),
            percent(total, span)
        ),
        advice: "Use pinned memory and copy asynchronously: cudaMallocHost, or pin_memory=True and non_blocking=True.",
    };
    (percent(total, span) >= MIN_SHARE_PERCENT).then(|| (finding(), total))
}

/// Returns each finding with the time of its launches.
pub fn too_small_grids<'a>(
    report: &'a Report,
    lines: &'a Lines,
    small_grids: &'a [SmallGrids],
    span: u64,
) -> impl Iterator<Item = (Finding, u64)> + 'a {
    let kernels = report.kernels.iter().zip(small_grids);
    // A larger grid would not speed up a kernel that is over at once.
    let costly = kernels.filter(move |(kernel, small)| {
        percent(small.total, span) >= MIN_SHARE_PERCENT
            && small.total / small.count >= 20 * MICROSECOND
            && !symbol::is_collective(&kernel.symbol)
    });
    let (names, costly): (Vec<&str>, Vec<_>) = costly
        .map(|(kernel, small)| (&*kernel.name, (kernel, small)))
        .unzip();
    let names = clipped_apart(&names, 40).into_iter();
    names.zip(costly).map(move |(name, (kernel, small))| (Finding {
        kind: "small_grid",
        source: lines.main_line_of(&kernel.symbol),
        most_saved_ns: None,
        evidence: format!(
            "A grid too small: {name} kept at most {} of {} SMs busy for {} ({:.0}% of the time).",
            small.most_blocks,
            small.sms,
            time(small.total),
            percent(small.total, span)
        ),
        advice: "Split its work over more blocks, batch it, or run other work beside it in another stream.",
    }, small.total))
}
