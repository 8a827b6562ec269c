//! Opening a recording: its notes are read, and its blocks of events are checked and listed.
//!
//! The file may be anything. No length in it is believed beyond a limit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;

use super::block::{Block, EVENTS, HEADER_BYTES, Header, MARKER, NOTES};
use super::joined::next_recording;
use super::names::Names;
use super::{
    Counts, Device, Duty, End, Identity, Metric, NO_PROCESS, Note, PREAMBLE_BYTES, RangeHandover,
    RangeThread, Run, SIGNATURE, Tally, UntracedWork, VERSION, WindowEnd,
};

/// How much larger than the file itself its notes may be, as JSON and without the names.
const MAX_NOTE_BYTES: u64 = 64 << 20;
/// What a window counts for among those. A long job under `--duty` has very many.
const WINDOW_BYTES: usize = 16;
const MAX_PROCESSES: usize = 65_536;
/// The most range handovers that are kept of one file. They take about 40 MiB.
pub const MAX_RANGE_HANDOVERS: usize = 3_000_000;
/// The most memory that the stream names of one file may take.
pub const MAX_STREAM_NAME_BYTES: usize = 16 << 20;
/// About what a stream's name takes besides its text.
const BYTES_PER_STREAM_NAME: usize = 64;
const LOST_NAME: &str = "(name lost)";

#[derive(Debug)]
pub struct Recording {
    pub path: PathBuf,
    pub(super) file: File,
    pub bytes: u64,
    pub run: Option<Run>,
    /// `None` if the file was never finished, or has been cut.
    pub end: Option<End>,
    pub processes: BTreeMap<u32, Process>,
    /// What cuprof recorded itself: the samples, which are of no one process.
    pub sampler: Process,
    /// Those that belong to no intact block.
    pub damaged_bytes: u64,
    /// Whether it has an intact block or note that only a later cuprof can read.
    pub needs_later_cuprof: bool,
    /// How many range handovers were left out, beyond [`MAX_RANGE_HANDOVERS`].
    pub ignored_handovers: u64,
    /// How many stream names were left out, beyond [`MAX_STREAM_NAME_BYTES`].
    pub ignored_stream_names: u64,
    names: Names,
    note_bytes: usize,
    handovers: usize,
    stream_name_bytes: usize,
}

#[derive(Debug, Default)]
pub struct Process {
    /// Its default if the note was lost.
    pub identity: Identity,
    pub devices: BTreeMap<u8, Device>,
    pub metrics: BTreeMap<u8, Vec<Metric>>,
    names: BTreeMap<u32, Rc<str>>,
    /// When it was traced. One that was never closed ends at `u64::MAX`.
    pub windows: Vec<(u64, u64)>,
    /// Under `--duty`, the launches of each window that was closed.
    pub launches: Vec<Tally>,
    /// `None` if it is unknown.
    pub dropped: Option<u64>,
    pub problems: Vec<String>,
    pub untraced_work: BTreeSet<UntracedWork>,
    pub stream_names: BTreeMap<u32, String>,
    /// For the id of a range that one thread started and another ended, the second thread.
    pub range_handovers: HashMap<u32, u32>,
    pub range_threads: Vec<RangeThread>,
    pub is_finished: bool,
    /// The end that its open window has, unless the call of `exec` turns out to have failed.
    end_by_exec: Option<WindowEnd>,
    /// The earliest time and the offset of each block of events, by that time.
    pub(super) blocks: Vec<(u64, u64)>,
}

impl Process {
    fn end_window(&mut self, end: WindowEnd, has_duty: bool) {
        let both = self.dropped.zip(end.dropped);
        self.dropped = both.map(|(before, more)| before.saturating_add(more));
        let Some(window) = self.windows.last_mut() else {
            return;
        };
        window.1 = end.time;
        if has_duty {
            self.launches
                .resize(self.windows.len() - 1, Tally::default());
            self.launches.push(end.launches);
        }
    }

    pub fn name(&self, id: u32) -> &str {
        self.names.get(&id).map_or(LOST_NAME, |name| name)
    }

