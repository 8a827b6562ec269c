//! Exact counts for each instruction, such as how often it ran and for how many threads.
//!
//! CUPTI patches each kernel, as it is first launched, with code that counts. So no
//! hardware counter is involved, and the kernel runs many times slower.
//!
//! ```no_run
//! use cupti_safe::sass_metrics::SassProfiler;
//!
//! # fn launch_kernels() {}
//! # fn measure(context: &cupti_safe::Context) -> cupti_safe::Result<()> {
//! let profiler = SassProfiler::builder(context).metrics(["inst_executed"]).start()?;
//! launch_kernels();
//! for (address, counts) in profiler.finish()?.instructions() {
//!     println!("{}+{:#x} ran {} times", address.function(), address.offset(), counts[0]);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! CUPTI can do this only once in a process, and no other profiler of the process can
//! use the GPU meanwhile. A running [trace](crate::activity) of kernels would make every count 0, so
//! until the profiler ends it is [serial](crate::activity::Kind::SerialKernel), on every GPU.
//! [`cubin`](crate::cubin) leads from an address to its source line.

mod catalogue;
mod object;
mod profiler;

pub use catalogue::{SassMetric, metrics};
pub use profiler::{SassCounts, SassProfiler, SassProfilerBuilder};
