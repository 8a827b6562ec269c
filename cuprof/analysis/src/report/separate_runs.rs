//! Notices a report that adds up recordings which were not made at the same time.

use std::collections::HashMap;

use crate::model::Report;

/// Returns a warning if one recording ended before another began. A job's ranks run side by side.
/// Call this once their clocks are lined up.
pub fn warning(report: &Report) -> Option<String> {
    let lifetimes = report.recordings.iter().filter_map(|recording| {
        let start = recording
            .start_unix_ns
            .and(Some(recording.timeline_offset))?;
        Some((
            &recording.file,
            start..start.saturating_add(recording.duration_ns?),
        ))
    });
    let (earlier, first) = lifetimes.clone().min_by_key(|(_, lifetime)| lifetime.end)?;
    let (later, last) = lifetimes.max_by_key(|(_, lifetime)| lifetime.start)?;
    (first.end < last.start && !are_cycles_of_one_job(report)).then(|| {
        format!(
            "{earlier:?} ended before {later:?} began, so this report adds up separate runs\n\
             To see one run, name only its files. To compare two, use `cuprof diff`."
        )
    })
}

/// Returns whether the files are the traces that a repeating schedule of `torch.profiler` writes.
/// Each rank then has several, all from one process.
fn are_cycles_of_one_job(report: &Report) -> bool {
    let mut pids = HashMap::new();
    let has_one_pid = (report.processes.iter())
        .all(|process| *pids.entry(process.rank).or_insert(process.pid) == process.pid);
    let are_imported = report.recordings.iter().all(|recording| recording.imported);
    are_imported && has_one_pid && pids.len() < report.processes.len()
}
