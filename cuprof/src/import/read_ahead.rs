//! Reads on another core, so that a trace is decompressed while its JSON is parsed.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

const CHUNK_BYTES: u64 = 64 << 10;
const MAX_CHUNKS_AHEAD: usize = 4;

type Chunk = io::Result<Vec<u8>>;

/// Gives `consume` a reader with the same bytes as `source`, and the same first error.
pub fn with<T>(mut source: impl Read + Send, mut consume: impl FnMut(&mut dyn Read) -> T) -> T {
    let (sender, chunks) = mpsc::sync_channel(MAX_CHUNKS_AHEAD);
    let with_thread = thread::scope(|scope| {
        let send = || send_chunks(&mut source, sender);
        let send = cuprof_analysis::has_threads().then_some(send)?;
        thread::Builder::new().spawn_scoped(scope, send).ok()?;
        let current = Cursor::default();
        Some(consume(&mut ChunkReader { chunks, current }))
    });
    with_thread.unwrap_or_else(|| consume(&mut source))
}

/// Sends no more once the source has ended or failed, or the receiver is gone.
fn send_chunks(mut source: impl Read, sender: SyncSender<Chunk>) -> Option<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        let result = source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
        sender.send(Ok(chunk)).ok()?;
        match result {
            Ok(0) => return None,
            Ok(_) => {}
            Err(error) => return sender.send(Err(error)).ok(),
        }
    }
}

struct ChunkReader {
    chunks: Receiver<Chunk>,
    current: Cursor<Vec<u8>>,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64
            && let Ok(chunk) = self.chunks.recv()
        {
            self.current = Cursor::new(chunk?);
        }
        self.current.read(buffer)
    }
}
