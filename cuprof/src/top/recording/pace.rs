//! How fast a recording's loop has been running lately.

use cuprof_analysis::model::Report;
use cuprof_analysis::steps::Step;
use serde::Serialize;

use crate::top::history::{self, Point};

/// The rate is the mean over this many seconds, up to the end of the last step.
const RATE_SECONDS: f64 = 5.0;

/// The pace of the process with the most steps. Its figures are unknown until a loop is found.
#[derive(Debug, Default, Serialize)]
pub struct Pace {
    pub steps_per_second: Option<f64>,
    /// The time since the last step ended, while the recording goes on.
    pub since_last_step_ns: Option<u64>,
    /// The rate of each step in the minute before the last one's end.
    #[serde(skip)]
    pub history: Vec<Point>,
}

impl Pace {
    /// `now` is the time on the recording's clock, unless the recording is over.
    pub fn of(report: &Report, now: Option<u64>) -> Self {
        let loops = report.processes.iter().map(|process| &*process.steps);
        Self::of_steps(
            loops.max_by_key(|steps| steps.len()).unwrap_or_default(),
            now,
        )
    }

    fn of_steps(steps: &[Step], now: Option<u64>) -> Self {
        let warm_up = steps.iter().position(|step| step.is_steady);
        let steps = &steps[warm_up.unwrap_or(0)..];
        let Some(last) = steps.last() else {
            return Self::default();
        };
        let age_of = |time: u64| last.end.saturating_sub(time) as f64 / 1e9;
        let ages = steps
            .iter()
            .rev()
            .map(|step| age_of(step.end)..age_of(step.start));
        let history: Vec<_> = ages
            .take_while(|age| age.start < history::SECONDS)
            .filter(|age| !age.is_empty())
            .map(|age| Point {
                value: 1.0 / (age.end - age.start),
                age,
            })
            .collect();
        Self {
            steps_per_second: history::mean(&history, 0.0..RATE_SECONDS),
            since_last_step_ns: now.map(|now| now.saturating_sub(last.end)),
            history,
        }
    }
}

#[cfg(test)]
mod tests {
    use cuprof_format::{MILLISECOND, SECOND};

    use super::*;

    #[test]
    fn the_rate_is_that_of_the_latest_steps() {
        let lengths = [vec![100 * MILLISECOND; 1000], vec![500 * MILLISECOND; 10]];
        let (mut steps, mut start) = (Vec::new(), 0);
        for length in lengths.concat() {
            steps.push(Step {
                start,
                end: start + length,
                busy: length,
                is_steady: true,
                selected_from: start,
            });
            start += length;
        }
        let pace = Pace::of_steps(&steps, Some(135 * SECOND));
        assert_eq!(pace.steps_per_second, Some(2.0));
        assert_eq!(pace.since_last_step_ns, Some(30 * SECOND));
        assert_eq!(history::bars(&pace.history, 10.0, 12), "███████████▂");

        // Steps of the warm-up are left out, as they are in the report.
        let mut short_run = steps[998..1002].to_vec();
        (short_run[0].is_steady, short_run[1].is_steady) = (false, false);
        assert_eq!(Pace::of_steps(&short_run, None).steps_per_second, Some(2.0));
        assert_eq!(Pace::of_steps(&[], None).steps_per_second, None);
    }
}
