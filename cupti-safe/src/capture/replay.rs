//! Runs the part of a program that needs a GPU, or replays a capture in its place.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::{self, save_with_options};
use crate::activity::{Batch, Summary};
use crate::{Error, Result};

/// What the environment asks for.
enum Mode {
    Run,
    Capture(PathBuf),
    Replay(PathBuf),
}

impl Mode {
    fn from_environment() -> Result<Self> {
        static HAS_USED_FILE: AtomicBool = AtomicBool::new(false);

        let path_in = |variable| env::var_os(variable).filter(|path| !path.is_empty());
        let mode = match (path_in("CUPTI_CAPTURE"), path_in("CUPTI_REPLAY")) {
            (None, None) => return Ok(Self::Run),
            (Some(path), None) => Self::Capture(path.into()),
            (None, Some(path)) => Self::Replay(path.into()),
            (Some(_), Some(_)) => return Err(Error::CaptureAndReplay),
        };
        // A second capture would overwrite the first, and a second replay would repeat the first.
        if HAS_USED_FILE.swap(true, Ordering::Relaxed) {
            return Err(Error::SecondCapture);
        }
        Ok(mode)
    }
}

/// Returns the result of `run`, or that of an earlier run if `CUPTI_REPLAY` names a capture.
/// If `CUPTI_CAPTURE` names a file, the result is saved there.
///
/// A replay says on stderr which run it replays. A capture holds one result, so a program calls
/// this function once.
pub fn run_or_replay<T, E>(run: impl FnOnce() -> Result<T, E>) -> Result<T, E>
where
    T: Serialize + DeserializeOwned,
    E: From<Error>,
{
    run_or_replay_with(&(), run)
}

/// Does what [`run_or_replay`] does, for a run that depends on the program's options.
///
/// A capture stores the options, and a replay refuses other values of them, since it cannot
/// change what the GPU did. Mark an option that only changes the output with `#[serde(skip)]`.
/// An option that the program has gained since the capture is not compared.
pub fn run_or_replay_with<T, E>(
    options: &impl Serialize,
    run: impl FnOnce() -> Result<T, E>,
) -> Result<T, E>
where
    T: Serialize + DeserializeOwned,
    E: From<Error>,
{
    match Mode::from_environment()? {
        Mode::Run => run(),
        Mode::Capture(path) => {
            let results = run()?;
            save_with_options(&path, options, &results)?;
            Ok(results)
        }
        Mode::Replay(path) => Ok(replay(&path, options)?),
    }
}

/// The handler that [`stream_or_replay`] passes on, for
/// [`TraceBuilder::stream`](crate::activity::TraceBuilder::stream).
pub type BatchHandler = Box<dyn FnMut(&Batch) + Send>;

/// Does what [`run_or_replay_with`] does, for a streaming trace. `run` starts the trace with the
/// handler that it is given, and returns the trace's summary. A replay calls `handler` with each
/// saved batch, on the caller's thread.
///
/// A run that is being captured keeps a copy of every record, so capture a short one.
///
/// ```no_run
/// use cupti_safe::activity::{Batch, Kind, Trace};
///
/// # fn run_and_wait_for_the_gpu() {}
/// let handler = |batch: &Batch| println!("{} records", batch.len());
/// let summary = cupti_safe::capture::stream_or_replay(&(), handler, |handler| {
///     let trace = Trace::builder().kinds([Kind::Kernel]).stream(handler)?;
///     run_and_wait_for_the_gpu();
///     trace.finish()
/// })?;
/// println!("lost: {}", summary.loss());
/// # Ok::<(), cupti_safe::Error>(())
/// ```
pub fn stream_or_replay<E: From<Error>>(
    options: &impl Serialize,
    mut handler: impl FnMut(&Batch) + Send + 'static,
    run: impl FnOnce(BatchHandler) -> Result<Summary, E>,
) -> Result<Summary, E> {
    match Mode::from_environment()? {
        Mode::Run => run(Box::new(handler)),
        Mode::Capture(path) => {
            let (sender, copies) = mpsc::channel();
            let summary = run(Box::new(move |batch| {
                let _ = sender.send(batch.records().collect());
                handler(batch);
            }))?;
            let batches = copies.try_iter().collect();
            let stream = Stream { summary, batches };
            save_with_options(&path, options, &stream)?;
            Ok(stream.summary)
        }
        Mode::Replay(path) => {
            let stream: Stream = replay(&path, options)?;
            stream.batches.iter().for_each(handler);
            Ok(stream.summary)
        }
    }
}

/// The results that [`stream_or_replay`] saves, for a test that [loads](super::load) them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stream {
    summary: Summary,
    batches: Vec<Batch>,
}

impl Stream {
    /// Returns the batches, in the order in which the handler got them.
    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    /// Returns how the trace went.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

fn replay<T: DeserializeOwned>(path: &Path, options: &impl Serialize) -> Result<T> {
    let capture = file::load(path)?;
    let difference = match serde_json::to_value(options) {
        Ok(asked) => difference(capture.options(), &asked),
        Err(error) => Some(format!("its options cannot be compared: {error}")),
    };
    if let Some(difference) = difference {
        let program = capture.provenance().program();
        let difference = format!("in that run of {program}, {difference}");
        let difference = difference.replace(char::is_control, " ");
        let path = path.to_owned();
        return Err(Error::OtherOptions { path, difference });
    }
    let provenance = capture.provenance();
    // The notice goes to stderr, so that a program's JSON stays valid.
    let _ = writeln!(
        io::stderr(),
        "Replaying {path:?}, a capture of {provenance}."
    );
    Ok(capture.into_results())
}

/// Describes the first option of the capture that has another value in this run.
fn difference(saved: &Value, asked: &Value) -> Option<String> {
    let describe = |name: &str, saved: &Value, asked: Option<&Value>| match asked {
        Some(asked) if asked == saved => None,
        Some(asked) => Some(format!("{name} was {saved}, and is now {asked}")),
        None => Some(format!("{name} was {saved}, and is now absent")),
    };
    match (saved, asked) {
        (Value::Object(saved), Value::Object(asked)) => {
            (saved.iter()).find_map(|(name, saved)| describe(name, saved, asked.get(name)))
        }
        _ => describe("the set of options", saved, Some(asked)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::difference;

    #[test]
    fn only_an_option_that_is_new_is_not_compared() {
        for (saved, asked, is_different) in [
            (json!({"a": 1}), json!({"a": 1, "b": 2}), false),
            (json!(null), json!({"a": 1}), true),
            (json!({"a": 1}), json!({"a": 2}), true),
            (json!({"Copy": {}}), json!({"Launch": {}}), true),
            (json!(null), json!(3), true),
            (json!(3), json!(null), true),
        ] {
            let found = difference(&saved, &asked);
            assert_eq!(found.is_some(), is_different, "{saved} {asked}");
        }
    }
}
