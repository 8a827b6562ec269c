//! A command line that is wrong in a way that clap cannot see.

use std::fmt;
use std::process::ExitCode;

#[derive(Debug)]
pub struct Misuse(pub String);

/// A misuse gets the status that clap gives one.
pub fn status_of(error: &anyhow::Error) -> ExitCode {
    match error.is::<Misuse>() {
        true => ExitCode::from(2),
        false => ExitCode::FAILURE,
    }
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Misuse {}
