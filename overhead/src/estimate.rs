//! From the rounds' values to one figure with a 95% interval.
//!
//! Each process gives one value. Its turns are not independent, since a process can be a little
//! faster than the next for the whole of its life.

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
    use crate::run::Run;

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

    /// Simulates a batch in which a tool makes the work take 1.4 times as long, and returns each
    /// round's traced run and untraced run. A quarter of the tool's cost is in rare flushes. The
    /// machine's speed wanders by 5%, and each process has a speed of its own.
    fn simulated_batch(rounds: usize, random: &mut Rng) -> Vec<[Run; 2]> {
        let noise = |random: &mut Rng| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let mut runs = vec![[Run::default(), Run::default()]; rounds];
        let mut workers = Vec::new();
        for round in 0..rounds {
            workers.extend([0, 1].map(|side| (round, side, 1.0 + 0.02 * noise(random))));
        }
        let mut drift = 0.0;
        for _ in 0..20 {
            random.shuffle(&mut workers);
            for &(round, side, own_speed) in &workers {
                drift = 0.98 * drift + 0.01 * noise(random);
                let cost = match side {
                    0 if random.usize(..4) == 0 => 1.7,
                    0 => 1.3,
                    _ => 1.0,
                };
                let time = cost * own_speed * (1.0 + drift + 0.01 * noise(random));
                runs[round][side].add_turn(time);
            }
        }
        runs
    }

    /// Returns how many of 1,000 simulated batches give an interval that holds the true ratio.
    fn coverage(rounds: usize, pairs_of: fn(&[Run; 2]) -> Vec<(f64, f64)>) -> usize {
        let mut random = Rng::with_seed(1);
        let batches = (0..1000).map(|_| simulated_batch(rounds, &mut random));
        let estimates =
            batches.filter_map(|batch| Estimate::ratio(batch.iter().flat_map(pairs_of)));
        let intervals = estimates.filter_map(|estimate| estimate.interval);
        (intervals.filter(|&(low, high)| (low..high).contains(&1.4))).count()
    }

    #[test]
    fn nineteen_intervals_in_twenty_hold_the_true_ratio() {
        for rounds in [3, 6] {
            let held = coverage(rounds, |[a, b]| vec![(a.seconds_each, b.seconds_each)]);
            assert!((930..=970).contains(&held), "{held} of 1000");
        }
    }

    #[test]
    fn intervals_from_turns_would_be_too_narrow() {
        let held = coverage(6, |[a, b]| {
            let turns = a.turns.iter().zip(&b.turns);
            turns.map(|(&a, &b)| (a.into(), b.into())).collect()
        });
        assert!(held < 900, "{held} of 1000");
    }
}
