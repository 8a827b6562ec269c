//! Reads a trace's JSON, one event at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use cuprof_analysis::Progress;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::de::IgnoredAny;

use super::event::TraceEvent;
use super::header::Header;
use super::scanner::{Fault, Scanner};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 64 << 10;
/// A trace has one of these keys near its start.
const FIRST_KEYS: [&str; 3] = ["\"traceEvents\"", "\"schemaVersion\"", "\"ph\""];
const START_BYTES: u64 = 4096;

/// Returns whether the file starts as a JSON object or array does.
pub fn is_json(path: &Path) -> bool {
    start_of(path).is_some_and(|start| start.trim_start().starts_with(['{', '[']))
}

/// Returns whether the file starts as a trace does, and so is not just any JSON.
pub fn is_trace(path: &Path) -> bool {
    start_of(path).is_some_and(|start| FIRST_KEYS.iter().any(|key| start.contains(key)))
}

/// Returns whether the file is a trace by its contents alone. A recording can have a trace's key too,
/// in its command line.
pub fn is_json_trace(path: &Path) -> bool {
    is_json(path) && is_trace(path)
}

/// A pipe is not opened, since it can be read only once.
fn start_of(path: &Path) -> Option<String> {
    let text = open(path.is_file().then_some(path)?, &|_| {}).ok()?;
    let mut start = Vec::new();
    // The bytes before a cut or damaged place are enough.
    let _ = text.take(START_BYTES).read_to_end(&mut start);
    Some(String::from_utf8_lossy(&start).into())
}

/// Returns the file's text as UTF-8. PyTorch sometimes writes names that are not valid in that.
pub fn open<'a>(path: &Path, progress: Progress<'a>) -> io::Result<impl Read + Send + use<'a>> {
    let file = File::open(path)?;
    let mut file = BufReader::with_capacity(BUFFER_BYTES, Watched { file, progress });
    let bytes: Box<dyn Read + Send> = if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true);
    Ok(decoder.build(bytes))
}

/// Fills in `header`, and calls `on_event` until that returns false. After a fault, the header and
/// the events before the fault's place have still been given.
pub fn parse(
    text: impl Read,
    header: &mut Header,
    mut on_event: impl FnMut(TraceEvent) -> bool,
) -> Result<(), Fault> {
    let json = &mut Scanner::new(text);
    let mut events =
        |json: &mut Scanner<_>| each_item(json, *b"[]", |json| Ok(on_event(json.value()?)));
    // The oldest traces are only a list of events.
    let is_whole = if json.peek()? == Some(b'[') {
        events(json)?
    } else {
        each_item(json, *b"{}", |json| {
            let key: String = json.value()?;
            json.expect(b':')?;
            match &*key {
                "traceEvents" => return events(json),
                key if Header::KEYS.contains(&key) => header.set(key, &json.value()?),
                _ => drop(json.value::<IgnoredAny>()?),
            }
            Ok(true)
        })?
    };
    if is_whole && json.peek()?.is_some() {
        return Err(json.invalid(0, "more text follows the trace's end"));
    }
    Ok(())
}

/// Calls `take_item` for each item between the brackets. Returns false as soon as that does.
fn each_item<R: Read>(
    json: &mut Scanner<R>,
    [opening, closing]: [u8; 2],
    mut take_item: impl FnMut(&mut Scanner<R>) -> Result<bool, Fault>,
) -> Result<bool, Fault> {
    json.expect(opening)?;
    while !json.accept(closing)? {
        if !take_item(json)? {
            return Ok(false);
        } else if json.peek()? != Some(closing) {
            json.expect(b',')?;
        }
    }
    Ok(true)
}

/// A file that reports how much each read gives.
struct Watched<'a> {
    file: File,
    progress: Progress<'a>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        (self.progress)(count as u64);
        Ok(count)
    }
}
