//! Puts hangs and faults on the timeline, where the stuck work itself may never appear.

use std::process;

use cuprof_format::symbol::Demangled;
use cuprof_format::{
    Event, EventKind, GpuFault, Hang, Label, MAX_LABEL_BYTES, Metadata, SECOND, text_within,
};

/// Returns the mark of a fault, or of a hang that has passed the timeout. `symbol_of` gives the symbol
/// that a name's id stands for.
pub fn mark_of<'a>(
    finding: &Metadata,
    symbol_of: impl Fn(u32) -> Option<&'a [u8]>,
) -> Option<Event> {
    let (time, mut text, progress) = match finding {
        Metadata::Hang(hang) if hang.duration() >= Hang::TIMEOUT => {
            let text = format!("GPU stuck or busy for {} s", hang.duration() / SECOND);
            (hang.until, text, &hang.progress)
        }
        Metadata::GpuFault(fault) => {
            let text = format!("GPU faulted with {}", GpuFault::describe(fault.code)?);
            (fault.time, text, &fault.progress)
        }
        _ => return None,
    };
    let is_certain = matches!(finding, Metadata::Hang(_)) || progress.suspects.len() == 1;
    let oldest = (progress.suspects.first()).filter(|_| progress.is_narrowed && is_certain);
    if let Some(symbol) = oldest.and_then(|work| symbol_of(work.name?)) {
        text += &format!(
            " in {}",
            Demangled::of(&String::from_utf8_lossy(symbol)).short
        );
    }
    let text = text_within(text.as_bytes(), MAX_LABEL_BYTES);
    let label = Label::new(process::id(), Label::OWN_DOMAIN, text);
    Some(Event::instant(time, 0, EventKind::Mark(label)))
}
