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
const CHANGED: &str = "its results are damaged, or were edited without deleting \"crc32\", \
    or were rounded by a tool such as jq";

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
            crc32: Some(checksum(&results)?),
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
    let bytes = fs::read(path).map_err(|error| error.to_string());
    let contents = bytes.and_then(|bytes| parse(&bytes));
    contents.map(Capture).map_err(|reason| Error::BadCapture {
        path: path.to_owned(),
        reason: reason.replace(char::is_control, " "),
    })
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<Contents<T>, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text, as a capture has to be")?;
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error: serde_json::Error| {
        if error.is_eof() {
            "it is empty or cut short".to_owned()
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
    if let Some(saved) = unread.crc32
        && saved != checksum(unread.results).map_err(damaged)?
    {
        return Err(CHANGED.into());
    }
    serde_json::from_str(text).map_err(|error| {
        let program = unread.provenance.program();
        format!("its results, from {program}, are not what this program reads: {error}")
    })
}

/// Hashes one canonical spelling of the results, since editors and formatters change white space,
/// escapes and the order of keys.
fn checksum(results: &RawValue) -> serde_json::Result<u32> {
    let mut value: Value = serde_json::from_str(results.get())?;
    value.sort_all_objects();
    Ok(crc32fast::hash(value.to_string().as_bytes()))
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
