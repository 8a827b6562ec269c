//! Prints to the program's stderr, without harm to the program.

use std::any;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::ptr;
use std::sync::OnceLock;

use crate::os::signals;

/// This line is made as the tool starts, since a signal handler may have to print it.
static TIMEOUT_LINE: OnceLock<String> = OnceLock::new();

/// Prints `text` and a line break to stderr, since stdout belongs to the program.
///
/// If stderr is closed, or its disk is full, the text is lost, and the program runs on. `eprintln!`
/// would panic there, or end the program with SIGPIPE.
///
/// A program that has closed stderr gives its number to the next file that it opens. That file is left
/// alone if it was opened with `O_CLOEXEC`, as Python, Rust and Go open all files. Any other file
/// counts as the new stderr.
pub fn report(text: impl Display) {
    let line = format!("{text}\n");
    write_with(|| io::stderr().write_all(line.as_bytes()));
}

/// Returns the name of the crate that defines `T`.
pub(super) fn crate_name<T>() -> &'static str {
    let path = any::type_name::<T>();
    path.split("::").next().unwrap_or(path)
}

/// Has [`report_timeout`] speak for the tool `T`.
pub(super) fn enable_timeout_report<T>() {
    let problem = "the process is ending before the tool has finished, so results may be missing";
    TIMEOUT_LINE.get_or_init(|| format!("{}: {problem}\n", crate_name::<T>()));
}

/// Says that the tool has run out of time. This function takes no lock and does not wait, since the
/// tool may be stuck in a write to a pipe that is full.
pub(super) fn report_timeout() {
    let Some(line) = TIMEOUT_LINE.get() else {
        return;
    };
    let mut stderr = libc::pollfd {
        fd: libc::STDERR_FILENO,
        events: libc::POLLOUT,
        revents: 0,
    };
    let (mut no_wait, no_mask) = (
        libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        },
        ptr::null::<libc::sigset_t>(),
    );
    // SAFETY: each pointer comes with its length. In libc's own `ppoll` and `write`, the thread could
    // be cancelled.
    write_with(|| unsafe {
        let has_room = libc::syscall(
            libc::SYS_ppoll,
            &raw mut stderr,
            1_usize,
            &raw mut no_wait,
            no_mask,
            0_usize,
        ) == 1;
        if has_room && libc::syscall(libc::SYS_write, stderr.fd, line.as_ptr(), line.len()) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    });
}

/// Runs `write` unless descriptor 2 is a file of the program's own, and discards its SIGPIPE.
fn write_with(write: impl FnOnce() -> io::Result<()>) {
    // SAFETY: the call takes no pointers.
    let is_inheritable = unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD) } == 0;
    signals::blocked_during(|| {
        if is_inheritable && write().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            signals::discard_pending(libc::SIGPIPE);
        }
    });
}
