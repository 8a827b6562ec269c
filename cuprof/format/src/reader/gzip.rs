//! Recordings that have been compressed with gzip.
//!
//! A reader jumps between blocks, which it cannot do in a gzip stream. So the recording is unpacked
//! into a temporary file that has no name.

use std::fs::File;
use std::io::{Read, Write};

use flate2::read::MultiGzDecoder;

use crate::error::ErrorKind;
use crate::wire::SIGNATURE;
use crate::wire::block::FileAt;

const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A recording's blocks are compressed already, so gzip gains far less than this factor.
const MAX_GROWTH: u64 = 100;

/// Returns whether `source` starts as a recording of any format does, plain or gzipped.
pub fn is_recording(mut source: impl Read) -> bool {
    let mut start = [0; SIGNATURE.len()];
    source.read_exact(&mut start).is_ok()
        && (start == SIGNATURE || start.starts_with(&MAGIC) && holds_recording(start.chain(source)))
}

fn holds_recording(gzipped: impl Read) -> bool {
    let mut start = [0; SIGNATURE.len()];
    MultiGzDecoder::new(gzipped).read_exact(&mut start).is_ok() && start == SIGNATURE
}

/// Returns a temporary file with the contents of `file` if that is gzipped, and otherwise `file`.
pub fn unpacked(file: File) -> Result<File, ErrorKind> {
    let source = || FileAt {
        file: &file,
        offset: 0,
    };
    let mut magic = [0; MAGIC.len()];
    if source().read_exact(&mut magic).is_err() || magic != MAGIC {
        return Ok(file);
    } else if !holds_recording(source()) {
        return Err(ErrorKind::GzipOfNoRecording);
    }

    let mut copy = tempfile::tempfile().map_err(ErrorKind::CannotUnpack)?;
    let mut room = file.metadata()?.len().saturating_mul(MAX_GROWTH);
    let (mut decoder, mut buffer) = (MultiGzDecoder::new(source()), [0; 1 << 14]);
    // A stream that is cut or damaged gives a recording that is cut, whose intact blocks are read.
    while let Ok(count @ 1..) = decoder.read(&mut buffer) {
        let too_large = ErrorKind::UnpacksTooLarge { factor: MAX_GROWTH };
        room = room.checked_sub(count as u64).ok_or(too_large)?;
        (copy.write_all(&buffer[..count])).map_err(ErrorKind::CannotUnpack)?;
    }
    Ok(copy)
}
