//! The names of a file. Its processes mostly have the same ones, and share them here.

use std::collections::HashSet;
use std::rc::Rc;

/// A longer one is cut.
pub const MAX_NAME_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 64 << 20;
/// About what it takes for a process to have a name.
const BYTES_PER_USE: usize = 48;

#[derive(Debug, Default)]
pub(super) struct Names {
    known: HashSet<Rc<str>>,
    bytes: usize,
}

impl Names {
    /// `None` once there are too many.
    pub fn share(&mut self, text: &str) -> Option<Rc<str>> {
        let end = (0..=MAX_NAME_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end))?;
        let known = self.known.get(&text[..end]).cloned();
        self.bytes += BYTES_PER_USE + if known.is_some() { 0 } else { end };
        (!self.is_full()).then(|| {
            known.unwrap_or_else(|| {
                let name = Rc::<str>::from(&text[..end]);
                self.known.insert(name.clone());
                name
            })
        })
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }
}
