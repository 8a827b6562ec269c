//! Which version of CUPTI's Activity API this process uses. CUPTI refuses a mix of the two.

use std::sync::OnceLock;

use crate::{Error, Result};

static IN_USE: OnceLock<ActivityApi> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ActivityApi {
    /// The calls that act on the whole process, which `activity` uses.
    V1,
    /// The calls that take a subscriber, which `user_defined` uses.
    V2,
}

impl ActivityApi {
    /// Returns whether this crate has used either version in the process.
    pub fn is_any_in_use() -> bool {
        IN_USE.get().is_some()
    }

    /// Fails if the process has used the other version.
    pub fn check(self) -> Result<()> {
        match IN_USE.get() {
            Some(&other) if other != self => Err(Error::ActivityApisMixed { call: None }),
            _ => Ok(()),
        }
    }

    /// Rules the other version out for the rest of the process.
    pub fn claim(self) -> Result<()> {
        IN_USE.get_or_init(|| self);
        self.check()
    }
}
