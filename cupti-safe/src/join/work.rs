//! What the join hands over.

use super::ranges::Range;
use crate::activity::{ApiCall, Record};

/// A kernel, a copy, a memset or a whole graph, with where it came from.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    record: Record<'a>,
    call: Option<ApiCall<'a>>,
    ranges: Option<&'a [Range]>,
}

impl<'a> Work<'a> {
    pub(super) fn new(
        record: Record<'a>,
        call: Option<ApiCall<'a>>,
        ranges: Option<&'a [Range]>,
    ) -> Self {
        Self {
            record,
            call,
            ranges,
        }
    }

    /// Returns the work's own record.
    pub fn record(&self) -> Record<'a> {
        self.record
    }

    /// Returns the call that launched the work, or `None` if that call was not traced. A call to the
    /// runtime is preferred to the driver's call within it.
    pub fn call(&self) -> Option<ApiCall<'a>> {
        self.call
    }

    /// Returns the ranges of all domains that were open on the call's thread, outermost first.
    /// Returns `None` if they are unknown, as they are when the call is.
    pub fn ranges(&self) -> Option<&'a [Range]> {
        self.ranges
    }

    /// Returns the names of the ranges as one text that is safe to print, such as `step/forward`.
    /// Otherwise the text is `(no range)` or `(unknown)`.
    pub fn range_path(&self) -> String {
        match self.ranges {
            None => "(unknown)".into(),
            Some([]) => "(no range)".into(),
            Some(ranges) => {
                let names: Vec<_> = ranges
                    .iter()
                    .map(|range| range.name().to_string())
                    .collect();
                names.join("/")
            }
        }
    }
}

pub(super) fn is_gpu_work(record: Record) -> bool {
    use Record::*;
    matches!(
        record,
        Kernel(_) | Memcpy(_) | PeerCopy(_) | Memset(_) | Decompression(_) | Graph(_)
    )
}
