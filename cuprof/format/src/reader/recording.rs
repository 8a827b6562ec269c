//! Opening a recording: its metadata is read, and its other blocks are checked and listed.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::value::RawValue;

use super::events::Events;
use super::gzip;
use super::names::Names;
use super::process::{EventBlock, Process};
use super::scan::{self, Scanner};
use super::stacks::{self, BYTES_PER_NODE, MAX_STACK_BYTES};
use crate::error::{Error, ErrorKind};
use crate::hang::Hang;
use crate::metadata::{Duty, End, Metadata, RangeHandover, Run};
use crate::wire::PREAMBLE_BYTES;
use crate::wire::block::{Block, EVENTS, EVENTS_OF_FORMAT_1, METADATA, OPTIONAL};
use crate::writer::NO_PROCESS;

/// How much larger than the file itself its metadata may be, as JSON and without the names.
const MAX_METADATA_BYTES: u64 = 64 << 20;
/// What a window counts for in that. A long job under `--duty` has very many.
const WINDOW_BYTES: usize = 16;
const MAX_PROCESSES: usize = 65_536;
/// The most range handovers that are kept of one file. They take about 40 MiB.
pub const MAX_RANGE_HANDOVERS: usize = 3_000_000;
/// The most memory that the stream names of one file may take.
pub const MAX_STREAM_NAME_BYTES: usize = 16 << 20;
/// About what a stream's name takes besides its text.
const BYTES_PER_STREAM_NAME: usize = 64;

/// An open `.cuprof` file. Several threads can read its events at once.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The path that messages give for the file.
    pub path: PathBuf,
    /// The file's size when it was last read. That of a gzipped file is its size when unpacked.
    pub bytes: u64,
    /// How the recording was made, unless that block is damaged.
    pub run: Option<Run>,
    /// The end is `None` if the file is not finished, or has been cut.
    pub end: Option<End>,
    /// The processes that used CUDA, by their numbers in the file.
    pub processes: BTreeMap<u32, Process>,
    /// What cuprof recorded itself: the samples, which are of no one process.
    pub sampler: Process,
    /// How many bytes belong to no intact block.
    pub damaged_bytes: u64,
    /// Whether the file has a block or metadata that only a later cuprof can read.
    pub needs_later_cuprof: bool,
    /// How many range handovers were left out, beyond [`MAX_RANGE_HANDOVERS`].
    pub ignored_handovers: u64,
    /// How many stream names were left out, beyond [`MAX_STREAM_NAME_BYTES`].
    pub ignored_stream_names: u64,
    file: Arc<File>,
    /// The end of the last intact block. What follows may be a block that is being written.
    intact_end: u64,
    names: Names,
    metadata_bytes: usize,
    handovers: usize,
    stream_name_bytes: usize,
    stack_bytes: usize,
}

