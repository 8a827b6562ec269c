//! The bytes of a recording. Stored files depend on everything here, so it only ever grows.

pub mod block;
pub mod columns;
#[cfg(test)]
mod frozen;
mod kinds;
pub mod rows;

/// The last two bytes change if the file is treated as text.
pub const SIGNATURE: [u8; 8] = *b"CUPROF\r\n";
/// The format that is written. Every earlier one is read too.
pub const VERSION: u32 = 2;
/// The size of the signature and the version.
pub const PREAMBLE_BYTES: u64 = 12;