    /// Returns the same as [`Self::name`], for keeping.
    pub fn shared_name(&self, id: u32) -> Rc<str> {
        let name = self.names.get(&id).cloned();
        name.unwrap_or_else(|| LOST_NAME.into())
    }

    /// Returns the names of all its kernels and functions.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.values().map(|name| &**name)
    }

    /// Each value with what it is of. `None` for one that is not available.
    pub fn readings<'a>(
        &'a self,
        counts: &'a Counts,
    ) -> impl Iterator<Item = (&'a Metric, Option<f64>)> {
        let metrics = self.metrics.get(&counts.device).into_iter().flatten();
        let values = counts.values.iter().map(|&it| it.is_finite().then_some(it));
        metrics.zip(values)
    }
}

impl Recording {
    /// It tells `progress` of each stretch of bytes that it has checked.
    pub fn open(path: &Path, progress: &dyn Fn(u64)) -> Result<Self> {
        let read = || {
            // Opening a pipe would wait for a writer, and it could be read only once.
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            Self::read(path, File::open(path)?, progress)
        };
        read().with_context(|| format!("cannot read {path:?}"))
    }

    fn read(path: &Path, file: File, progress: &dyn Fn(u64)) -> Result<Self> {
        let mut source = BufReader::new(file.try_clone()?);
        let mut recording = Self {
            path: path.to_owned(),
            bytes: file.metadata()?.len(),
            file,
            run: None,
            end: None,
            processes: BTreeMap::new(),
            sampler: Process::default(),
            damaged_bytes: 0,
            needs_later_cuprof: false,
            names: Names::default(),
            note_bytes: 0,
            ignored_handovers: 0,
            ignored_stream_names: 0,
            handovers: 0,
            stream_name_bytes: 0,
        };
        if let Err(error) = check_preamble(&mut source) {
            // A recording that was cut within its preamble may have another behind it.
            let mut start = Vec::new();
            source.rewind()?;
            source.take(100).read_to_end(&mut start)?;
            check_is_single(&mut BufReader::new(Cursor::new(start)), 1)?;
            return Err(error);
        }

        let mut offset = PREAMBLE_BYTES;
        while offset < recording.bytes {
            let (block, length) = next_block(&mut source, offset, recording.bytes)?;
            if !block.is_some_and(|block| recording.add(&block, offset)) {
                // The preamble of a second recording is no block, so it shows as damage.
                if recording.damaged_bytes == 0 {
                    // By chance, its first bytes can also complete a block that was cut.
                    check_is_single(&mut source, offset - (PREAMBLE_BYTES - 1))?;
                    source.seek(SeekFrom::Start(offset + length))?;
                }
                recording.damaged_bytes += length;
            }
            ensure!(
                recording.note_bytes as u64 <= MAX_NOTE_BYTES + recording.bytes,
                "its notes take over 64 MiB more than the whole file"
            );
            ensure!(
                recording.processes.len() <= MAX_PROCESSES,
                "it has over {MAX_PROCESSES} processes"
            );
            offset += length;
            progress(length);
        }
        recording.sampler.blocks.sort_unstable();
        let has_duty = recording.duty().is_some();
        for process in recording.processes.values_mut() {
            if let Some(end) = process.end_by_exec {
                process.end_window(end, has_duty);
            }
            process.blocks.sort_unstable();
            if process
                .windows
                .last()
                .is_some_and(|&(_, end)| end == u64::MAX)
            {
                process.dropped = None;
            }
        }
        Ok(recording)
    }

