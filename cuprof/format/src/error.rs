//! Why a file cannot be read.

use std::io;
use std::path::PathBuf;

use crate::wire::VERSION;

/// A file could not be read as a recording.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {path:?}: {kind}")]
#[non_exhaustive]
pub struct Error {
    /// The file's path.
    pub path: PathBuf,
    /// What is wrong with the file.
    pub kind: ErrorKind,
}

/// What is wrong with a file. Each variant's message explains it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ErrorKind {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotRegularFile,
    #[error("it is empty")]
    Empty,
    #[error("it is not a cuprof recording, or its first bytes are damaged")]
    NotRecording,
    #[error(
        "it is gzipped, but is cut short or holds no cuprof recording. If it is an archive, unpack it first"
    )]
    GzipOfNoRecording,
    #[error("it unpacks to over {factor} times its size, which no recording does")]
    UnpacksTooLarge { factor: u64 },
    #[error("it cannot be unpacked into the temporary folder, which TMPDIR chooses: {0}")]
    CannotUnpack(io::Error),
    #[error("it is cut short after {bytes} bytes")]
    CutShort { bytes: usize },
    #[error(
        "it is in format {version}, and this cuprof reads formats 1 to {VERSION}. Update cuprof"
    )]
    UnknownFormat { version: u32 },
    #[error(
        "it is several recordings joined together, as by cat: another starts after {start} bytes\n\
         Give cuprof each file by itself. `head -c {start}` and `tail -c +{}` split this one, once any gzip is undone.",
        start + 1
    )]
    Concatenated { start: u64 },
    #[error("its metadata takes over 64 MiB more than the whole file")]
    TooMuchMetadata,
    #[error("it has over {limit} processes")]
    TooManyProcesses { limit: usize },
}
