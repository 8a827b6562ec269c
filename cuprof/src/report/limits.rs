//! Saying which limits a report met. The book's page on the format lists them all.

use crate::format::{MAX_RANGE_HANDOVERS, MAX_STREAM_NAME_BYTES, Recording};
use crate::scan::top_rows::OTHERS;
use crate::units::bytes;

/// Returns a warning for each kind of note of which the reader could not keep all.
pub fn of_ignored_notes(recording: &Recording) -> Vec<String> {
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

/// Returns the warning for a table that kept only `kept` of the names of its `things`.
pub fn of_table(things: &str, kept: usize) -> String {
    format!(
        "the {things} have too many names for one table. The {kept} that took the most time have rows, and the rest share the row {OTHERS}\n\
         Choose a shorter part with --from, --to or --range, or query an export, which has every name."
    )
}
