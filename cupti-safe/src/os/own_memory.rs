//! Reads and writes the process's memory through a file, so that no access can fault.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// A write to read-only memory succeeds through this file, and leaves the memory read-only.
#[derive(Debug)]
pub struct OwnMemory(File);

impl OwnMemory {
    pub fn open() -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true);
        options.open("/proc/self/mem").map(Self)
    }

    pub fn read(&self, address: usize, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, address as u64)
    }

    /// # Safety
    ///
    /// The process stays sound with `word` at `address`.
    pub unsafe fn write(&self, address: usize, word: usize) -> io::Result<()> {
        self.0.write_all_at(&word.to_ne_bytes(), address as u64)
    }
}
