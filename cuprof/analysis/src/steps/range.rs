//! The value of `--steps`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// Some of a loop's steps, which are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepRange {
    Steady,
    /// The steps from the first number on, up to but not including the second.
    Numbers(usize, Option<usize>),
}

impl FromStr for StepRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const ADVICE: &str = "give steps such as 10..20, 10.., ..20, 7 or steady";
        let number = |text: &str| match text.trim() {
            "" => Ok(None),
            digits => digits
                .parse::<u32>()
                .map(|number| Some(number as usize))
                .map_err(|_| ADVICE),
        };
        let (first, end) = match text.split_once("..") {
            _ if text.trim() == "steady" => return Ok(Self::Steady),
            Some((first, end)) => (number(first)?.unwrap_or(0), number(end)?),
            None => number(text)?
                .map(|only| (only, Some(only + 1)))
                .ok_or(ADVICE)?,
        };
        if end.is_some_and(|end| end <= first) {
            return Err("the range is empty, since its second number is not included");
        }
        Ok(Self::Numbers(first, end))
    }
}

impl fmt::Display for StepRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Steady => write!(f, "steady"),
            Self::Numbers(first, None) => write!(f, "{first}.."),
            Self::Numbers(first, Some(end)) => write!(f, "{first}..{end}"),
        }
    }
}

impl Serialize for StepRange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_typed_as_ranges() {
        let parsed = |text: &str| {
            text.parse::<StepRange>()
                .map(|range| range.to_string())
                .ok()
        };
        for (text, meaning) in [
            ("10..20", "10..20"),
            (" ..3", "0..3"),
            ("5..", "5.."),
            ("7", "7..8"),
            ("steady", "steady"),
        ] {
            assert_eq!(parsed(text).as_deref(), Some(meaning));
        }
        for text in [
            "",
            "3..3",
            "9..2",
            "1-5",
            "-1",
            "1...4",
            "a..b",
            "99999999999999999999",
        ] {
            assert_eq!(parsed(text), None, "{text}");
        }
    }
}
