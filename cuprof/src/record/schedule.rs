//! When agents are to trace.

use std::ops::Range;

use cuprof_agent::clock::Clock;
use cuprof_agent::protocol::AgentCommand;
use cuprof_analysis::units;
use cuprof_format::{Duty, MILLISECOND, SECOND};

/// Opening and closing a window takes a few milliseconds.
const MIN_WINDOW: u64 = 50 * MILLISECOND;
const MIN_PERIOD: u64 = SECOND;
/// The multiples of this ratio spread evenly and never repeat, so no rhythm of a program's keeps
/// step with the windows.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub clock: Clock,
    pub start: u64,
    pub end: u64,
    pub duty: Option<Duty>,
}

impl Schedule {
    pub fn command_at(self, time: u64) -> AgentCommand {
        if self.window_from(time).contains(&time) {
            AgentCommand::Trace
        } else {
            AgentCommand::Wait
        }
    }

    /// Returns when the command for agents changes next, or else when the schedule ends.
    pub fn next_change(self, time: u64) -> u64 {
        let Range { start, end } = self.window_from(time);
        if time < start { start.min(end) } else { end }
    }

    /// Returns the window that contains `time`, or else the next window.
    fn window_from(self, time: u64) -> Range<u64> {
        let Some(Duty { window, period }) = self.duty else {
            return self.start..self.end;
        };
        let start_in = |number: u64| {
            let offset = ((number + 1) as f64 * GOLDEN_RATIO).fract() * (period - window) as f64;
            self.start + number * period + offset as u64
        };
        let number = time.saturating_sub(self.start) / period;
        let is_over = time >= start_in(number) + window;
        let start = start_in(number + u64::from(is_over));
        start..(start + window).min(self.end)
    }
}

/// Parses the value of `--duty`.
pub fn parse_duty(text: &str) -> Result<Duty, &'static str> {
    // A bare 0.05 could mean 5% or 0.05%.
    let percent = units::parse_percent(text)
        .ok()
        .filter(|_| text.contains('%'));
    let share = percent.filter(|percent| (0.1..=50.0).contains(percent));
    let share = share.ok_or("give a percentage from 0.1% to 50%, with its sign")? / 100.0;
    let period = MIN_PERIOD.max((MIN_WINDOW as f64 / share).round() as u64);
    let window = (period as f64 * share).round() as u64;
    Ok(Duty { window, period })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duty_is_a_window_in_a_period() {
        for (text, window_ms, period_ms) in
            [("5%", 50, 1000), ("0.1%", 50, 50_000), (" 50 %", 500, 1000)]
        {
            let (window, period) = (window_ms * MILLISECOND, period_ms * MILLISECOND);
            assert_eq!(parse_duty(text), Ok(Duty { window, period }));
        }
        for text in [
            "", "%", "5", "0.05", "0%", "-5%", "51%", "nan%", "5,5%", "%5",
        ] {
            assert!(parse_duty(text).is_err(), "{text}");
        }
    }

    #[test]
    fn windows_keep_to_their_share_and_fall_on_every_part_of_a_period() {
        let schedule = Schedule {
            clock: Clock::start(),
            start: 7 * SECOND,
            end: 107 * SECOND,
            duty: parse_duty("5%").ok(),
        };
        let (mut time, mut traced, mut tenths) = (0, 0, [0; 10]);
        while time < schedule.end {
            let next = schedule.next_change(time);
            assert!(next > time && schedule.command_at(next - 1) == schedule.command_at(time));
            if schedule.command_at(time) == AgentCommand::Trace {
                assert!(time >= schedule.start);
                traced += next - time;
                tenths[(time % SECOND * 10 / SECOND) as usize] += 1;
            }
            time = next;
        }
        assert_eq!((time, traced), (schedule.end, 5 * SECOND));
        assert!(
            tenths.iter().all(|count| (4..=12).contains(count)),
            "{tenths:?}"
        );
    }
}
