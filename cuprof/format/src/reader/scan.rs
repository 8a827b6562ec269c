//! Finding the intact blocks of a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use crate::error::ErrorKind;
use crate::wire::block::{Block, FileAt, HEADER_BYTES, Header, MARKER};
use crate::wire::{PREAMBLE_BYTES, SIGNATURE, VERSION};

pub fn check_preamble(file: &File) -> Result<(), ErrorKind> {
    let mut bytes = Vec::new();
    let source = FileAt { file, offset: 0 };
    source.take(PREAMBLE_BYTES).read_to_end(&mut bytes)?;
    let (signature, version) = bytes.split_at(bytes.len().min(SIGNATURE.len()));
    let cause = match version.try_into().map(u32::from_le_bytes) {
        _ if bytes.is_empty() => ErrorKind::Empty,
        _ if !SIGNATURE.starts_with(signature) => ErrorKind::NotRecording,
        Ok(1..=VERSION) => return Ok(()),
        Ok(version) => ErrorKind::UnknownFormat { version },
        Err(_) => ErrorKind::CutShort { bytes: bytes.len() },
    };
    // A recording that was cut within its preamble may have another behind it.
    check_is_single(file, 1, PREAMBLE_BYTES)?;
    Err(cause)
}

/// Fails if another recording starts from `offset` to `end`, as `cat a.cuprof b.cuprof` makes.
/// Its processes have the same numbers as this one's, and its clock has another start.
///
/// The search takes every byte. If the recording before was cut in a block, that block's length
/// reaches over the start of the next recording.
pub fn check_is_single(file: &File, offset: u64, end: u64) -> Result<(), ErrorKind> {
    let starts_recording = |offset| {
        let mut bytes = [0; PREAMBLE_BYTES as usize + HEADER_BYTES];
        FileAt { file, offset }.read_exact(&mut bytes).is_ok()
            && bytes.starts_with(&SIGNATURE)
            && bytes.last_chunk().and_then(Header::parse).is_some()
    };
    let (mut source, mut next) = (
        BufReader::new(FileAt { file, offset }).take(end - offset),
        offset,
    );
    while let skipped @ 1.. = source.skip_until(SIGNATURE[0])? {
        next += skipped as u64;
        let buffered = source.fill_buf()?;
        let can_match = buffered.iter().zip(&SIGNATURE[1..]).all(|(a, b)| a == b);
        if can_match && starts_recording(next - 1) {
            return Err(ErrorKind::Concatenated { start: next - 1 });
        }
    }
    Ok(())
}

/// Steps through the blocks between two offsets.
#[derive(Debug)]
pub struct Scanner<'a> {
    file: &'a File,
    source: BufReader<FileAt<'a>>,
    /// Where the next block would start.
    pub offset: u64,
    end: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a File, offset: u64, end: u64) -> Self {
        Self {
            file,
            source: BufReader::new(FileAt { file, offset }),
            offset,
            end,
        }
    }

    pub fn is_done(&self) -> bool {
        self.offset >= self.end
    }

    /// Steps over one block, and returns it. After damage, it returns `None`, and steps to the next
    /// byte that could start a block.
    pub fn step(&mut self) -> io::Result<Option<Block>> {
        let (left, mut bytes) = (self.end - self.offset, [0; HEADER_BYTES]);
        if left < HEADER_BYTES as u64 {
            self.offset = self.end;
            return Ok(None);
        }
        self.source.read_exact(&mut bytes)?;
        let Some(header) = Header::parse(&bytes) else {
            self.skip_to_marker()?;
            return Ok(None);
        };
        let length = HEADER_BYTES as u64 + u64::from(header.length);
        self.offset += length.min(left);
        if length > left {
            return Ok(None);
        }
        let block = Block::read_after(header, &mut self.source);
        if block.is_none() {
            *self = Self::new(self.file, self.offset, self.end);
        }
        Ok(block)
    }

    fn skip_to_marker(&mut self) -> io::Result<()> {
        let (file, offset) = (self.file, self.offset + 1);
        let mut rest = BufReader::new(FileAt { file, offset }).take(self.end - offset);
        // The count includes the marker's first byte, and so makes up for the byte before `rest`.
        let skipped = rest.skip_until(MARKER[0])? as u64;
        *self = Self::new(file, self.offset + skipped.max(1), self.end);
        Ok(())
    }
}
