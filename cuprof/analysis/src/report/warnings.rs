//! What a reader has to know before trusting the numbers.

use std::collections::BTreeMap;

use cuprof_format::{
    Damage, End, Explained, MAX_RANGE_HANDOVERS, MAX_STACK_BYTES, MAX_STREAM_NAME_BYTES, Process,
    Recording, StackDetail, UntracedWork,
};
use nix::sys::signal::Signal;

use crate::model::{Duty, Report};
use crate::units::bytes;

const NO_END: &str = "it has no end: it is still being written, cuprof was killed or could not write, or the file is cut";

/// Adds the warnings about one recording. `damage` is what went wrong in reading its events.
pub fn add_for(recording: &Recording, damage: Damage, report: &mut Report) {
    let mut missing = Vec::new();
    match recording.end {
        None => missing.push(NO_END.into()),
        Some(End {
            signal: Some(signal),
            ..
        }) => missing.push(format!(
            "the command was interrupted by {}",
            signal_name(signal)
        )),
        Some(_) => {}
    }
    if recording.damaged_bytes > 0 {
        missing.push(damaged(recording.damaged_bytes));
    }
    if recording.needs_later_cuprof || damage.needs_later_cuprof {
        missing.push("it has data that needs a later cuprof, and the rest has been read".into());
    }
    if damage.bad_blocks > 0 {
        missing.push(
            "some of its events make no sense, and are left out or taken out of order".into(),
        );
    }
    if recording.has_too_many_names() {
        missing.push("it has over 64 MiB of names, and the later ones are left out".into());
    }
    missing.extend(of_processes(recording));
    missing.extend(recording.sampler.problems.iter().cloned());

    let file = &recording.path;
    report.complete &= missing.is_empty();
    (report.warnings).extend(missing.iter().map(|why| incomplete(recording, why)));
    if missing.is_empty() {
        report
            .warnings
            .extend(why_empty(recording).map(|why| format!("{file:?} is empty: {why}")));
    }
    report.warnings.extend(of_untraced(recording));
    add_for_untraced_work(recording, report);
    report.warnings.extend(of_second_cuptis(recording));
    report.warnings.extend(of_missing_stacks(recording));
    report.warnings.extend(of_ignored_metadata(recording));
    let passed_over = who_has(recording, |process| &process.explain_problems);
    (report.warnings)
        .extend(passed_over.map(|(problem, who)| format!("in {file:?}, {who}: {problem}")));
    let is_explained = |process: &Process| {
        let has_problem = !process.problems.is_empty() || !process.explain_problems.is_empty();
        !process.metrics.is_empty() || has_problem
    };
    if recording.measures() && !recording.processes.values().any(is_explained) {
        report.warnings.push(format!(
            "{file:?} has no counters, since no kernel was measured\n\
             Check --kernel and --skip. Collectives are skipped, as are the kernels of graphs."
        ));
    }
    if recording.explained() == Some(Explained::Filtered)
        && (recording.processes.values())
            .all(|process| !is_explained(process) && !process.has_pc_samples())
    {
        report.warnings.push(format!(
            "{file:?} explains no kernel, since none that --kernel and --skip allow was measured\n\
             Check the pattern against the names in the table of kernels. Collectives are skipped."
        ));
    }

    report.loss.add(Some(0), recording.damaged_bytes);
    for process in recording.processes.values() {
        report.loss.add(process.dropped(), 0);
    }
}

/// Removes what a report says only because its recording is still being written: that the file has no
/// end, and that its last block is not whole.
pub fn remove_for_growing(recording: &Recording, report: &mut Report) {
    let mut expected = vec![incomplete(recording, NO_END)];
    if recording.damaged_bytes == recording.trailing_bytes() {
        expected.push(incomplete(recording, &damaged(recording.damaged_bytes)));
        report.loss.damaged_bytes = 0;
    }
    report
        .warnings
        .retain(|warning| !expected.contains(warning));
}

fn damaged(bytes: u64) -> String {
    format!("{bytes} bytes are damaged, and the rest has been read")
}

fn incomplete(recording: &Recording, why: &str) -> String {
    format!("{:?} is incomplete: {why}", recording.path)
}

/// Returns a warning for each kind of metadata of which the reader could not keep all.
fn of_ignored_metadata(recording: &Recording) -> Vec<String> {
    let (file, mut warnings) = (&recording.path, Vec::new());
    if let ignored @ 1.. = recording.ignored_handovers {
        warnings.push(format!(
            "{file:?} has over {MAX_RANGE_HANDOVERS} ranges that one thread started and another ended\n\
             The last {ignored} of them may lack the work of the second thread. Record a shorter time."
        ));
    }
    if let ignored @ 1.. = recording.ignored_stream_names {
        warnings.push(format!(
            "{file:?} has over {} of stream names, and {ignored} of them are left out",
            bytes(MAX_STREAM_NAME_BYTES as u64)
        ));
    }
    warnings
}

