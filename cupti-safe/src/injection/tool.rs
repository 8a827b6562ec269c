//! What an injected tool implements.

use super::shutdown::ExecOutlook;
use super::stderr::{crate_name, report};

/// The result of a [`Tool`]'s methods. `?` converts any error to it, including anyhow's.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A tool that lives in someone else's program, from the start of CUDA to the end of the process.
pub trait Tool: Sized + Send + 'static {
    /// Whether stderr is told when the process has to end before the tool has finished.
    /// [`on_problem`](Self::on_problem) cannot run then.
    const REPORTS_TIMEOUT: bool = true;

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
        report(format_args!("{}: {message}", crate_name::<Self>()));
    }
}
