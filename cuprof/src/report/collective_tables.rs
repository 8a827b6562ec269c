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
        "wait",
        "transfer",
        "size",
        "<operation",
    ];
    Table {
        footnote: footnote(report, &part.collectives),
        ..Table::new(title, headings, rows)
    }
}

/// Says which runs the waits are of, unless they are of all.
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
            "Wait and transfer are means of the {matched} of {count} runs that were found on another rank too."
        ));
    }
    if report.absent_ranks.is_some_and(|absent| absent > 0) {
        sentences.push("A wait for an absent rank counts as transfer.".into());
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Returns the late rank of each step, from the step in which it was latest.
pub fn late_ranks(report: &Report) -> Table {
    let mut late_ranks: Vec<_> = report.late_ranks.iter().collect();
    late_ranks.sort_by_key(|row| Reverse(row.late_ns));
    let rows = late_ranks.into_iter().map(|row| {
        let share = format!("{} of {}", row.last_in, row.collectives);
        [
            Cell::of(row.step, |step| {
                Cell::count(step as u64).about(Subject::Step(step))
            }),
            Cell::count(row.rank).about(Subject::Rank(row.rank)),
            Cell::time(row.late_ns).about(Subject::Kind(Kind::Collective.name())),
            Cell::number(row.last_in as f64, share),
        ]
    });
    let headings = ["step", "rank", "late by", "last to start"];
    let absent = report.absent_ranks.zip(report.world_size);
    Table {
        footnote: absent.filter(|&(absent, _)| absent > 0).map(|(absent, all)| {
            format!("This compares {} of the job's {all} ranks. One of the {absent} absent may be later.", all - absent)
        }),
        ..Table::new(late_ranks_title(report), headings, rows)
    }
}

fn late_ranks_title(report: &Report) -> String {
    let mut steps_by_rank = BTreeMap::<u32, u64>::new();
    for row in report.late_ranks.iter().filter(|row| row.step.is_some()) {
        *steps_by_rank.entry(row.rank).or_default() += 1;
    }
    let steps: u64 = steps_by_rank.values().sum();
    match steps_by_rank
        .into_iter()
        .find(|&(_, count)| 2 * count > steps)
    {
        Some((rank, count)) => {
            format!("The late rank in collectives: {rank}, in {count} of {steps} steps")
        }
        None => "The late rank in collectives".into(),
    }
}
