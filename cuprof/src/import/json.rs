//! Reads a trace's JSON, one event at a time.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use cuprof_analysis::Progress;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::event::TraceEvent;
use super::header::Header;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 64 << 10;
/// The most text that one event, or one other field of the trace, may have.
const MAX_VALUE_BYTES: usize = 16 << 20;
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

/// A pipe is not opened, since it can be read only once.
fn start_of(path: &Path) -> Option<String> {
    let text = open(path.is_file().then_some(path)?, &|_| {}).ok()?;
    let mut start = Vec::new();
    // The bytes before a cut or damaged place are enough.
    let _ = text.take(START_BYTES).read_to_end(&mut start);
    Some(String::from_utf8_lossy(&start).into())
}

/// Returns the file's text as UTF-8. PyTorch sometimes writes names that are not valid in that.
pub fn open<'a>(path: &Path, progress: Progress<'a>) -> io::Result<impl Read + use<'a>> {
    let file = Watched {
        source: File::open(path)?,
        on_read: |count| {
            progress(count as u64);
            Ok(())
        },
    };
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    let bytes: Box<dyn Read> = if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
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

/// Fills in `header`, and calls `on_event` until that returns false. After an error, the header and
/// the events before the error's place have still been given.
pub fn parse(
    text: impl Read,
    header: &mut Header,
    on_event: impl FnMut(TraceEvent) -> bool,
) -> serde_json::Result<()> {
    let value_bytes = &Cell::new(0);
    let text = Watched {
        source: text,
        on_read: |count| {
            value_bytes.set(value_bytes.get() + count);
            if value_bytes.get() > MAX_VALUE_BYTES {
                return Err(io::Error::other("a value has over 16 MiB"));
            }
            Ok(())
        },
    };
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(BUFFER_BYTES, text));
    let mut document = Document {
        header,
        on_event,
        value_bytes,
    };
    document.deserialize(&mut json)?;
    json.end()
}

/// A reader that tells a function how much each read gave.
struct Watched<R, F> {
    source: R,
    on_read: F,
}

impl<R: Read, F: FnMut(usize) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        (self.on_read)(count)?;
        Ok(count)
    }
}

/// Visits a trace, which is an object with a list of events. The oldest traces are only that list.
struct Document<'a, F> {
    header: &'a mut Header,
    on_event: F,
    /// How much has been read since the latest value ended.
    value_bytes: &'a Cell<usize>,
}

impl<'de, F: FnMut(TraceEvent) -> bool> DeserializeSeed<'de> for &mut Document<'_, F> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, F: FnMut(TraceEvent) -> bool> Visitor<'de> for &mut Document<'_, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of events")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match &*key {
                "traceEvents" => fields.next_value_seed(&mut *self)?,
                key if Header::KEYS.contains(&key) => self.header.set(key, &fields.next_value()?),
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
            self.value_bytes.set(0);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            if !(self.on_event)(event) {
                return Err(de::Error::custom("the reader has stopped"));
            }
            self.value_bytes.set(0);
        }
        Ok(())
    }
}
