//! The unit that is compressed, checked and appended.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use miniz_oxide::{deflate, inflate};

/// A reader looks for these bytes to find the next block after damage.
pub const MARKER: [u8; 4] = *b"\xb1ock";
pub const HEADER_BYTES: usize = 32;
/// The most bytes that a block's contents can have, compressed or not.
pub const MAX_BYTES: usize = 4 << 20;
/// Contents of this size always fit, even if they do not compress.
pub const SAFE_BYTES: usize = MAX_BYTES / 2;
const COMPRESSION_LEVEL: u8 = 6;

/// The kinds of block.
pub const METADATA: u32 = 1;
pub const EVENTS_OF_FORMAT_1: u32 = 2;
pub const EVENTS: u32 = 3;
/// A reader that does not know a kind with this bit loses nothing that it could have shown.
pub const OPTIONAL: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: u32,
    pub process: u32,
    /// The start of the block's earliest event.
    pub key: u64,
    pub length: u32,
    checksum: u32,
}

impl Header {
    /// Returns `None` if these bytes are no header, or a damaged one.
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|index| bytes[at + index]));
        let is_intact = bytes[..4] == MARKER && word(28) == crc32fast::hash(&bytes[..28]);
        (is_intact && word(20) as usize <= MAX_BYTES).then(|| Self {
            kind: word(4),
            process: word(8),
            key: u64::from(word(12)) | u64::from(word(16)) << 32,
            length: word(20),
            checksum: word(24),
        })
    }

    fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::from(MARKER);
        bytes.extend(self.kind.to_le_bytes());
        bytes.extend(self.process.to_le_bytes());
        bytes.extend(self.key.to_le_bytes());
        bytes.extend(self.length.to_le_bytes());
        bytes.extend(self.checksum.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }
}

/// A block whose checksums are right.
#[derive(Debug)]
pub struct Block {
    pub header: Header,
    compressed: Vec<u8>,
}

impl Block {
    /// Returns the block that starts at `offset`, or `None` if that is damaged.
    pub fn read_at(file: &File, offset: u64) -> Option<Self> {
        let (mut source, mut bytes) = (FileAt { file, offset }, [0; HEADER_BYTES]);
        source.read_exact(&mut bytes).ok()?;
        Self::read_after(Header::parse(&bytes)?, &mut source)
    }

    pub fn read_after(header: Header, source: &mut impl Read) -> Option<Self> {
        let mut compressed = vec![0; header.length as usize];
        source.read_exact(&mut compressed).ok()?;
        let is_intact = crc32fast::hash(&compressed) == header.checksum;
        is_intact.then_some(Self { header, compressed })
    }

    pub fn inflate(&self) -> Option<Vec<u8>> {
        inflate::decompress_to_vec_with_limit(&self.compressed, MAX_BYTES).ok()
    }
}

/// Returns the bytes of a block that holds `plain`.
pub fn encode(kind: u32, process: u32, key: u64, plain: &[u8]) -> Vec<u8> {
    let compressed = deflate::compress_to_vec(plain, COMPRESSION_LEVEL);
    let header = Header {
        kind,
        process,
        key,
        length: compressed.len() as u32,
        checksum: crc32fast::hash(&compressed),
    };
    [header.to_bytes(), compressed].concat()
}

/// Reads a file from an offset of its own, so that other threads can read or append meanwhile.
#[derive(Debug)]
pub struct FileAt<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl Read for FileAt<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(bytes, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
