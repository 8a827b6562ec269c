//! The account of a search that found nothing.

use std::fmt;
use std::path::PathBuf;

use super::Origin;
use super::candidate::Refusal;
use crate::Version;

/// No usable CUPTI was found. The message lists what was tried, and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub struct LoadError {
    attempts: Vec<Attempt>,
    driver: Option<Version>,
}

#[derive(Clone, Debug)]
pub(super) enum Attempt {
    Unset(Origin),
    Empty(Origin, Option<PathBuf>),
    Refused(Origin, PathBuf, Refusal),
}

impl LoadError {
    pub(super) fn new(attempts: Vec<Attempt>, driver: Option<Version>) -> Self {
        Self { attempts, driver }
    }

    /// Returns the Python package whose newest CUPTI works with this driver, or with none.
    fn package(&self) -> &'static str {
        match self.driver.map(Version::major) {
            Some(13..) => "'nvidia-cuda-cupti<14'",
            Some(..=11) => "nvidia-cuda-cupti-cu11",
            _ => "nvidia-cuda-cupti-cu12",
        }
    }
}

impl Attempt {
    pub(super) fn origin(&self) -> Origin {
        let (Self::Unset(origin) | Self::Empty(origin, _) | Self::Refused(origin, ..)) = self;
        *origin
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let download = format!(
            "If you have one, set CUPTI_PATH. If not, run ./install.sh in CUPTI by Example, or:\n    \
             pip install {}",
            self.package()
        );
        let (problem, remedy) = match self.attempts.last().map(Attempt::origin) {
            Some(Origin::AlreadyLoaded) => (
                "the program has loaded a CUPTI that cannot be used",
                "Update the package that brings it. PyTorch needs a build for CUDA 11.8 or later.",
            ),
            Some(Origin::CuptiPath) => (
                "CUPTI_PATH does not name a usable CUPTI",
                "Correct it, or unset it to have the usual places searched.",
            ),
            _ => ("cannot find a usable CUPTI", download.as_str()),
        };
        writeln!(f, "{problem}")?;
        for attempt in &self.attempts {
            writeln!(f, "    {:<20} {attempt}", attempt.origin())?;
        }
        write!(f, "  {remedy}")
    }
}

impl fmt::Display for Attempt {
    // Paths are quoted and escaped: they may hold anything.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset(_) => write!(f, "not set"),
            Self::Empty(_, None) => write!(f, "has none"),
            Self::Empty(_, Some(path)) if path.exists() => write!(f, "{path:?} has no libcupti"),
            Self::Empty(_, Some(path)) => write!(f, "{path:?} does not exist"),
            Self::Refused(_, path, reason) => write!(f, "{path:?} {reason}"),
        }
    }
}