impl Recording {
    /// Opens the recording at `path`, and checks all of its blocks. A gzipped recording is unpacked
    /// into a temporary file, and so does not [grow](Self::refresh).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            // Opening a pipe would wait for a writer, and it could be read only once.
            if !path.metadata()?.is_file() {
                return Err(ErrorKind::NotRegularFile);
            }
            Ok(File::open(path)?)
        };
        let file = open().map_err(|kind| error_in(path, kind))?;
        Self::from_file(file, path)
    }

    /// Does what [`Self::open`] does, with a file that is open. The file's position never changes.
    pub fn from_file(file: File, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file = gzip::unpacked(file).map_err(|kind| error_in(path, kind))?;
        scan::check_preamble(&file).map_err(|kind| error_in(path, kind))?;
        let mut recording = Self {
            path: path.to_owned(),
            bytes: PREAMBLE_BYTES,
            run: None,
            end: None,
            processes: BTreeMap::new(),
            sampler: Process::default(),
            damaged_bytes: 0,
            needs_later_cuprof: false,
            ignored_handovers: 0,
            ignored_stream_names: 0,
            file: Arc::new(file),
            intact_end: PREAMBLE_BYTES,
            names: Names::default(),
            metadata_bytes: 0,
            handovers: 0,
            stream_name_bytes: 0,
            stack_bytes: 0,
        };
        recording.refresh()?;
        Ok(recording)
    }

    /// Reads what has been appended to the file since it was opened or last refreshed.
    /// [`Events::follow`] then takes the new events in.
    ///
    /// ```no_run
    /// use cuprof_format::{Process, Recording};
    ///
    /// let mut recording = Recording::open("run.cuprof")?;
    /// let (mut events, mut count) = (recording.events(&Process::default()), 0);
    /// while recording.end.is_none() {
    ///     std::thread::sleep(std::time::Duration::from_secs(1));
    ///     recording.refresh()?;
    ///     if let Some(first_process) = recording.processes.get(&1) {
    ///         events.follow(first_process);
    ///         count += events.by_ref().count();
    ///     }
    ///     println!("{count} events so far");
    /// }
    /// # Ok::<(), cuprof_format::Error>(())
    /// ```
    pub fn refresh(&mut self) -> Result<(), Error> {
        self.read_new_blocks()
            .map_err(|kind| error_in(&self.path, kind))
    }

    /// Returns the events of one of this recording's processes, or of its sampler.
    pub fn events(&self, process: &Process) -> Events {
        Events::new(self.file.clone(), process)
    }

    /// Returns whether `--metrics` was given.
    pub fn measures(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.measures)
    }

    /// Returns whether the recording was made from a trace of `torch.profiler`.
    pub fn is_imported(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.is_imported)
    }

    /// Returns which kernels were to be explained, if `--explain` was given.
    pub fn explained(&self) -> Option<crate::Explained> {
        self.run.as_ref()?.explained
    }

    /// Returns from when until when the processes could be traced.
    #[doc(hidden)]
    pub fn bounds(&self) -> (u64, Option<u64>) {
        let start = self.run.as_ref().map_or(0, |run| run.delay);
        (start, self.end.map(|end| end.time))
    }

    /// Returns the schedule of `--duty`, if that was given.
    pub fn duty(&self) -> Option<Duty> {
        self.run.as_ref()?.duty
    }

    /// Returns whether the file has over 64 MiB of names, so that the later ones are left out.
    pub fn has_too_many_names(&self) -> bool {
        self.names.is_full()
    }

    /// Returns whether the file has over [`MAX_STACK_BYTES`] of stacks, so that the later ones have
    /// no frames.
    pub fn has_too_many_stacks(&self) -> bool {
        self.stack_bytes > MAX_STACK_BYTES
    }

    /// Returns how many of the [damaged bytes](Self::damaged_bytes) follow the last intact block. They
    /// may be a block that is being written.
    pub fn trailing_bytes(&self) -> u64 {
        self.bytes - self.intact_end
    }

    fn read_new_blocks(&mut self) -> Result<(), ErrorKind> {
        let file = self.file.clone();
        // What looked like damage at the end may be a whole block by now.
        self.damaged_bytes -= self.trailing_bytes();
        self.bytes = file.metadata()?.len().max(self.intact_end);
        let mut scanner = Scanner::new(&file, self.intact_end, self.bytes);
        let mut is_known_single = false;
        while !scanner.is_done() {
            let offset = scanner.offset;
            if let Some(block) = scanner.step()?
                && self.add_block(&block, offset).is_some()
            {
                self.intact_end = scanner.offset;
            } else {
                // The preamble of a second recording is no block, so it shows as damage. By chance,
                // its first bytes can also complete a block that was cut.
                if !is_known_single {
                    scan::check_is_single(&file, offset - (PREAMBLE_BYTES - 1), self.bytes)?;
                    is_known_single = true;
                }
                self.damaged_bytes += scanner.offset - offset;
            }
            if self.metadata_bytes as u64 > MAX_METADATA_BYTES + self.bytes {
                return Err(ErrorKind::TooMuchMetadata);
            } else if self.processes.len() > MAX_PROCESSES {
                let limit = MAX_PROCESSES;
                return Err(ErrorKind::TooManyProcesses { limit });
            }
        }
        Ok(())
    }

    /// Returns `None` if the block makes no sense.
    fn add_block(&mut self, block: &Block, offset: u64) -> Option<()> {
        let header = block.header;
        match header.kind {
            EVENTS | EVENTS_OF_FORMAT_1 => {
                let earliest = header.key;
                let blocks = &mut self.process(header.process).event_blocks;
                blocks.push(EventBlock { earliest, offset });
            }
            METADATA => {
                for entry in serde_json::from_slice::<Vec<&RawValue>>(&block.inflate()?).ok()? {
                    match serde_json::from_str(entry.get()) {
                        Ok(metadata) => self.add_metadata(header.process, metadata),
                        Err(_) => self.needs_later_cuprof = true,
                    }
                }
            }
            unknown => self.needs_later_cuprof |= unknown & OPTIONAL == 0,
        }
        Some(())
    }

    fn add_metadata(&mut self, number: u32, metadata: Metadata) {
        self.metadata_bytes += counted_bytes(&metadata);
        if let Some(bytes) = stack_bytes(&metadata) {
            self.stack_bytes = self.stack_bytes.saturating_add(bytes);
            if self.has_too_many_stacks() {
                return;
            }
        }
        let has_duty = self.duty().is_some();
        match metadata {
            Metadata::Run(run) => self.run = Some(run),
            Metadata::End(end) => self.end = Some(end),
            Metadata::Process(identity) => self.process(number).identity = identity,
            Metadata::Finished => self.process(number).is_finished = true,
            Metadata::Exec { window_end } => self.process(number).begin_exec(window_end, has_duty),
            Metadata::ExecFailed => self.process(number).undo_exec(),
            Metadata::Device(device) => {
                self.process(number).devices.insert(device.id, device);
            }
            Metadata::Metrics(list) => {
                self.process(number)
                    .metrics
                    .insert(list.device, list.metrics);
            }
            Metadata::Name { id, text } => {
                let name = self.names.share(&text).map(|name| (id, name));
                self.process(number).names.extend(name);
            }
            Metadata::Problem { text } => self.process(number).problems.push(text),
            Metadata::WindowStart { time } => {
                let process = self.process(number);
                process.windows.push((time, u64::MAX));
                let hangs = std::mem::take(&mut process.hangs);
                process.hangs_before_pauses.extend(hangs.into_values());
            }
            Metadata::WindowEnd(end) => self.process(number).end_window(end, has_duty),
            Metadata::StreamName { stream, text } => self.name_stream(number, stream, text),
            Metadata::RangeHandovers { ranges } => self.add_handovers(number, &ranges),
            Metadata::RangeThread(thread) => self.process(number).range_threads.push(thread),
            Metadata::SecondCupti { path } => {
                self.process(number).second_cuptis.insert(path);
            }
            Metadata::Untraced { work } => {
                self.process(number).untraced_work.insert(work);
            }
            Metadata::Frame { id, frame } => {
                self.process(number).stacks.frames.insert(id, frame);
            }
            Metadata::Stack(node) => {
                self.process(number).stacks.nodes.insert(node.id, node);
            }
            Metadata::GraphStack { graph, stack } => {
                self.process(number).stacks.graphs.insert(graph, stack);
            }
            Metadata::ExplainProblem { text } => {
                self.process(number).explain_problems.insert(text);
            }
            Metadata::StackProblem { text } => {
                self.process(number).stack_problems.insert(text);
            }
            Metadata::TensorPeak(peak) => {
                self.process(number).tensor_peaks.insert(peak.device, peak);
            }
            Metadata::Diagnosis { launch, diagnosis } => {
                self.process(number).diagnoses.insert(launch, *diagnosis);
            }
            Metadata::PcSamples {
                launch,
                symbol,
                samples,
            } => {
                let kernels = self.process(number).pc_samples.entry(launch).or_default();
                kernels.insert(symbol, samples);
            }
            Metadata::MarkedStep { start, end } => {
                self.process(number).marked_steps.push((start, end));
            }
            Metadata::Hang(hang) => {
                self.end_hang(number, hang.device);
                self.metadata_bytes += hang_bytes(&hang);
                self.process(number).hangs.insert(hang.device, hang);
            }
            Metadata::HangEnd { device } => self.end_hang(number, device),
            Metadata::GpuFault(fault) => self.process(number).gpu_fault = Some(fault),
            Metadata::Unknown => {}
        }
    }

    fn end_hang(&mut self, number: u32, device: u8) {
        let ended = self.process(number).hangs.remove(&device);
        self.metadata_bytes -= ended.as_ref().map_or(0, hang_bytes);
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
        self.processes.entry(number).or_default()
    }
}

