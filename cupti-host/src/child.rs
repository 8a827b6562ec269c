//! Waits for the process in which the tool runs.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::say;

/// A tool gets up to 2 s to finish after a signal. One that is stuck in `start` takes no signal at all.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_PERIOD: Duration = Duration::from_millis(2);

/// The signal that has asked the host to stop, or 0.
static STOP_SIGNAL: AtomicI32 = AtomicI32::new(0);

extern "C" fn on_signal(signal: c_int) {
    STOP_SIGNAL.store(signal, Ordering::Relaxed);
}

/// Returns the status of `child`. If the host is told to stop, the child is ended first.
pub fn wait(mut child: Child) -> io::Result<ExitCode> {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only stores a number.
        unsafe { libc::signal(signal, on_signal as *const () as _) };
    }
    let mut told_to_stop: Option<Instant> = None;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        match (STOP_SIGNAL.load(Ordering::Relaxed), told_to_stop) {
            (0, _) => {}
            (signal, None) => {
                told_to_stop = Some(Instant::now());
                // SAFETY: the call takes no pointers. The child has not been reaped, so the id is its own.
                unsafe { libc::kill(child.id() as _, signal) };
            }
            (_, Some(since)) if since.elapsed() > STOP_TIMEOUT => child.kill()?,
            _ => {}
        }
        thread::sleep(POLL_PERIOD);
    };
    if status.signal().is_some() {
        say(format_args!("the process has ended by {status}"));
    }
    // As in a shell, a signal's status is its number plus 128.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}
