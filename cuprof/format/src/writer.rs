//! Appending to a recording.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;

use crate::event::Event;
use crate::metadata::{Metadata, Run};
use crate::wire::block::{self, EVENTS, METADATA, SAFE_BYTES};
use crate::wire::columns::{self, MAX_EVENTS};
use crate::wire::{SIGNATURE, VERSION};

/// What is about the whole run has this number for its process. The processes count from 1.
pub const NO_PROCESS: u32 = 0;

/// What a [`Writer`] takes.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Metadata is stored in the order in which it comes.
    Metadata(Vec<Metadata>),
    /// Events can come in any order.
    Events(Vec<Event>),
}

/// Writes a recording. It gathers what comes in small pieces, since large blocks compress better,
/// so call [`flush`](Self::flush) at the end. Dropping the writer flushes too, but hides any error.
///
/// This writes a whole recording of one kernel. A report calls a recording incomplete if it lacks
/// any of this metadata.
///
/// ```
/// use cuprof_format::*;
///
/// # let file = tempfile::NamedTempFile::new()?;
/// let (process, mut writer) = (1, Writer::new(file.as_file(), Run::default())?);
/// let mut identity = Identity::default();
/// identity.pid = 4242;
/// let first = vec![
///     Metadata::Process(identity),
///     Metadata::Name { id: 0, text: "scale".into() },
///     Metadata::WindowStart { time: 0 },
/// ];
/// writer.add(process, Contents::Metadata(first))?;
///
/// let kernel = GpuActivity::new(0, 7, None, Task::Kernel(Kernel::default()));
/// let event = Event::new(MILLISECOND, Some(20 * MICROSECOND), 1, EventKind::Gpu(kernel));
/// writer.add(process, Contents::Events(vec![event]))?;
///
/// let window_end = WindowEnd::new(SECOND, Some(0), LaunchCounts::default());
/// let last = vec![Metadata::WindowEnd(window_end), Metadata::Finished];
/// writer.add(process, Contents::Metadata(last))?;
/// writer.flush()?;
/// let end = End::new(SECOND, Some(0), None);
/// writer.add(NO_PROCESS, Contents::Metadata(vec![Metadata::End(end)]))?;
/// writer.flush()?;
/// # let recording = Recording::open(&file)?;
/// # assert_eq!(recording.events(&recording.processes[&1]).count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Writer<W: Write> {
    file: W,
    unwritten: BTreeMap<u32, Unwritten>,
}

#[derive(Debug, Default)]
struct Unwritten {
    metadata: Vec<Metadata>,
    events: Vec<Event>,
}

impl<W: Write> Writer<W> {
    /// Writes the start of a recording to `file`.
    pub fn new(mut file: W, run: Run) -> io::Result<Self> {
        let mut bytes = [&SIGNATURE[..], &VERSION.to_le_bytes()].concat();
        put_metadata(&mut bytes, NO_PROCESS, &[Metadata::Run(run)]);
        file.write_all(&bytes)?;
        Ok(Self {
            file,
            unwritten: BTreeMap::new(),
        })
    }

    /// Adds `contents` to the process with this number, or to [`NO_PROCESS`]. If a label has over
    /// 4 KiB, or any one item over 2 MiB, the error says so, and nothing of `contents` is added.
    pub fn add(&mut self, process: u32, contents: Contents) -> io::Result<()> {
        if !fits(&contents) {
            let message = "a label has over 4 KiB, or an event or metadata has over 2 MiB";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let unwritten = self.unwritten.entry(process).or_default();
        match contents {
            Contents::Metadata(metadata) => unwritten.metadata.extend(metadata),
            Contents::Events(events) => {
                if unwritten.events.len() + events.len() > MAX_EVENTS {
                    self.file.write_all(&mem::take(unwritten).encode(process))?;
                }
                unwritten.events.extend(events);
            }
        }
        Ok(())
    }

    /// Writes all that has been added, so that the file has it even if this process is killed.
    pub fn flush(&mut self) -> io::Result<()> {
        for (process, unwritten) in mem::take(&mut self.unwritten) {
            self.file.write_all(&unwritten.encode(process))?;
        }
        self.file.flush()
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

/// Returns whether a reader would take each item of `contents`.
fn fits(contents: &Contents) -> bool {
    match contents {
        Contents::Events(events) => events.iter().all(|event| columns::fits(&event.kind)),
        Contents::Metadata(metadata) => (metadata.iter())
            .all(|entry| serde_json::to_vec(entry).is_ok_and(|json| json.len() <= SAFE_BYTES)),
    }
}

impl Unwritten {
    /// Metadata goes first, so that a file that is cut short has the names of its events.
    fn encode(self, process: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_metadata(&mut bytes, process, &self.metadata);
        for events in self.events.chunks(MAX_EVENTS) {
            put_blocks(&mut bytes, EVENTS, process, events, |events| {
                let earliest = events.iter().map(|event| event.start).min();
                (earliest.unwrap_or(0), columns::encode(events))
            });
        }
        bytes
    }
}

fn put_metadata(bytes: &mut Vec<u8>, process: u32, metadata: &[Metadata]) {
    put_blocks(bytes, METADATA, process, metadata, |metadata| {
        (
            0,
            serde_json::to_vec(metadata).expect("all metadata is JSON"),
        )
    });
}

/// Appends as many blocks as `items` need. `encode` returns a block's key and its contents.
fn put_blocks<T>(
    bytes: &mut Vec<u8>,
    kind: u32,
    process: u32,
    items: &[T],
    encode: fn(&[T]) -> (u64, Vec<u8>),
) {
    let (key, plain) = encode(items);
    if plain.len() > SAFE_BYTES && items.len() > 1 {
        let (first, second) = items.split_at(items.len() / 2);
        put_blocks(bytes, kind, process, first, encode);
        put_blocks(bytes, kind, process, second, encode);
    } else if !items.is_empty() {
        bytes.extend(block::encode(kind, process, key, &plain));
    }
}
