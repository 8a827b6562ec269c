//! Injection: a tool that the CUDA driver loads into someone else's program.
//!
//! A tool is a library crate with `crate-type = ["cdylib"]`. It implements [`Tool`], and exports
//! that type with [`inject!`](crate::inject):
//!
//! ```no_run
//! use cupti_safe::activity::{Kind, StreamingTrace, Trace};
//! use cupti_safe::injection::{self, Result, Tool};
//!
//! struct Counter(StreamingTrace);
//!
//! impl Tool for Counter {
//!     fn start() -> Result<Self> {
//!         Ok(Self(Trace::builder().kinds([Kind::Kernel]).stream(|_| {})?))
//!     }
//!
//!     fn finish(self) -> Result {
//!         let kernels = self.0.finish()?.record_count();
//!         injection::report(format!("{kernels} kernels ran"));
//!         Ok(())
//!     }
//! }
//!
//! cupti_safe::inject!(Counter);
//! ```
//!
//! Set both `CUDA_INJECTION64_PATH` and `NVTX_INJECTION64_PATH` to the library's absolute path, and
//! run any program. The program's NVTX ranges then reach a trace as
//! [`Marker`](crate::activity::Marker) records: see [`nvtx`].
//!
//! # What the entry point does for the tool
//!
//! | If | Then |
//! | --- | --- |
//! | `start` or `finish` fails or panics | a message goes to stderr, and the program runs on |
//! | the program gets a signal | no thread of the tool takes it, since `start` runs with all signals blocked |
//! | the program returns from `main`, or calls `exit` | `finish` runs, after the exit handlers that can still use CUDA. It gets 10 s |
//! | the program calls `_exit` or `exec` | `finish` runs first. It gets 1 s |
//! | SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE or SIGABRT would end the program | `finish` runs, for up to 2 s, and then the signal ends the program |
//! | `finish` takes longer than it gets | a message goes to stderr, and the program ends |
//! | the program forks after CUDA has started | neither `finish` nor any callback runs in the child, which cannot use CUDA |
//! | the program forks before CUDA has started | each process that starts CUDA gets a tool of its own |
//!
//! Nothing can run after a segmentation fault or SIGKILL. To see the other endings, the entry point redirects
//! the program's calls of `_exit`, `exec`, `sigaction` and `signal` in memory. The program still
//! finds each signal's action as it left it.

mod entry;
pub mod nvtx;
mod shutdown;
mod stderr;
mod tool;
mod tool_thread;

#[doc(hidden)]
pub use entry::{on_cuda_start, on_nvtx_extension_start, on_nvtx_start};
pub(crate) use shutdown::awaited_by_finish;
pub use shutdown::{ExecOutlook, finish_now, is_exec_pending, is_exiting};
pub use stderr::report;
pub use tool::{Result, Tool};

/// Exports a [`Tool`](crate::injection::Tool) under the names that the CUDA driver and NVTX look
/// for. A library uses this macro once.
///
/// `inject!(MyTool, nvtx = MyHandler)` gives the program's NVTX calls to a
/// [`Handler`](crate::injection::nvtx::Handler) of your own.
#[doc(alias = "InitializeInjection")]
#[macro_export]
macro_rules! inject {
    ($tool:ty) => {
        $crate::inject!($tool, nvtx = $crate::injection::nvtx::Markers);
    };
    ($tool:ty, nvtx = $handler:ty) => {
        const _: () = {
            use ::std::ffi::c_int;

            // SAFETY: a library has one tool, so nothing else in it has these three names.
            #[unsafe(no_mangle)]
            extern "C" fn InitializeInjection() -> c_int {
                $crate::injection::on_cuda_start::<$tool, $handler>();
                1 // Whatever happened, the program goes on.
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn InitializeInjectionNvtx2(
                tables: $crate::sys::NvtxGetExportTableFunc_t,
            ) -> c_int {
                // SAFETY: only NVTX calls this function.
                unsafe { $crate::injection::on_nvtx_start::<$handler>(tables) }.into()
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn InitializeInjectionNvtxExtension(
                module: &$crate::sys::nvtxExtModuleInfo_t,
            ) -> c_int {
                // SAFETY: only NVTX calls this function.
                unsafe { $crate::injection::on_nvtx_extension_start::<$handler>(module) }.into()
            }
        };
    };
}
