//! Release numbers.

use std::fmt;

/// A release of CUDA, such as 13.0. CUPTI and the driver both go by these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// The oldest CUPTI that can be loaded. It has tracing and callbacks.
    pub const OLDEST: Self = Self::new(11, 8);

    /// The first CUPTI that has today's APIs for hardware counters.
    pub const OLDEST_WITH_COUNTERS: Self = Self::new(12, 6);

    /// The CUPTI that the bindings come from. A later one loads with a warning.
    pub const NEWEST: Self = Self::from_cupti(crate::CUPTI_API_VERSION);

    /// Returns the release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Returns the 13 of 13.0.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// Returns the 0 of 13.0.
    pub const fn minor(self) -> u32 {
        self.minor
    }

    /// Decodes `cuptiGetVersion`'s number: a serial number until CUDA 13, and then
    /// two digits each for major, minor and patch. 12.0 and 12.1 report the number of 11.8, and 11.7
    /// stands for all before that.
    pub(crate) const fn from_cupti(number: u32) -> Self {
        match number {
            ..18 => Self::new(11, 7),
            18 => Self::new(11, 8),
            19 => Self::new(12, 0),
            20..24 => Self::new(12, number - 18),
            24 | 25 => Self::new(12, 6),
            26 => Self::new(12, 8),
            27..130_000 => Self::new(12, 9),
            _ => Self::new(number / 10_000, number / 100 % 100),
        }
    }

    /// Decodes `cuDriverGetVersion`'s number, in which 12.4 is 12040.
    pub(crate) const fn from_driver(number: u32) -> Self {
        Self::new(number / 1000, number % 1000 / 10)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patch_releases_decode_to_their_minor() {
        let decoded = [18, 20, 23, 24, 26, 27, 28, 130000, 130001, 130202, 141100]
            .map(|number| Version::from_cupti(number).to_string());
        let expected = [
            "11.8", "12.2", "12.5", "12.6", "12.8", "12.9", "12.9", "13.0", "13.0", "13.2", "14.11",
        ];
        assert_eq!(decoded, expected);
        assert!(Version::from_cupti(17) < Version::OLDEST);
    }

    #[test]
    fn driver_versions_decode_and_order_by_number() {
        assert_eq!(Version::from_driver(12040), Version::new(12, 4));
        assert!(Version::from_driver(13100) > Version::from_driver(13090));
    }
}
