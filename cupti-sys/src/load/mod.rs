//! The search for a usable CUPTI.

mod candidate;
mod error;
mod origin;
mod paths;
mod python;

use std::path::PathBuf;

use libloading::os::unix::Library;

use crate::{Driver, Version};
use candidate::Candidate;
use error::Attempt;

pub(crate) use candidate::open;
pub use error::LoadError;
pub use origin::Origin;

pub(crate) struct Found {
    pub library: Library,
    pub path: PathBuf,
    pub origin: Origin,
    pub version: Version,
}

pub(crate) fn search() -> Result<Found, LoadError> {
    let driver = Driver::load().map(Driver::version);
    let mut attempts = Vec::new();
    // A CUPTI that cannot read counters is taken only if no later place has one that can.
    let mut without_counters = Vec::new();
    for origin in Origin::IN_ORDER {
        let Some(place) = origin.look() else {
            attempts.push(Attempt::Unset(origin));
            continue;
        };
        // Two CUPTIs in one process may call each other's functions. And whoever
        // names one must not get another without noticing.
        let is_last = match origin {
            Origin::AlreadyLoaded => !place.libraries.is_empty(),
            other => other == Origin::CuptiPath,
        };
        if place.libraries.is_empty() {
            attempts.push(Attempt::Empty(origin, place.folder.clone()));
        }
        // Python may load its own CUPTI later, so no other CUPTI may be preferred to Python's.
        let may_prefer_later = !is_last && origin != Origin::ThisPython;
        for path in place.libraries {
            match Candidate::inspect(&path, driver) {
                Ok(candidate) if may_prefer_later && !candidate.has_counters() => {
                    without_counters.push((origin, candidate));
                }
                Ok(candidate) => match load(origin, candidate) {
                    Ok(found) => return Ok(found),
                    Err(attempt) => attempts.push(attempt),
                },
                Err(reason) => attempts.push(Attempt::Refused(origin, path, reason)),
            }
        }
        if is_last {
            attempts.retain(|attempt| attempt.origin() == origin);
            break;
        }
    }
    for (origin, candidate) in without_counters {
        match load(origin, candidate) {
            Ok(found) => return Ok(found),
            Err(attempt) => attempts.push(attempt),
        }
    }
    Err(LoadError::new(attempts, driver))
}

fn load(origin: Origin, candidate: Candidate) -> Result<Found, Attempt> {
    match candidate.load() {
        Ok((library, version)) => Ok(Found {
            library,
            path: candidate.path,
            origin,
            version,
        }),
        Err(reason) => Err(Attempt::Refused(origin, candidate.path, reason)),
    }
}
