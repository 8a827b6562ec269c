//! Finding a second recording inside a file, such as `cat a.cuprof b.cuprof` makes.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use super::block::{HEADER_BYTES, Header};
use super::{PREAMBLE_BYTES, SIGNATURE};

/// Returns the offset of the first recording that starts at `offset` or later.
///
/// It searches every byte. If the recording before was cut in a block, that block's length
/// reaches over the start of the next.
pub fn next_recording(
    source: &mut BufReader<impl Read + Seek>,
    offset: u64,
) -> io::Result<Option<u64>> {
    source.seek(SeekFrom::Start(offset))?;
    // A recording starts with the signature, the version and an intact header.
    let mut rest = [0; PREAMBLE_BYTES as usize - 1 + HEADER_BYTES];
    let mut offset = offset;
    loop {
        offset += source.skip_until(SIGNATURE[0])? as u64;
        match source.read_exact(&mut rest) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            result => result?,
        }
        if rest.starts_with(&SIGNATURE[1..]) && rest.last_chunk().and_then(Header::parse).is_some()
        {
            return Ok(Some(offset - 1));
        }
        source.seek_relative(-(rest.len() as i64))?;
    }
}
