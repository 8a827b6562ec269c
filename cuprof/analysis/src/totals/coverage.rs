//! How much time overlapping intervals cover between them.

/// The intervals have to come in the order of their starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub total: u64,
    start: Option<u64>,
    end: Option<u64>,
}

impl Coverage {
    // ANCHOR: coverage
    /// Returns the start of the gap before this interval, if there is one.
    pub fn add(&mut self, start: u64, end: u64) -> Option<u64> {
        let before = self.end;
        self.total += end.saturating_sub(start.max(before.unwrap_or(0)));
        self.start.get_or_insert(start);
        self.end = before.max(Some(end));
        before.filter(|&before| before < start)
    }
    // ANCHOR_END: coverage

    /// Returns the first start and the last end.
    pub fn span(&self) -> (u64, u64) {
        self.start.zip(self.end).unwrap_or_default()
    }
}