fn error_in(path: &Path, kind: ErrorKind) -> Error {
    let path = path.to_owned();
    Error { path, kind }
}

/// Returns what `metadata` counts for against [`MAX_METADATA_BYTES`].
fn counted_bytes(metadata: &Metadata) -> usize {
    match metadata {
        // These have limits of their own, or take no more memory when they come again.
        Metadata::Name { .. }
        | Metadata::StreamName { .. }
        | Metadata::RangeHandovers { .. }
        | Metadata::Untraced { .. }
        | Metadata::Exec { .. }
        | Metadata::ExecFailed
        | Metadata::Frame { .. }
        | Metadata::Stack(_)
        | Metadata::GraphStack { .. }
        | Metadata::Hang(_)
        | Metadata::HangEnd { .. }
        | Metadata::WindowEnd(_) => 0,
        Metadata::WindowStart { .. } => WINDOW_BYTES,
        _ => serde_json::to_vec(metadata).map_or(0, |json| json.len()),
    }
}

/// Returns what a hang counts for against [`MAX_METADATA_BYTES`], until it ends.
fn hang_bytes(hang: &Hang) -> usize {
    size_of::<Hang>()
        + size_of_val(&*hang.progress.suspects)
        + size_of_val(&*hang.progress.finished)
}

/// Returns what `metadata` counts for against [`MAX_STACK_BYTES`], if it is about stacks.
fn stack_bytes(metadata: &Metadata) -> Option<usize> {
    match metadata {
        Metadata::Frame { frame, .. } => Some(stacks::bytes_of(frame)),
        Metadata::Stack(_) | Metadata::GraphStack { .. } => Some(BYTES_PER_NODE),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::synthetic::{file_of, saved};

    #[test]
    fn handovers_have_a_limit_of_their_own() -> Result<(), Error> {
        let mut recording = Recording::open(saved(&file_of([])))?;
        // Reading that many would take a minute in a debug build.
        recording.handovers = MAX_RANGE_HANDOVERS - 2;
        let other_metadata = recording.metadata_bytes;
        let ranges = (0..5).map(|id| RangeHandover { id, thread: 9 }).collect();
        recording.add_metadata(1, Metadata::RangeHandovers { ranges });

        let kept = &recording.processes[&1].range_handovers;
        assert_eq!(*kept, HashMap::from([(0, 9), (1, 9)]));
        assert_eq!(recording.metadata_bytes, other_metadata);
        assert_eq!(recording.ignored_handovers, 3);
        Ok(())
    }

    #[test]
    fn renaming_a_stream_meets_no_limit_and_endless_streams_are_counted() -> Result<(), Error> {
        let ignored_after = |streams: &[u32]| {
            let mut recording = Recording::open(saved(&file_of([])))?;
            for &stream in streams {
                let text = "x".repeat(MAX_STREAM_NAME_BYTES / 3);
                recording.add_metadata(1, Metadata::StreamName { stream, text });
            }
            Ok::<_, Error>(recording.ignored_stream_names)
        };
        assert_eq!(ignored_after(&[7, 7, 8, 7])?, 0);
        assert_eq!(ignored_after(&[1, 2, 3, 4])?, 2);
        Ok(())
    }
}
