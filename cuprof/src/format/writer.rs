//! Appending to a recording.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;

use super::columns::MAX_EVENTS;
use super::{Compression, Contents, Event, NO_PROCESS, Note, Run, SIGNATURE, VERSION};

/// Gathers what comes in small pieces, since large blocks compress better.
#[derive(Debug)]
pub struct Writer<W> {
    file: W,
    waiting: BTreeMap<u32, (Vec<Note>, Vec<Event>)>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut file: W, run: Run) -> io::Result<Self> {
        let first = Contents::Notes(vec![Note::Run(run)]);
        let first = first.into_blocks(NO_PROCESS, Compression::Usual);
        file.write_all(&[&SIGNATURE[..], &VERSION.to_le_bytes(), &first].concat())?;
        let waiting = BTreeMap::new();
        Ok(Self { file, waiting })
    }

    pub fn add(&mut self, process: u32, contents: Contents) -> io::Result<()> {
        let (notes, events) = self.waiting.entry(process).or_default();
        let is_full =
            matches!(&contents, Contents::Events(more) if events.len() + more.len() > MAX_EVENTS);
        if is_full {
            write(&mut self.file, process, mem::take(notes), mem::take(events))?;
        }
        match contents {
            Contents::Notes(more) => notes.extend(more),
            Contents::Events(more) => events.extend(more),
        }
        Ok(())
    }

    /// After this, the file has everything, even if we are killed.
    pub fn flush(&mut self) -> io::Result<()> {
        for (process, (notes, events)) in mem::take(&mut self.waiting) {
            write(&mut self.file, process, notes, events)?;
        }
        Ok(())
    }
}

/// Notes go first, so that a file that is cut short has the names of its events.
fn write(
    file: &mut impl Write,
    process: u32,
    notes: Vec<Note>,
    events: Vec<Event>,
) -> io::Result<()> {
    let blocks = |contents: Contents| contents.into_blocks(process, Compression::Usual);
    file.write_all(
        &[Contents::Notes(notes), Contents::Events(events)]
            .map(blocks)
            .concat(),
    )
}
