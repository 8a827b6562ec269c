//! A process's row in the report's table of steps.

use cuprof_format::Process;

use super::{MIN_STEPS, Step};
use crate::filter::Filter;
use crate::model;
use crate::sums::sum;

/// The steps are cut into this many stretches, whose means show how the machine's speed drifts.
const STRETCHES: usize = 4;

/// Returns the row as that of process 0, unless the filter leaves too few steps. One is enough if
/// the user has chosen or marked it.
pub fn summarize(process: &Process, steps: &[Step], filter: &Filter) -> Option<model::Steps> {
    let chosen: Vec<_> = filter.chosen_steps(steps, 0).collect();
    let (&(first, start), &(last, _)) = chosen.first().zip(chosen.last())?;
    if chosen.len() < MIN_STEPS && filter.steps.is_none() && process.marked_steps.is_empty() {
        return None;
    }
    let mut durations: Vec<u64> = chosen
        .iter()
        .map(|(_, step)| step.end - step.start)
        .collect();
    let (count, total) = (durations.len() as u64, sum(durations.iter().copied()));
    let busy = sum(chosen.iter().map(|(_, step)| step.busy));
    let (scatter, drift) = scatter_and_drift(&durations);
    Some(model::Steps {
        process: 0,
        count,
        mean_ns: total / count,
        median_ns: median(&mut durations),
        busy_ns: busy,
        idle_ns: total.saturating_sub(busy),
        noise_ns: scatter.max(drift),
        scatter_ns: scatter,
        first: first as u64,
        last: last as u64,
        start_ns: start.start,
        left_out_ns: (steps[last].end.saturating_sub(start.start)).saturating_sub(total),
    })
}

fn median(numbers: &mut [u64]) -> u64 {
    *numbers.select_nth_unstable((numbers.len() - 1) / 2).1
}

/// Returns two measures of how far the mean of another run could be off by chance. The standard error
/// alone would be too small, since it shrinks with the count while the drift stays.
fn scatter_and_drift(durations: &[u64]) -> (u64, u64) {
    let durations: Vec<f64> = durations.iter().map(|&duration| duration as f64).collect();
    let standard_error = deviation(&durations) / (durations.len() as f64).sqrt();
    let stretches = durations.chunks_exact((durations.len() / STRETCHES).max(1));
    let drift = deviation(&stretches.map(mean).collect::<Vec<_>>());
    ((2.0 * standard_error) as u64, (2.0 * drift) as u64)
}

fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

/// Returns the sample's standard deviation.
fn deviation(numbers: &[f64]) -> f64 {
    let mean = mean(numbers);
    let squares: f64 = numbers.iter().map(|number| (number - mean).powi(2)).sum();
    (squares / (numbers.len().max(2) - 1) as f64).sqrt()
}
