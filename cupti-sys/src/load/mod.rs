//! The search for a usable CUPTI.

mod candidate;
mod error;
mod origin;
mod paths;
mod python;

use std::path::PathBuf;

use libloading::os::unix::Library;

use crate::{Driver, Version};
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
        for path in place.libraries {
            match candidate::load_if_usable(&path, driver) {
                Ok((library, version)) => {
                    return Ok(Found {
                        library,
                        path,
                        origin,
                        version,
                    });
                }
                Err(reason) => attempts.push(Attempt::Refused(origin, path, reason)),
            }
        }
        if is_last {
            attempts.retain(|attempt| attempt.origin() == origin);
            break;
        }
    }
    Err(LoadError::new(attempts, driver))
}
