//! Hardware counters, read over a kernel or over a phase of a program.
//!
//! ```no_run
//! use cupti_safe::range_profiler::RangeProfiler;
//!
//! # fn launch_kernels() {}
//! # fn measure(context: &cupti_safe::Context) -> cupti_safe::Result<()> {
//! let profiler = RangeProfiler::builder(context)
//!     .metrics(["dram__bytes_read.sum", "ipc"])
//!     .start()?;
//! launch_kernels();
//! let profile = profiler.finish()?;
//! assert_eq!(profile.dropped_ranges(), 0, "raise `max_ranges`");
//! for kernel in profile.ranges() {
//!     println!("{} instructions per cycle", kernel.readings().value("ipc")?);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A *range* is the stretch of work that counts are taken over. A GPU counts only so
//! much at once, so a range may have to run several times, each a *pass*.
//!
//! | Ranges | Who repeats the work | Use |
//! | --- | --- | --- |
//! | each kernel | CUPTI, which restores the GPU's memory in between | [`RangeProfiler`] |
//! | chosen launches, in any context | CUPTI, in the same way | [`LaunchProfiler`] |
//! | each kernel | you | [`UserReplay`] with [`RangeMode::Kernels`] |
//! | named by you, and nested | you | [`UserReplay`] with [`RangeMode::Named`] |
//!
//! Where each kernel is a range, kernels run one at a time, so those that wait for
//! each other never end. Launching a graph is then an error: put it in a named range. To
//! notice one, the profiler needs [callbacks](crate::callback), which another tool may have.
//!
//! To count a metric with `sass` in its name, such as those behind `flop_count_sp`, CUPTI
//! changes the kernels' code, and can then crash at a launch after a module is unloaded. So
//! such a launch ends the profiler with [`ModuleUnloaded`](crate::Error::ModuleUnloaded),
//! unless it was paused and [resumed](RangeProfiler::resume) in between. An unload
//! waits for the launches that are under way.
//!
//! Restoring the GPU's memory would undo what another thread copies meanwhile. So where CUPTI
//! repeats kernels, a launch waits for other threads' copies and memsets, and they wait for it.
//! A [`LaunchBarrier`] does that. It cannot hold back the host's own writes to pinned or managed
//! memory, which CUPTI restores too.
//!
//! A [trace](crate::activity) of kernels cannot start while a profiler measures, and one
//! that is running gets no true times for them. Ask for `gpu__time_duration` instead. With a
//! `sass` metric under CUPTI 13.2 and later, that trace is serial meanwhile, on every GPU, and can
//! miss what is launched on another.
//!
//! A GPU has one set of counters. While a profiler exists, no other can start on that
//! GPU, nor can a [sampler](crate::pm_sampling), in this process or in another.

mod barrier;
mod builder;
mod kernel_replay;
mod launches;
mod object;
mod profile;
mod session;
mod tree;
mod unloads;
mod user_replay;

#[doc(hidden)]
pub use barrier::ExclusiveAccess;
pub use barrier::LaunchBarrier;
pub use builder::RangeProfilerBuilder;
pub use kernel_replay::RangeProfiler;
pub(crate) use launches::stop_measuring_launches;
pub use launches::{Candidate, Launch, LaunchProfiler, LaunchProfilerBuilder, Method};
pub use profile::{Profile, Range};
pub use user_replay::{Pass, RangeMode, UserReplay};