/// Returns a line for each problem, with the processes that had it.
fn of_processes(recording: &Recording) -> impl Iterator<Item = String> {
    let problems = who_has(recording, |process| problems_of(process, recording));
    problems.map(|(problem, who)| format!("{who}: {problem}"))
}

/// Returns each distinct value that `values_of` gives, and the processes that it gives it for.
fn who_has<'a, Values: IntoIterator<Item: Ord>>(
    recording: &'a Recording,
    values_of: impl Fn(&'a Process) -> Values,
) -> impl Iterator<Item = (Values::Item, String)> {
    let mut pids_by_value = BTreeMap::<_, Vec<u32>>::new();
    for process in recording.processes.values() {
        for value in values_of(process) {
            (pids_by_value.entry(value).or_default()).push(process.identity.pid);
        }
    }
    (pids_by_value.into_iter()).map(|(value, pids)| (value, processes(pids)))
}

fn processes(mut pids: Vec<u32>) -> String {
    pids.sort();
    let pids: Vec<_> = pids.iter().map(u32::to_string).collect();
    match &pids[..] {
        [pid] => format!("process {pid}"),
        pids => format!("processes {}", pids.join(", ")),
    }
}

fn problems_of(process: &Process, recording: &Recording) -> Vec<String> {
    let has_cuprof_finished = recording.end.is_some() && !recording.is_imported();
    let mut problems = process.problems.clone();
    if !process.is_finished && has_cuprof_finished {
        problems.push(
            "it was killed or crashed, or called exec, before it had sent its last records".into(),
        );
    }
    match process.dropped() {
        Some(count @ 1..) => problems.push(format!(
            "{count} records were dropped, as they came faster than they could be written"
        )),
        None if problems.is_empty() && has_cuprof_finished => {
            problems.push("CUPTI did not say how many records it dropped".into())
        }
        _ => {}
    }
    problems
}

/// Adds a warning for each kind of work that has no events, with the processes that did it.
fn add_for_untraced_work(recording: &Recording, report: &mut Report) {
    for (&work, who) in who_has(recording, |process| &process.untraced_work) {
        let (file, what) = (&recording.path, describe(work));
        report.untraced_work.insert(work);
        report.warnings.push(format!("in {file:?}, {who} {what}"));
    }
}

fn of_missing_stacks(recording: &Recording) -> impl Iterator<Item = String> {
    let file = &recording.path;
    let too_many = recording.has_too_many_stacks().then(|| {
        let limit = bytes(MAX_STACK_BYTES as u64);
        format!("{file:?} has over {limit} of stacks, and the later ones are left out")
    });
    let problems = who_has(recording, |process| &process.stack_problems);
    (problems.map(move |(problem, who)| format!("in {file:?}, {who}: {problem}"))).chain(too_many)
}

fn of_second_cuptis(recording: &Recording) -> impl Iterator<Item = String> {
    let file = &recording.path;
    who_has(recording, |process| &process.second_cuptis).map(move |(path, who)| {
        format!(
            "in {file:?}, {who} loaded a second CUPTI, {path:?}, which fails with error 39 while cuprof's is in the process\n\
             If the program has a profiler of its own, turn that off, or set CUPTI_PATH to that file, so that both use it."
        )
    })
}

fn describe(work: UntracedWork) -> &'static str {
    match work {
        UntracedWork::ChildKernels => {
            "loaded code that uses dynamic parallelism, and the kernels that it launches are not shown\n\
             Their time counts as their parent kernel's, or looks like idle time."
        }
        UntracedWork::DeviceGraphLaunches => {
            "loaded code that launches graphs from the GPU, and those launches are not shown\n\
             Their time can look like idle time."
        }
        UntracedWork::HostFunctions => {
            "ran host functions in a stream or a graph, and they are not shown\n\
             A stream waits for its host function, so that time can look like idle time."
        }
        UntracedWork::PageMigrations => {
            "used managed memory, and any migrations of its pages are not shown\n\
             Their time counts as that of the kernel that waits for them, or looks like idle time."
        }
        _ => "did work that is not shown",
    }
}

