//! A recording's time: nanoseconds since its command started.

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

pub const MICROSECOND: u64 = 1000;
pub const MILLISECOND: u64 = 1000 * MICROSECOND;
pub const SECOND: u64 = 1000 * MILLISECOND;

/// Every process of a machine shares `CLOCK_MONOTONIC`, and the guest puts CUPTI on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    zero: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self { zero: monotonic() }
    }

    pub fn now(self) -> u64 {
        monotonic().saturating_sub(self.zero)
    }

    /// `None` for a moment before the start.
    pub fn time_of(self, timestamp: cupti_safe::Timestamp) -> Option<u64> {
        timestamp.as_nanos().checked_sub(self.zero)
    }
}

fn monotonic() -> u64 {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has this clock");
    time.tv_sec() as u64 * SECOND + time.tv_nsec() as u64
}

/// Reads a time as a user types it. A bare number is in seconds.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    const ADVICE: &str = "give a time such as 10, 1.5s, 200ms or 2min";
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = match &text.trim()[number.len()..] {
        "ns" => 1,
        "us" | "µs" | "μs" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" | "" => SECOND,
        "m" | "min" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return Err(ADVICE),
    };
    let number: f64 = number.trim().parse().map_err(|_| ADVICE)?;
    let nanoseconds = (number * unit as f64).round();
    let is_a_time = (0.0..1e18).contains(&nanoseconds);
    is_a_time.then_some(nanoseconds as u64).ok_or(ADVICE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_can_be_typed_as_the_report_prints_them() {
        for (text, nanoseconds) in [
            ("2", 2_000_000_000),
            ("1.5s", 1_500_000_000),
            ("16.1 ms", 16_100_000),
            ("3 µs", 3000),
            ("2min", 120_000_000_000),
            ("0", 0),
        ] {
            assert_eq!(parse(text), Ok(nanoseconds), "{text}");
        }
        for text in [
            "", "s", "-1", "1,5", "nan", "inf", "1e30", "5 days", "1m30s",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
