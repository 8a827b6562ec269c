//! From the rounds' values to one figure with a 95% interval.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// The interval is `None` after one round, or while the divisor cannot be told from 0.
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// Returns the estimate of a count, which has no noise.
    pub fn exact(value: f64) -> Self {
        let interval = Some((value, value));
        Self { value, interval }
    }

    /// Returns the mean with Student's interval, or `None` if there are no values.
    pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        Self::ratio(values.into_iter().map(|value| (value, 1.0)))
    }

    /// Returns the mean of the first values over that of the second, with Fieller's interval, or
    /// `None` if there are no pairs. What disturbs both values of a pair alike does not widen
    /// the interval.
    pub fn ratio(pairs: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let (above, below): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
        (!above.is_empty()).then(|| Self {
            value: (&above).mean() / (&below).mean(),
            interval: fieller(&above, &below),
        })
    }

    pub fn show(self, decimals: usize) -> String {
        let value = format!("{:.decimals$}", self.value);
        match self.interval {
            Some((low, high)) if low < high => {
                format!("{value} ({low:.decimals$} to {high:.decimals$})")
            }
            _ => value,
        }
    }
}

/// Returns the ratios r for which a t-test cannot tell the mean of `above - r * below` from 0.
/// They lie between the roots of a quadratic.
fn fieller(above: &[f64], below: &[f64]) -> Option<(f64, f64)> {
    let count = above.len() as f64;
    let t = StudentsT::new(0.0, 1.0, count - 1.0)
        .ok()?
        .inverse_cdf(0.975);
    let term = |x: &[f64], y: &[f64]| x.mean() * y.mean() - t * t * x.covariance(y) / count;
    let (a, b, c) = (term(below, below), term(above, below), term(above, above));
    let reach = (b * b - a * c).max(0.0).sqrt();
    (a > 0.0 && below.mean() > 0.0).then(|| ((b - reach) / a, (b + reach) / a))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn a_mean_has_students_interval() {
        // The deviation is 2, and t for two degrees of freedom is 4.3027.
        let mean = Estimate::mean([8.0, 10.0, 12.0]).unwrap();
        assert_eq!(mean.show(3), "10.000 (5.032 to 14.968)");
    }

    #[test]
    fn a_drift_that_both_share_cancels() {
        let pairs = [10.0, 12.0, 11.0, 9.0].map(|time| (1.5 * time, time));
        let (low, high) = Estimate::ratio(pairs).unwrap().interval.unwrap();
        assert!((low - 1.5).abs() < 1e-6 && (high - 1.5).abs() < 1e-6);
    }

    #[test]
    fn too_little_evidence_gives_no_interval() {
        assert_eq!(Estimate::mean([]), None);
        for pairs in [
            &[(3.0, 2.0)][..],
            &[(1.0, 0.3), (1.0, -0.2), (1.0, 0.1)],
            &[(1.0, -2.0), (1.0, -2.1), (1.0, -1.9)],
        ] {
            assert_eq!(Estimate::ratio(pairs.to_vec()).unwrap().interval, None);
        }
    }

    #[test]
    fn nineteen_intervals_in_twenty_hold_the_true_ratio() {
        let mut random = Rng::with_seed(1);
        let mut noise = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        for rounds in [3, 10] {
            let holds = |_: &u32| {
                let pairs = (0..rounds).map(|_| {
                    let drift = 1.0 + 0.03 * noise();
                    (1.4 * drift + 0.03 * noise(), drift + 0.02 * noise())
                });
                let (low, high) = Estimate::ratio(pairs).unwrap().interval.unwrap();
                (low..high).contains(&1.4)
            };
            let held = (0..2000).filter(holds).count();
            assert!((1870..=1930).contains(&held), "{held} of 2000");
        }
    }
}