/// Returns a warning about the processes that had no window. If no process had one, and there is no
/// duty, [`why_empty`] gives the reason.
fn of_untraced(recording: &Recording) -> Option<String> {
    let untraced = recording
        .processes
        .values()
        .filter(|process| process.windows.is_empty() && process.problems.is_empty());
    let pids: Vec<_> = untraced.map(|process| process.identity.pid).collect();
    let is_news = recording.duty().is_some() || pids.len() < recording.processes.len();
    (is_news && !pids.is_empty()).then(|| {
        format!(
            "{:?} had no window in {}, so no total has any work from there\n\
             A process can end before its first window, never call cudaProfilerStart, or have a profiler of its own.",
            recording.path,
            processes(pids)
        )
    })
}

fn why_empty(recording: &Recording) -> Option<&'static str> {
    let is_running = recording.end.is_some_and(|end| end.status.is_none());
    let has_failed = recording.end.is_some_and(|end| end.status != Some(0));
    if recording.processes.is_empty() && is_running {
        Some("no process had used CUDA when --duration was over")
    } else if recording.processes.is_empty() && has_failed {
        Some("no process used CUDA before the command failed")
    } else if recording.processes.is_empty() {
        Some(
            "no process used CUDA\nIf one did, it was not started by the command, or lost its environment on the way.",
        )
    } else if recording
        .processes
        .values()
        .all(|process| process.windows.is_empty())
    {
        Some(
            "recording never began: the program ended within --delay or before a window of --duty, was never resumed, or never called cudaProfilerStart",
        )
    } else {
        None
    }
}

pub fn add_for_duty(report: &mut Report, is_uneven: bool) {
    let Some(Duty { percent, scale, .. }) = report.duty else {
        return;
    };
    if !report.estimated {
        return report.warnings.push(format!(
            "this is sampled: --duty {percent}% left most of the work untraced, and what it traced is too short to estimate the rest, or missed a burst of launches\n\
             The counts and totals are the windows' own. Record for longer or without --duty, or move --from and --to further apart.\n\
             Graphs of very short kernels cannot be estimated at any length, since tracing slows them too much."
        ));
    }
    let windows = report
        .processes
        .iter()
        .map(|process| process.windows)
        .max()
        .unwrap_or(0);
    report.warnings.push(format!(
        "this is sampled: --duty {percent}% traced {windows} windows, and the counts and totals in tables are {scale:.1} times theirs\n\
         What happens rarely is missing, or counts many times over. Findings and exported events are the windows' own."
    ));
    if is_uneven {
        let warning = "the windows are not typical of the whole, so the estimates are rough\n\
            Launches came in bursts, or the processes differ. Give a larger --duty, or record for longer.";
        report.warnings.push(warning.into());
    }
}

/// Adds the warnings about the whole report. Call this once all the recordings have been read.
pub fn add_general(report: &mut Report) {
    if let untimed @ 1.. = report.loss.untimed_records {
        let cause = if report.gpu_faults.is_empty() {
            "Usually the work had not finished when the recording did."
        } else {
            "Work that had not finished when the GPU faulted has no times."
        };
        report.warnings.push(format!(
            "{untimed} records have no time, or times in the wrong order. They are counted, but in no time or statistic\n{cause}"
        ));
    }
    if report.gpus.is_empty() && report.warnings.is_empty() {
        let warning = if report.filter.keeps_all() {
            "the program started CUDA, but gave no work to a GPU while it was recorded"
        } else {
            "no GPU had any work in the part that was chosen"
        };
        report.warnings.push(warning.into());
    }
    report.warnings.extend(of_imports(report));
}

/// Returns what `torch.profiler` leaves unsaid, once for all its traces.
fn of_imports(report: &Report) -> Vec<String> {
    let imports = || report.recordings.iter().filter(|file| file.imported);
    let mut warnings = Vec::new();
    if imports().next().is_some() {
        warnings.push("torch.profiler does not say whether it lost any records".into());
    }
    if imports().any(|file| file.stacks == Some(StackDetail::Python)) {
        warnings.push(
            "torch.profiler gives one line for each function, mostly its first, so a line here stands for its whole function\n\
             Record the job with cuprof to get the very line."
                .into(),
        );
    }
    warnings
}

pub fn signal_name(signal: i32) -> String {
    Signal::try_from(signal).map_or(format!("signal {signal}"), |signal| signal.to_string())
}

#[cfg(test)]
mod tests {
    use cuprof_format::synthetic::{file_of, saved};

    use super::*;

    #[test]
    fn metadata_that_the_reader_left_out_is_mentioned() -> anyhow::Result<()> {
        let mut recording = Recording::open(saved(&file_of([])))?;
        assert!(of_ignored_metadata(&recording).is_empty());
        (recording.ignored_handovers, recording.ignored_stream_names) = (3, 2);
        let warnings = of_ignored_metadata(&recording).concat();
        fixtures::assert_contains(&warnings, "The last 3 of them");
        fixtures::assert_contains(&warnings, "2 of them are left out");
        Ok(())
    }
}