    /// Whether `--metrics` was given.
    pub fn measures(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.measures)
    }

    /// From when until when its processes could be traced.
    pub fn bounds(&self) -> (u64, Option<u64>) {
        let start = self.run.as_ref().map_or(0, |run| run.delay);
        (start, self.end.map(|end| end.time))
    }

    pub fn duty(&self) -> Option<Duty> {
        self.run.as_ref()?.duty
    }

    pub fn has_too_many_names(&self) -> bool {
        self.names.is_full()
    }

    /// Says whether the block made sense.
    fn add(&mut self, block: &Block, offset: u64) -> bool {
        let header = block.header;
        match header.kind {
            EVENTS => (self.process(header.process).blocks).push((header.earliest, offset)),
            NOTES => {
                let json = block.inflate().unwrap_or_default();
                let Ok(notes) = serde_json::from_slice::<Vec<&RawValue>>(&json) else {
                    return false;
                };
                for note in notes {
                    match serde_json::from_str(note.get()) {
                        Ok(note) => self.note(header.process, note),
                        Err(_) => self.needs_later_cuprof = true,
                    }
                }
            }
            _ => self.needs_later_cuprof = true,
        }
        true
    }

    fn note(&mut self, number: u32, note: Note) {
        self.note_bytes += match note {
            // These have limits of their own, or take no more memory when they come again.
            Note::Name { .. }
            | Note::StreamName { .. }
            | Note::RangeHandovers { .. }
            | Note::Untraced { .. }
            | Note::Exec { .. }
            | Note::ExecFailed
            | Note::WindowEnd(_) => 0,
            Note::WindowStart { .. } => WINDOW_BYTES,
            _ => serde_json::to_vec(&note).map_or(0, |json| json.len()),
        };
        match note {
            Note::Run(run) => self.run = Some(run),
            Note::End(end) => self.end = Some(end),
            Note::Process(identity) => self.process(number).identity = identity,
            Note::Finished => self.process(number).is_finished = true,
            Note::Exec { window_end } => {
                let process = self.process(number);
                (process.is_finished, process.end_by_exec) = (true, window_end);
            }
            Note::ExecFailed => {
                let process = self.process(number);
                (process.is_finished, process.end_by_exec) = (false, None);
            }
            Note::Device(device) => drop(self.process(number).devices.insert(device.id, device)),
            Note::Metrics(it) => drop(self.process(number).metrics.insert(it.device, it.metrics)),
            Note::Name { id, text } => {
                let name = self.names.share(&text).map(|name| (id, name));
                self.process(number).names.extend(name);
            }
            Note::Problem { text } => self.process(number).problems.push(text),
            Note::WindowStart { time } => self.process(number).windows.push((time, u64::MAX)),
            Note::WindowEnd(end) => {
                let has_duty = self.duty().is_some();
                self.process(number).end_window(end, has_duty);
            }
            Note::StreamName { stream, text } => self.name_stream(number, stream, text),
            Note::RangeHandovers { ranges } => self.add_handovers(number, &ranges),
            Note::RangeThread(thread) => self.process(number).range_threads.push(thread),
            Note::Untraced { work } => {
                self.process(number).untraced_work.insert(work);
            }
            Note::Unknown => {}
        }
    }

    fn name_stream(&mut self, number: u32, stream: u32, name: String) {
        let bytes_of = |name: &String| BYTES_PER_STREAM_NAME + name.len();
        let old_name = self.process(number).stream_names.remove(&stream);
        self.stream_name_bytes -= old_name.as_ref().map_or(0, bytes_of);
        if self.stream_name_bytes + bytes_of(&name) > MAX_STREAM_NAME_BYTES {
            self.ignored_stream_names += 1;
        } else if !name.is_empty() {
            self.stream_name_bytes += bytes_of(&name);
            self.process(number).stream_names.insert(stream, name);
        }
    }

    fn add_handovers(&mut self, number: u32, ranges: &[RangeHandover]) {
        let room = MAX_RANGE_HANDOVERS - self.handovers;
        let (kept, ignored) = ranges.split_at(room.min(ranges.len()));
        self.handovers += kept.len();
        self.ignored_handovers += ignored.len() as u64;
        let threads = kept.iter().map(|range| (range.id, range.thread));
        self.process(number).range_handovers.extend(threads);
    }

    fn process(&mut self, number: u32) -> &mut Process {
        if number == NO_PROCESS {
            return &mut self.sampler;
        }
        self.processes.entry(number).or_insert_with(|| Process {
            dropped: Some(0),
            ..Process::default()
        })
    }
}

/// Of any format.
pub fn is_recording(mut source: impl Read) -> bool {
    let mut signature = [0; SIGNATURE.len()];
    source.read_exact(&mut signature).is_ok() && signature == SIGNATURE
}

