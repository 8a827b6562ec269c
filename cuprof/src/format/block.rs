//! The unit that is compressed, checked and appended. Guests send the same to `cuprof record`.

use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};
use miniz_oxide::{deflate, inflate};

use super::{Event, Note, columns};

/// Lets a reader find the next block after damage.
pub(super) const MARKER: [u8; 4] = *b"\xb1ock";
pub(super) const HEADER_BYTES: usize = 32;
/// Of a block's contents, compressed or not.
const MAX_BYTES: usize = 4 << 20;

pub(super) const NOTES: u32 = 1;
pub(super) const EVENTS: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Notes(Vec<Note>),
    Events(Vec<Event>),
}

#[derive(Clone, Copy, Debug)]
pub enum Compression {
    /// For a guest, whose time is the program's.
    None = 0,
    Usual = 6,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub kind: u32,
    pub process: u32,
    /// The start of its earliest event.
    pub earliest: u64,
    pub length: u32,
    checksum: u32,
}

impl Header {
    /// `None` if these bytes are no header, or a damaged one.
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|index| bytes[at + index]));
        let is_intact = bytes[..4] == MARKER && word(28) == crc32fast::hash(&bytes[..28]);
        (is_intact && word(20) as usize <= MAX_BYTES).then(|| Self {
            kind: word(4),
            process: word(8),
            earliest: u64::from(word(12)) | u64::from(word(16)) << 32,
            length: word(20),
            checksum: word(24),
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::from(MARKER);
        bytes.extend(self.kind.to_le_bytes());
        bytes.extend(self.process.to_le_bytes());
        bytes.extend(self.earliest.to_le_bytes());
        bytes.extend(self.length.to_le_bytes());
        bytes.extend(self.checksum.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }
}

/// A block whose checksums are right.
#[derive(Debug)]
pub struct Block {
    pub(super) header: Header,
    compressed: Vec<u8>,
}

impl Block {
    pub fn read(source: &mut impl Read) -> Result<Self> {
        let mut bytes = [0; HEADER_BYTES];
        source.read_exact(&mut bytes)?;
        let header = Header::parse(&bytes).ok_or_else(|| anyhow!("a header is damaged"))?;
        Self::read_after(header, source)
    }

    pub(super) fn read_after(header: Header, source: &mut impl Read) -> Result<Self> {
        let mut compressed = vec![0; header.length as usize];
        source.read_exact(&mut compressed)?;
        let is_intact = crc32fast::hash(&compressed) == header.checksum;
        ensure!(is_intact, "a block is damaged");
        Ok(Self { header, compressed })
    }

    pub(super) fn inflate(&self) -> Result<Vec<u8>> {
        inflate::decompress_to_vec_with_limit(&self.compressed, MAX_BYTES)
            .map_err(|_| anyhow!("a block does not decompress"))
    }

    pub fn contents(&self) -> Result<Contents> {
        Ok(match self.header.kind {
            EVENTS => Contents::Events(columns::decode(&self.inflate()?)?),
            NOTES => Contents::Notes(serde_json::from_slice(&self.inflate()?)?),
            kind => bail!("a block is of the unknown kind {kind}"),
        })
    }
}

impl Contents {
    /// As many blocks as it takes, and none if there is nothing.
    pub fn into_blocks(self, process: u32, compression: Compression) -> Vec<u8> {
        let mut output = Output {
            bytes: Vec::new(),
            process,
            compression,
        };
        match self {
            Self::Notes(mut notes) => output.put(NOTES, &mut notes, |notes| {
                (0, serde_json::to_vec(notes).expect("any note is JSON"))
            }),
            Self::Events(mut events) => {
                for events in events.chunks_mut(columns::MAX_EVENTS) {
                    output.put(EVENTS, events, |events| {
                        let earliest = events.iter().map(|event| event.start).min();
                        (earliest.unwrap_or(0), columns::encode(events))
                    });
                }
            }
        }
        output.bytes
    }
}

pub(super) struct Output {
    pub bytes: Vec<u8>,
    pub process: u32,
    pub compression: Compression,
}

impl Output {
    /// `encode` gives the earliest time and the bytes.
    fn put<T>(&mut self, kind: u32, items: &mut [T], encode: fn(&mut [T]) -> (u64, Vec<u8>)) {
        let (earliest, plain) = encode(items);
        // Half of the limit leaves room for what does not compress.
        if plain.len() > MAX_BYTES / 2 && items.len() > 1 {
            let (first, second) = items.split_at_mut(items.len() / 2);
            self.put(kind, first, encode);
            self.put(kind, second, encode);
        } else if !items.is_empty() {
            self.put_block(kind, earliest, &plain);
        }
    }

    pub fn put_block(&mut self, kind: u32, earliest: u64, plain: &[u8]) {
        let compressed = deflate::compress_to_vec(plain, self.compression as u8);
        let header = Header {
            kind,
            process: self.process,
            earliest,
            length: compressed.len() as u32,
            checksum: crc32fast::hash(&compressed),
        };
        self.bytes.extend(header.to_bytes());
        self.bytes.extend(compressed);
    }
}
