//! Reads the lines that frames point to.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use crate::event::{MAX_LABEL_BYTES, text_within};
use crate::stack::Frame;

/// A larger file is not read.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Once the files in memory take this much, they are all forgotten.
const MAX_KEPT_BYTES: usize = 16 << 20;
/// About what it takes to keep a line or a file, besides its text.
const BYTES_PER_STRING: usize = 32;

/// The source files of this machine, each read when it is first needed.
#[derive(Debug, Default)]
pub struct SourceFiles {
    /// Each file's lines, which are none if the file cannot be read.
    files: HashMap<String, Arc<[String]>>,
    kept_bytes: usize,
}

impl SourceFiles {
    /// Returns the file's lines, without the white space around each. A very long line is cut.
    #[doc(hidden)]
    pub fn lines(&mut self, path: &str) -> Arc<[String]> {
        if let Some(lines) = self.files.get(path) {
            return lines.clone();
        }
        if self.kept_bytes > MAX_KEPT_BYTES {
            *self = Self::default();
        }
        let lines = read_lines(path).unwrap_or_default();
        let lengths = lines.iter().map(String::len).chain([path.len()]);
        self.kept_bytes += lengths
            .map(|length| length + BYTES_PER_STRING)
            .sum::<usize>();
        self.files.insert(path.into(), lines.clone());
        lines
    }

    /// Returns the text that is at the frame's line now.
    fn current_text(&mut self, frame: &Frame) -> Option<String> {
        let index = (frame.line? as usize).checked_sub(1)?;
        self.lines(frame.file.as_deref()?).get(index).cloned()
    }

    /// Gives the frame its line's checksum, and with `stores_text` that line's text.
    #[doc(hidden)]
    pub fn note_text(&mut self, frame: &mut Frame, stores_text: bool) {
        if let Some(text) = self.current_text(frame) {
            frame.checksum = Some(Self::checksum(&text));
            frame.text = stores_text.then(|| text.into());
        }
    }

    /// Returns the text that the frame's line had when it ran. That comes from the recording, or
    /// else from the file, if the line has not changed.
    pub fn recorded_text(&mut self, frame: &Frame) -> Option<String> {
        if let Some(text) = &frame.text {
            return Some(text.to_string());
        }
        let checksum = frame.checksum?;
        self.current_text(frame)
            .filter(|text| Self::checksum(text) == checksum)
    }

    /// Returns the low 16 bits of the text's CRC-32. That shows an edit, and reveals next to nothing.
    pub fn checksum(text: &str) -> u16 {
        crc32fast::hash(text.as_bytes()) as u16
    }
}

fn read_lines(path: &str) -> Option<Arc<[String]>> {
    // Reading a pipe or a terminal would wait, and a file of `/proc` claims to be empty.
    let metadata = fs::metadata(path).ok()?;
    if !metadata.is_file() || !(1..=MAX_FILE_BYTES).contains(&metadata.len()) {
        return None;
    }
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    let lines = text
        .trim_start_matches('\u{feff}')
        .split_terminator(['\n', '\r']);
    let cut = |line: &str| text_within(line.trim().as_bytes(), MAX_LABEL_BYTES);
    Some(lines.map(cut).collect())
}
