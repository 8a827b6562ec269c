//! The account of a search that found nothing.

use std::fmt;
use std::path::PathBuf;

use super::Origin;
use super::candidate::Refusal;

/// No usable CUPTI was found. The message lists what was tried, and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub struct LoadError {
    attempts: Vec<Attempt>,
}

#[derive(Clone, Debug)]
pub(super) enum Attempt {
    Unset(Origin),
    Empty(Origin, Option<PathBuf>),
    Refused(Origin, PathBuf, Refusal),
}

impl LoadError {
    pub(super) fn new(attempts: Vec<Attempt>) -> Self {
        Self { attempts }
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
        let (problem, remedy) = match self.attempts.last().map(Attempt::origin) {
            Some(Origin::AlreadyLoaded) => (
                "the program has loaded a CUPTI that cannot be used",
                "Update the package that brings it. PyTorch needs a build for CUDA 12.6 or later.",
            ),
            Some(Origin::CuptiPath) => (
                "CUPTI_PATH does not name a usable CUPTI",
                "Correct it, or unset it and run ./install.sh to find or download one.",
            ),
            _ => (
                "cannot find a usable CUPTI",
                "Run ./install.sh in CUPTI by Example to download one, or set CUPTI_PATH.",
            ),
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
