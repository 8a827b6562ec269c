//! The names of a file. Its processes mostly have the same ones, and share them here.

use std::collections::HashSet;
use std::sync::Arc;

/// A kernel's or a function's name is cut if it is longer than this.
pub const MAX_NAME_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 64 << 20;
/// About what it takes for a process to have a name.
const BYTES_PER_USE: usize = 48;

/// Returns as much of a kernel's or a function's name as a recording keeps.
#[doc(hidden)]
pub fn cut_name(name: &str) -> &str {
    let end = (0..=MAX_NAME_BYTES.min(name.len())).rfind(|&end| name.is_char_boundary(end));
    &name[..end.unwrap_or(0)]
}

#[derive(Debug, Default)]
pub(super) struct Names {
    known: HashSet<Arc<str>>,
    bytes: usize,
}

impl Names {
    /// Returns the file's one copy of `text`, or `None` once there are too many names.
    pub fn share(&mut self, text: &str) -> Option<Arc<str>> {
        let text = cut_name(text);
        let known = self.known.get(text).cloned();
        self.bytes += BYTES_PER_USE + if known.is_some() { 0 } else { text.len() };
        (!self.is_full()).then(|| {
            known.unwrap_or_else(|| {
                let name = Arc::<str>::from(text);
                self.known.insert(name.clone());
                name
            })
        })
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_64_mib_of_names_are_kept() {
        let mut names = Names::default();
        let long_names = (0..1100).map(|number| number.to_string() + &"x".repeat(1 << 16));
        assert_eq!(
            long_names.filter_map(|name| names.share(&name)).count(),
            1023
        );
    }
}
