//! Locking after a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic is caught before it reaches the program, and must not stop what comes after it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
