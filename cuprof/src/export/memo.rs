//! Remembering what has been made of a text. An export has few different texts, and each often.

use rustc_hash::FxHashMap;

/// Beyond this, a memo forgets its texts, and they are new if they come again.
const MAX_BYTES: usize = 16 << 20;
/// About what it takes to know a text, besides the text.
const BYTES_PER_TEXT: usize = 64;

#[derive(Debug, Default)]
pub struct Memo<T> {
    indexes: FxHashMap<Box<[u8]>, usize>,
    values: Vec<T>,
    bytes: usize,
}

impl<T> Memo<T> {
    /// Returns the value of `text`, and calls `make` only if the text is new.
    pub fn get(&mut self, text: &[u8], make: impl FnOnce() -> T) -> &T {
        if let Some(&index) = self.indexes.get(text) {
            return &self.values[index];
        }
        if self.bytes > MAX_BYTES {
            (self.indexes, self.values, self.bytes) = (FxHashMap::default(), Vec::new(), 0);
        }
        self.bytes += text.len() + BYTES_PER_TEXT;
        self.indexes.insert(text.into(), self.values.len());
        self.values.push(make());
        &self.values[self.values.len() - 1]
    }
}

/// Gives each text a number, so that a format can write the text once.
#[derive(Debug, Default)]
pub struct Numbering {
    numbers: Memo<u64>,
    last: u64,
}

impl Numbering {
    /// Returns the text's number, counted from 1, and whether that number is new.
    pub fn number(&mut self, text: &[u8]) -> (u64, bool) {
        let next = self.last + 1;
        let number = *self.numbers.get(text, || next);
        self.last = self.last.max(number);
        (number, number == next)
    }
}
