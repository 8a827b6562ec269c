//! What a range says about a collective.

use std::fmt;

use crate::event::Label;

const BYTES: &str = ", bytes = ";
const GROUP: &str = ", group = ";

/// A request for a collective. A recording has it as a range around the kernel's launch, in NCCL's
/// domain, with a text such as `all_reduce, bytes = 4096, group = 0`. That is how this displays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CollectiveCall<'a> {
    /// The operation, as its library spells it.
    pub operation: &'a str,
    /// The size of this rank's input.
    pub bytes: Option<u64>,
    /// A name that only the group of ranks which take part has.
    pub group: Option<&'a str>,
}

impl<'a> CollectiveCall<'a> {
    /// The domain of such ranges. NCCL's own ranges have it in capitals.
    pub const DOMAIN: &'static str = "nccl";

    /// Returns a call with these fields.
    pub fn new(operation: &'a str, bytes: Option<u64>, group: Option<&'a str>) -> Self {
        Self {
            operation,
            bytes,
            group,
        }
    }

    /// Returns what the range with this label says, if the range is in NCCL's domain.
    pub fn of(label: &'a Label) -> Option<Self> {
        let split = |text: &'a str, separator| match text.split_once(separator) {
            Some((before, value)) => (before, Some(value)),
            None => (text, None),
        };
        label.domain.eq_ignore_ascii_case(Self::DOMAIN).then(|| {
            let (rest, group) = split(&label.text, GROUP);
            let (operation, bytes) = split(rest, BYTES);
            Self::new(operation, bytes.and_then(|bytes| bytes.parse().ok()), group)
        })
    }

    /// Returns what nested ranges say together, given from the outermost. Each field comes from the
    /// first range that has it.
    pub fn of_nested(labels: impl IntoIterator<Item = &'a Label>) -> Option<Self> {
        let calls = labels.into_iter().filter_map(Self::of);
        calls.reduce(|outer, inner| Self {
            operation: outer.operation,
            bytes: outer.bytes.or(inner.bytes),
            group: outer.group.or(inner.group),
        })
    }
}

impl fmt::Display for CollectiveCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operation)?;
        if let Some(bytes) = self.bytes {
            write!(f, "{BYTES}{bytes}")?;
        }
        if let Some(group) = self.group {
            write!(f, "{GROUP}{group}")?;
        }
        Ok(())
    }
}
