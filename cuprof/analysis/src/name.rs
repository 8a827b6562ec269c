//! The key of a table's row.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

/// A shared text that is hashed only once. A kernel's symbol has hundreds of bytes, and is looked
/// up at each launch.
#[derive(Clone, Debug)]
pub struct Name {
    text: Arc<str>,
    hash: u64,
}

impl Name {
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        let text = text.into();
        let hash = FxBuildHasher.hash_one(&text);
        Self { text, hash }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.text, &other.text) || self.hash == other.hash && self.text == other.text
    }
}

impl Eq for Name {}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}