/// Fails if another recording starts at `offset` or later. Its processes have the same numbers
/// as this one's, and its clock has another start, so the two cannot be read as one.
fn check_is_single(source: &mut BufReader<impl Read + Seek>, offset: u64) -> Result<()> {
    match next_recording(source, offset)? {
        None => Ok(()),
        Some(start) => bail!(
            "it is several recordings joined together, as by cat: another starts after {start} bytes\n\
             Give cuprof each file by itself. `head -c {start}` and `tail -c +{}` split this one.",
            start + 1
        ),
    }
}

fn check_preamble(source: &mut impl Read) -> Result<()> {
    let mut bytes = Vec::new();
    source.take(PREAMBLE_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "it is empty");
    let (signature, version) = bytes.split_at(bytes.len().min(SIGNATURE.len()));
    ensure!(
        SIGNATURE.starts_with(signature),
        "it is not a cuprof recording, or its first bytes are damaged"
    );
    match version.try_into().map(u32::from_le_bytes) {
        Ok(VERSION) => Ok(()),
        Ok(other) => {
            bail!("it is in format {other}, and this cuprof reads format {VERSION}. Update cuprof")
        }
        Err(_) => bail!("it is cut short after {} bytes", bytes.len()),
    }
}

/// The block at `offset`, where `source` is, if there is an intact one. And how far it has read:
/// past the block, or to the next byte that could start one.
fn next_block(
    source: &mut BufReader<File>,
    offset: u64,
    size: u64,
) -> Result<(Option<Block>, u64)> {
    let (left, mut bytes) = (size - offset, [0; HEADER_BYTES]);
    if left < HEADER_BYTES as u64 {
        return Ok((None, left));
    }
    source.read_exact(&mut bytes)?;
    if let Some(header) = Header::parse(&bytes) {
        let length = left.min(HEADER_BYTES as u64 + u64::from(header.length));
        let block = Block::read_after(header, source).ok();
        if block.is_none() {
            source.seek(SeekFrom::Start(offset + length))?;
        }
        return Ok((block, length));
    }
    source.seek_relative(1 - HEADER_BYTES as i64)?;
    let skipped = source.skip_until(MARKER[0])? as u64;
    source.seek_relative(-1)?;
    Ok((None, skipped.clamp(1, left)))
}

#[cfg(test)]
mod tests {
    use super::super::tests::{file_of, saved};
    use super::*;

    #[test]
    fn handovers_have_a_limit_of_their_own_that_is_mentioned() -> Result<()> {
        let mut recording = Recording::open(saved(&file_of([])).path(), &|_| {})?;
        // Reading that many would take a minute in a debug build.
        recording.handovers = MAX_RANGE_HANDOVERS - 2;
        let other_notes = recording.note_bytes;
        let ranges = (0..5).map(|id| RangeHandover { id, thread: 9 }).collect();
        recording.note(1, Note::RangeHandovers { ranges });

        let kept = &recording.processes[&1].range_handovers;
        assert_eq!(*kept, HashMap::from([(0, 9), (1, 9)]));
        assert_eq!(recording.note_bytes, other_notes);
        let warnings = crate::report::limits::of_ignored_notes(&recording);
        fixtures::assert_contains(&warnings.concat(), "The last 3 of them");
        Ok(())
    }

    #[test]
    fn renaming_a_stream_meets_no_limit_and_endless_streams_are_mentioned() -> Result<()> {
        let warnings_after = |streams: &[u32]| {
            let mut recording = Recording::open(saved(&file_of([])).path(), &|_| {})?;
            for &stream in streams {
                let text = "x".repeat(MAX_STREAM_NAME_BYTES / 3);
                recording.note(1, Note::StreamName { stream, text });
            }
            anyhow::Ok(crate::report::limits::of_ignored_notes(&recording).concat())
        };
        assert_eq!(warnings_after(&[7, 7, 8, 7])?, "");
        fixtures::assert_contains(&warnings_after(&[1, 2, 3, 4])?, "2 of them are left out");
        Ok(())
    }
}
