//! The flags and values that several subcommands share.

use anyhow::{Result, ensure};
use cuprof_analysis::Filter;
use cuprof_analysis::steps::StepRange;
use cuprof_format::{MICROSECOND, MILLISECOND, SECOND};

use crate::misuse::Misuse;

#[derive(clap::Args, Debug)]
pub struct FilterArgs {
    /// Leave out what started earlier than this after the command: 10, 1.5s, 200ms, 2min
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<u64>,
    /// Leave out what started at this time or later
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<u64>,
    /// Keep only what was called or launched during NVTX ranges of this name
    #[arg(long, value_name = "NVTX_NAME")]
    range: Option<String>,
    /// Keep only these steps of the program's loop, counted from 0: 10..20, 10.., 7 or steady. It replaces the three flags above
    #[arg(long, value_name = "STEPS", conflicts_with_all = ["from", "to", "range"])]
    steps: Option<StepRange>,
}

impl FilterArgs {
    pub fn filter(&self) -> Result<Filter> {
        ensure!(
            self.from.unwrap_or(0) < self.to.unwrap_or(u64::MAX),
            Misuse("--to has to be later than --from".into())
        );
        Ok(Filter {
            from: self.from,
            to: self.to,
            range: self.range.clone(),
            steps: self.steps,
        })
    }
}

/// Parses a time as a user types it, into nanoseconds. A bare number is in seconds.
pub fn parse_time(text: &str) -> Result<u64, &'static str> {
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
            assert_eq!(parse_time(text), Ok(nanoseconds), "{text}");
        }
        for text in [
            "", "s", "-1", "1,5", "nan", "inf", "1e30", "5 days", "1m30s",
        ] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
