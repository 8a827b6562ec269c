//! Adding up. A file's numbers can be anything, so sums stop at the greatest.

pub fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

pub fn sum(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, u64::saturating_add)
}

/// Returns `part` as a percentage of `whole`, which counts as at least 1.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    pub count: u64,
    sum: f64,
}

impl Mean {
    /// A value that is not available does not count.
    pub fn add(&mut self, value: Option<f64>) {
        self.count += u64::from(value.is_some());
        self.sum += value.unwrap_or(0.0);
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
    }

    pub fn get(self) -> Option<f64> {
        Some(self.sum / self.count as f64).filter(|mean| mean.is_finite())
    }
}
