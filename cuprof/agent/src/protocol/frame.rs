//! What an agent sends: a byte for the kind, the length as a `u32`, and then that many bytes.
//!
//! Both ends are the same file on one machine, so a frame has no version and no checksum.

use std::io;

use cuprof_format::{Contents, rows};

const METADATA: u8 = 1;
const EVENTS: u8 = 2;
const HEADER_BYTES: usize = 5;
/// A frame ends with the first item that takes it beyond this size.
const USUAL_BYTES: usize = 1 << 20;
/// A longer frame cannot be an agent's.
const MAX_BYTES: usize = 16 << 20;

/// Returns as many frames as `contents` needs, and none if it is empty.
pub fn encode(contents: &Contents) -> Vec<u8> {
    match contents {
        Contents::Events(events) => frames(EVENTS, events, rows::encode),
        Contents::Metadata(metadata) => frames(METADATA, metadata, |entry, bytes| {
            serde_json::to_writer(bytes, entry).expect("all metadata is JSON");
        }),
    }
}

fn frames<T>(kind: u8, items: &[T], encode: impl Fn(&T, &mut Vec<u8>)) -> Vec<u8> {
    let (mut bytes, mut items) = (Vec::new(), items.iter().peekable());
    while items.peek().is_some() {
        bytes.extend([kind, 0, 0, 0, 0]);
        let start = bytes.len();
        while let Some(item) = items.next_if(|_| bytes.len() - start < USUAL_BYTES) {
            encode(item, &mut bytes);
        }
        let length = (bytes.len() - start) as u32;
        bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
    bytes
}

/// Takes the first frame off `bytes`. Returns `None` if the rest of that frame is yet to come.
/// After an error, the next frame cannot be found.
pub fn decode(bytes: &mut &[u8]) -> io::Result<Option<Contents>> {
    let Some((&[kind, length @ ..], rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
        return Ok(None);
    };
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_BYTES || ![METADATA, EVENTS].contains(&kind) {
        return Err(io::Error::other("a header is damaged"));
    }
    let Some((body, rest)) = rest.split_at_checked(length) else {
        return Ok(None);
    };
    *bytes = rest;
    if kind == EVENTS {
        return Ok(Some(Contents::Events(rows::decode(body)?)));
    }
    let entries = serde_json::Deserializer::from_slice(body).into_iter();
    Ok(Some(Contents::Metadata(entries.collect::<Result<_, _>>()?)))
}

#[cfg(test)]
mod tests {
    use cuprof_format::{Event, EventKind, Label, Metadata};

    use super::*;

    #[test]
    fn frames_come_back_once_they_are_whole() -> io::Result<()> {
        let mark = Event::instant(1, 2, EventKind::Mark(Label::new(3, "", "x".repeat(1000))));
        let metadata = Contents::Metadata(vec![Metadata::ExecFailed, Metadata::Finished]);
        let bytes = [
            encode(&Contents::Events(vec![mark; 1500])),
            encode(&metadata),
        ]
        .concat();
        let mut rest = &bytes[..];
        assert_eq!(decode(&mut &bytes[..USUAL_BYTES])?, None);
        let counts = [(); 2].map(|()| match decode(&mut rest) {
            Ok(Some(Contents::Events(events))) => events.len(),
            other => panic!("{other:?}"),
        });
        assert_eq!(counts[0] + counts[1], 1500);
        assert_eq!((decode(&mut rest)?, rest), (Some(metadata), &[][..]));
        assert!(decode(&mut &b"hello, world"[..]).is_err());
        Ok(())
    }
}
