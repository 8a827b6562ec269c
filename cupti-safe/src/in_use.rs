//! The values that rely on CUPTI's state, and so keep CUPTI from being detached.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Mutex;

use crate::ffi;

/// How many there are of each thing that relies on CUPTI's state.
static USERS: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

/// While a value of this type lives, CUPTI is not detached.
#[derive(Debug)]
pub(crate) struct InUse(&'static str);

impl InUse {
    /// Registers a user of CUPTI. `user` completes the sentence "it is in use by ...".
    pub fn by(user: &'static str) -> Self {
        *ffi::lock(&USERS).entry(user).or_default() += 1;
        Self(user)
    }

    /// Registers a user that leaves hooks behind, which cannot be taken out again.
    pub fn forever(user: &'static str) {
        mem::forget(Self::by(user));
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        *ffi::lock(&USERS).entry(self.0).or_insert(1) -= 1;
    }
}

/// Runs `work` with the names of the current users. A new user waits until `work` has returned.
pub(crate) fn with_users<T>(work: impl FnOnce(Vec<&'static str>) -> T) -> T {
    let counts = ffi::lock(&USERS);
    let current = counts.iter().filter(|&(_, &count)| count > 0);
    work(current.map(|(&user, _)| user).collect())
}
