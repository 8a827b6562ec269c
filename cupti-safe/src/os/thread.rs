//! Starts threads for which the program can wait while it holds the loader's lock.
//!
//! A program holds that lock in a library's constructor, and may end there. glibc takes the same lock
//! at a thread's first use of each thread-local that has a destructor.

use std::io;
use std::sync::mpsc;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

/// If the caller itself holds the loader's lock, the thread cannot start until the caller has gone on.
const START_TIMEOUT: Duration = Duration::from_millis(250);

/// Spawns a thread, and waits until it has used the thread-locals of Rust's threads and channels.
pub fn spawn_and_await_start<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let (has_started, start) = mpsc::sync_channel(1);
    let thread = Builder::new().name(name.into()).spawn(move || {
        wait_on_a_channel_once();
        let _ = has_started.send(());
        work()
    })?;
    let _ = start.recv_timeout(START_TIMEOUT);
    Ok(thread)
}

/// A thread gets the thread-local of channels the first time that it has to wait on one.
fn wait_on_a_channel_once() {
    let (_sender, receiver) = mpsc::sync_channel::<()>(0);
    let _ = receiver.recv_timeout(Duration::ZERO);
}
