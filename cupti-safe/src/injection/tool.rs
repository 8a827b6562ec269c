//! What an injected tool implements, and how it prints.

use std::any;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use super::shutdown::ExecOutlook;
use crate::os::signals;

/// The result of a [`Tool`]'s methods. `?` converts any error to it, including anyhow's.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A tool that lives in someone else's program, from the start of CUDA to the end of the process.
pub trait Tool: Sized + Send + 'static {
    /// Starts the tool's traces, callbacks and profilers.
    ///
    /// This function runs inside the program's first CUDA call, so it must not call CUDA itself.
    /// [`Device`](crate::Device) does, and so does a trace of unified memory.
    fn start() -> Result<Self>;

    /// Finishes what `start` began, and writes the results.
    ///
    /// This method runs on a thread of its own, while the thread that ends the process waits. The
    /// program's other threads still run.
    fn finish(self) -> Result;

    /// Saves the results so far, since `exec` is about to replace the program. Returns whether the
    /// tool has done so, and can go on if `exec` fails.
    ///
    /// By default this method returns `false`, and the tool is finished instead.
    fn save_before_exec(&mut self, _outlook: ExecOutlook) -> bool {
        false
    }

    /// Runs when `exec` has failed after [`save_before_exec`](Self::save_before_exec).
    fn on_exec_failed(&mut self) {}

    /// Tells the user of a problem, such as an error from `start`. By default the message goes to
    /// stderr, after the name of the tool's crate.
    fn on_problem(message: &str) {
        let path = any::type_name::<Self>();
        let crate_name = path.split("::").next().unwrap_or(path);
        report(format_args!("{crate_name}: {message}"));
    }
}

/// Prints `text` and a line break to stderr, since stdout belongs to the program.
///
/// If stderr is closed or full, the text is lost, and the program is not harmed. `eprintln!` would
/// panic there, or end the program with SIGPIPE.
pub fn report(text: impl Display) {
    let line = format!("{text}\n");
    signals::blocked_during(|| {
        let written = io::stderr().write_all(line.as_bytes());
        if written.is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            signals::discard_pending(libc::SIGPIPE);
        }
    });
}
