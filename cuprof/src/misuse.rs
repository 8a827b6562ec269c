//! A command line that is wrong in a way that clap cannot see.

use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

/// Returns the exit status for an error. A misuse gets the status that clap gives its own errors.
pub fn status_of(error: &anyhow::Error) -> ExitCode {
    if error.is::<Misuse>() {
        ExitCode::from(2)
    } else {
        ExitCode::FAILURE
    }
}
