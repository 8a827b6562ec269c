//! The tables about communication between ranks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cuprof_analysis::model::{Collective, Report};
use cuprof_analysis::sums::sum;
use cuprof_analysis::units::time;
use cuprof_format::symbol::Kind;

use crate::subject::Subject;
use crate::table::{Cell, Per, Table};

/// Returns the table of `part`, which is the report or its steady steps.
pub fn collectives(report: &Report, part: &Report, per: Per) -> Table {
    let groups: BTreeSet<_> = part.collectives.iter().map(|row| &row.group).collect();
    let name = |row: &Collective| match &row.group {
        Some(group) if groups.len() > 1 => format!("{} in group {group}", row.operation),
        _ => row.operation.clone(),
    };
    let rows = part.collectives.iter().map(|row| {
        let mean = |total: u64| Cell::time(total / row.matched);
        [
            per.count(row.count),
            per.time(row.total_ns),
            Cell::time(row.total_ns / row.count),
            Cell::of(row.wait_ns, mean),
            Cell::of(row.transfer_ns, mean),
            Cell::of(row.bytes, Cell::bytes).about(Subject::CollectiveBytes(row.bytes)),
            Cell::text(name(row)).about(Subject::Collective(row.operation.clone())),
        ]
    });
    let all = sum(part.gpus.iter().map(|gpu| gpu.collective_ns));
    let exposed = sum(part.gpus.iter().map(|gpu| gpu.exposed_collective_ns));
    let title = format!(
        "{}: {} exposed, and {} overlapped with computation",
        per.title("Collectives"),
        time(per.share_of(exposed)),
        time(per.share_of(all.saturating_sub(exposed))),
    );
    let headings = [
        "count",
        "total",
        "mean",
        "mean wait",
        "mean transfer",
        "size",
        "<operation",
    ];
    let mut table = Table::new(title, headings, rows);
    table.footnote = footnote(report, &part.collectives);
    if part.collectives.iter().any(|row| row.matched > 0) {
        table.remove_column("mean");
    } else {
        table.remove_column("mean wait");
        table.remove_column("mean transfer");
    }
    table
}

/// Says what the waits leave out, and why they may be wrong.
fn footnote(report: &Report, rows: &[Collective]) -> Option<String> {
    let count = sum(rows.iter().map(|row| row.count));
    let matched = sum(rows.iter().map(|row| row.matched));
    if matched == 0 {
        return Some(
            "Telling a wait from a transfer needs the same collective on two ranks.".into(),
        );
    }
    let mut sentences = Vec::new();
    if matched < count {
        sentences.push(format!(
            "Of {count} kernels, {matched} were found on another rank too. The wait and the transfer are the means of those."
        ));
    }
    if report.absent_rank_count.is_some_and(|absent| absent > 0) {
        sentences.push("A wait for an absent rank counts as transfer.".into());
    }
    sentences.extend(doubt_about_clocks(report));
    paragraph(sentences)
}

fn doubt_about_clocks(report: &Report) -> Option<String> {
    let mut ranks = report.ranks.iter().filter(|rank| rank.collective_ns > 0);
    let rank = ranks.find(|rank| rank.clock_offset_ns.is_none())?.rank;
    Some(format!(
        "Not all clocks could be lined up, such as rank {rank}'s. If they differ, this table is wrong."
    ))
}

fn paragraph(sentences: Vec<String>) -> Option<String> {
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Returns the steps that have a late rank, from the one in which that rank was latest.
pub fn late_ranks(report: &Report) -> Table {
    let mut late_ranks: Vec<_> = report.late_ranks.iter().collect();
    late_ranks.sort_by_key(|row| Reverse(row.late_ns));
    let rows = late_ranks.into_iter().filter_map(|row| {
        let share = format!("{} of {}", row.last_in, row.collectives);
        Some([
            Cell::count(row.trace as u64).about(Subject::Trace(row.trace)),
            Cell::of(row.step, |step| {
                Cell::count(step as u64).about(Subject::Step(step))
            }),
            Cell::count(row.rank?).about(Subject::Rank(row.rank?)),
            Cell::time(row.late_ns).about(Subject::Kind(Kind::Collective.title())),
            Cell::number(row.last_in as f64, share),
        ])
    });
    let headings = ["trace", "step", "rank", "late by", "last to start"];
    let mut table = Table::new(late_ranks_title(report), headings, rows);
    if report.late_ranks.iter().all(|row| row.trace == 0) {
        table.remove_column("trace");
    }
    let mut sentences: Vec<_> = doubt_about_clocks(report).into_iter().collect();
    if let (Some(absent @ 1..), Some(all)) = (report.absent_rank_count, report.world_size) {
        sentences.push(format!(
            "This compares {} of the job's {all} ranks. An absent rank may be later still.",
            all - absent
        ));
    }
    table.footnote = paragraph(sentences);
    table
}

fn late_ranks_title(report: &Report) -> String {
    let steps = report.late_ranks.iter().filter(|row| row.step.is_some());
    let mut steps_by_rank = BTreeMap::<u32, usize>::new();
    for rank in steps.clone().filter_map(|row| row.rank) {
        *steps_by_rank.entry(rank).or_default() += 1;
    }
    let all = steps.count();
    match steps_by_rank
        .into_iter()
        .find(|&(_, count)| 2 * count > all)
    {
        Some((rank, count)) => {
            format!("Late ranks: rank {rank} is the latest in {count} of {all} steps")
        }
        None => "Late ranks: no rank is the latest in most steps".into(),
    }
}
