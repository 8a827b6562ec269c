//! The last minute of a figure, drawn as a row of bars.

use std::ops::Range;

/// How many seconds a history covers.
pub const SECONDS: f64 = 60.0;
/// The widest history has a column for each second.
pub const MAX_COLUMNS: usize = 60;
/// The first bar stands for zero. A space stands for a value that is not known.
const BARS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A figure's value over a stretch of time.
#[derive(Clone, Debug)]
pub struct Point {
    /// The stretch, in seconds before the history's end.
    pub age: Range<f64>,
    pub value: f64,
}

/// Returns the mean of the points between two ages, or `None` if there are none.
pub fn mean(points: &[Point], age: Range<f64>) -> Option<f64> {
    let (mut sum, mut covered) = (0.0, 0.0);
    for point in points {
        let overlap = point.age.end.min(age.end) - point.age.start.max(age.start);
        if overlap > 0.0 {
            sum += point.value * overlap;
            covered += overlap;
        }
    }
    (covered > 0.0).then(|| sum / covered)
}

/// Draws the minute in so many columns, oldest first. A value of `full` has the highest bar.
pub fn bars(points: &[Point], full: f64, columns: usize) -> String {
    let seconds = SECONDS / columns as f64;
    let bar = |column: usize| {
        let age = column as f64 * seconds..(column + 1) as f64 * seconds;
        mean(points, age).map_or(' ', |value| {
            let percent = (100.0 * value / full).round();
            BARS[((percent * 0.08).ceil() as usize).min(BARS.len() - 1)]
        })
    };
    (0..columns).rev().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_a_little_and_unknown_look_different() {
        let points = [(50.0, 0.0), (40.0, 1.0), (20.0, 50.0), (0.0, 104.0)];
        let points = points.map(|(start, value)| Point {
            age: start..start + 10.0,
            value,
        });
        assert_eq!(bars(&points, 100.0, 6), "_▁ ▄ █");
        assert_eq!(bars(&points, 100.0, 12), "__▁▁  ▄▄  ██");
        assert_eq!(bars(&points, 100.0, 2), "▁▇");
        assert_eq!(bars(&points, 100.0, 0), "");
    }
}
