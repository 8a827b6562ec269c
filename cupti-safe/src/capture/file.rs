//! A capture's file: JSON with a format number, a checksum, and one record on each line.

use std::path::Path;
use std::{fs, io, mem};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

use super::provenance::Provenance;
use crate::{Error, Result};

const FORMAT: u32 = 1;

/// The results of one run, as [`load`] returns them.
#[derive(Clone, Debug)]
pub struct Capture<T>(Contents<T>);

impl<T> Capture<T> {
    /// Returns the program and the machine that saved the capture.
    pub fn provenance(&self) -> &Provenance {
        &self.0.provenance
    }

    /// Returns what was saved.
    pub fn into_results(self) -> T {
        self.0.results
    }

    /// Returns the options that the program ran with.
    pub(super) fn options(&self) -> &Value {
        &self.0.options
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents<T> {
    capture_format: u32,
    provenance: Provenance,
    #[serde(default)]
    options: Value,
    /// Whoever edits the results by hand deletes this checksum of them.
    crc32: Option<u32>,
    results: T,
}

/// The one field that every format has.
#[derive(Deserialize)]
#[serde(expecting = "a capture")]
struct Header {
    capture_format: Option<u32>,
}

/// Saves `results` in a file, and replaces any file that is there.
///
/// Results that would not load again are refused. JSON has no NaN and no infinity, so an `f64` of
/// your own has to be finite. In an `Option`, such a value loads as `None`.
pub fn save<T: Serialize + DeserializeOwned>(path: impl AsRef<Path>, results: &T) -> Result<()> {
    save_with_options(path.as_ref(), &(), results)
}

pub(super) fn save_with_options<T: Serialize + DeserializeOwned>(
    path: &Path,
    options: &impl Serialize,
    results: &T,
) -> Result<()> {
    let write = || {
        let results = RawValue::from_string(to_lines(results)?)?;
        if let Err(error) = serde_json::from_str::<T>(results.get()) {
            return Err(io::Error::other(format!(
                "it would not load again: {error}"
            )));
        }
        let contents = Contents {
            capture_format: FORMAT,
            provenance: Provenance::here(),
            options: serde_json::to_value(options)?,
            crc32: Some(checksum(&results)),
            results,
        };
        fs::write(path, serde_json::to_string_pretty(&contents)? + "\n")
    };
    write().map_err(|error| Error::CaptureNotSaved {
        path: path.to_owned(),
        reason: error.to_string(),
    })
}

/// Loads a capture whose results have the type `T`. This needs no GPU, driver or CUPTI.
///
/// ```no_run
/// use cupti_safe::activity::TraceLog;
///
/// let log: TraceLog = cupti_safe::capture::load("captures/first_trace.json")?.into_results();
/// assert_eq!(log.len(), 3);
/// # Ok::<(), cupti_safe::Error>(())
/// ```
pub fn load<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<Capture<T>> {
    let path = path.as_ref();
    let text = fs::read_to_string(path).map_err(|error| error.to_string());
    let contents = text.and_then(|text| parse(text.trim_start_matches('\u{feff}')));
    contents.map(Capture).map_err(|reason| Error::BadCapture {
        path: path.to_owned(),
        reason: reason.replace(char::is_control, " "),
    })
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<Contents<T>, String> {
    let damaged = |error: serde_json::Error| {
        if error.is_eof() {
            "it is cut short".to_owned()
        } else {
            format!("it is damaged, or is no capture: {error}")
        }
    };
    let header: Header = serde_json::from_str(text).map_err(damaged)?;
    match header.capture_format {
        Some(FORMAT) => {}
        Some(other) => return Err(format!("it has format {other}, and not format {FORMAT}")),
        None => return Err("it is no capture, since it has no \"capture_format\"".into()),
    }
    let unread: Contents<&RawValue> = serde_json::from_str(text).map_err(damaged)?;
    if unread
        .crc32
        .is_some_and(|saved| saved != checksum(unread.results))
    {
        return Err("its results are damaged, or were edited without deleting \"crc32\"".into());
    }
    serde_json::from_str(text)
        .map_err(|error| format!("its results are not what this program reads: {error}"))
}

/// Leaves out the white space between values, since git and editors change line endings and
/// indentation.
fn checksum(results: &RawValue) -> u32 {
    let mut kept = Vec::with_capacity(results.get().len());
    let (mut is_in_string, mut is_escaped) = (false, false);
    for byte in results.get().bytes() {
        if is_in_string || !byte.is_ascii_whitespace() {
            kept.push(byte);
        }
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
    crc32fast::hash(&kept)
}

fn to_lines(results: &impl Serialize) -> io::Result<String> {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), Lines::default());
    results.serialize(&mut serializer)?;
    String::from_utf8(serializer.into_inner()).map_err(io::Error::other)
}

/// Starts a line for each object in an array, so that `grep` and `diff` work on records.
#[derive(Default)]
struct Lines {
    is_at_element: bool,
}

impl Formatter for Lines {
    fn begin_array_value<W: io::Write + ?Sized>(
        &mut self,
        writer: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        self.is_at_element = true;
        writer.write_all(if is_first { b"" } else { b"," })
    }

    fn end_array_value<W: io::Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        self.is_at_element = false;
        Ok(())
    }

    fn begin_object<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        let is_element = mem::take(&mut self.is_at_element);
        writer.write_all(if is_element { b"\n{" } else { b"{" })
    }
}
