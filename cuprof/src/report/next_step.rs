//! Chooses the command that the summary ends with.

use cuprof_agent::command_line::MASK;
use cuprof_analysis::model::Report;
use cuprof_analysis::sums::sum;
use cuprof_format::StackDetail;

use crate::terminal::escaped;

/// A longer command is not repeated.
const MAX_COMMAND_CHARACTERS: usize = 200;
/// The timeline of a loop has this many steps.
const TIMELINE_STEPS: u64 = 10;

#[derive(Debug)]
pub struct NextStep {
    pub purpose: &'static str,
    pub command: String,
}

/// Returns the next step after recording. `report` is of that one recording. Returns `None` if the
/// command failed before it used CUDA.
pub fn after(report: &Report) -> Option<NextStep> {
    let recording = &report.recordings[0];
    if report.processes.is_empty() && recording.exit_status.is_some_and(|status| status != 0) {
        return None;
    }
    let program = (recording.command.as_deref())
        .filter(|command| can_be_pasted(command))
        .unwrap_or("COMMAND");
    let file = quoted_file(&recording.file);
    let page = quoted_file(&format!(
        "{}.html",
        recording.file.trim_end_matches(".cuprof")
    ));

    let gpus = &report.steady.as_deref().unwrap_or(report).gpus;
    let busy = sum(gpus.iter().map(|gpu| gpu.busy_ns));
    let is_mostly_idle = sum(gpus.iter().map(|gpu| gpu.idle_ns)) > busy;
    let has_problem = is_mostly_idle || !report.findings.is_empty();
    let could_have_lines = report.lines.is_empty() && recording.stacks == Some(StackDetail::Python);

    let has_stopped = !(report.hangs.is_empty() && report.gpu_faults.is_empty());

    let (purpose, command) = if has_stopped && could_have_lines {
        let command = format!("cuprof --stacks native -- {program}");
        ("find the line that launched that work", command)
    } else if has_stopped {
        let command = format!("cuprof export {file} -o {page}");
        ("look at the timeline", command)
    } else if report.gpus.is_empty() {
        ("check that this machine can record", "cuprof doctor".into())
    } else if report.explains() || !report.measurements.is_empty() {
        ("see more rows", format!("cuprof report {file} --top 50"))
    } else if has_problem && could_have_lines {
        let command = format!("cuprof --stacks native -- {program}");
        ("find the lines that cause this", command)
    } else if has_problem || report.kernels.is_empty() || !report.samples.is_empty() {
        let command = format!("cuprof export {file}{} -o {page}", some_steps(report));
        ("look at the timeline", command)
    } else {
        let command = format!("cuprof --explain -- {program}");
        ("ask why the heaviest kernels take their time", command)
    };
    Some(NextStep { purpose, command })
}

/// Returns the flag that selects the last few steady steps, since a long run makes a large page.
fn some_steps(report: &Report) -> String {
    let last = report.steps.iter().map(|steps| steps.last).min();
    match last.filter(|&last| last >= TIMELINE_STEPS && report.steady.is_some()) {
        Some(last) => format!(" --steps {}..{}", last + 1 - TIMELINE_STEPS, last + 1),
        None => String::new(),
    }
}

/// Returns whether a shell would read `text` as it was meant. A masked secret, a byte that was no
/// UTF-8 or an escaped control character would change the meaning.
fn can_be_pasted(text: &str) -> bool {
    text.chars().count() <= MAX_COMMAND_CHARACTERS
        && !text.contains(MASK)
        && !text.contains(char::REPLACEMENT_CHARACTER)
        && escaped(text) == text
}

fn quoted_file(path: &str) -> String {
    let folder = if path.starts_with('-') { "./" } else { "" };
    let path = format!("{folder}{path}");
    let quoted = shlex::try_quote(&path)
        .ok()
        .filter(|_| can_be_pasted(&path));
    quoted.unwrap_or("FILE".into()).into()
}
