//! Writing a text once, and its number from then on.

use rustc_hash::FxHashMap;

/// Beyond this, it forgets the texts so far, and they get new numbers if they come again.
const MAX_BYTES: usize = 16 << 20;
/// About what it takes to know a text, besides the text.
const BYTES_PER_TEXT: usize = 64;

#[derive(Debug, Default)]
pub struct Numbering {
    known: FxHashMap<String, u64>,
    bytes: usize,
    last: u64,
}

impl Numbering {
    /// Counted from 1, and whether it is new.
    pub fn number(&mut self, text: &str) -> (u64, bool) {
        if let Some(&number) = self.known.get(text) {
            return (number, false);
        }
        if self.bytes > MAX_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        self.bytes += text.len() + BYTES_PER_TEXT;
        self.last += 1;
        self.known.insert(text.into(), self.last);
        (self.last, true)
    }
}
