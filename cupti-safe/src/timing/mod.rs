//! Timing kernels by the GPU's own clock, in one call.
//!
//! ```no_run
//! use cupti_safe::timing::Timer;
//!
//! # fn time(context: &cupti_safe::Context, launch: impl Fn() -> anyhow::Result<()>) -> anyhow::Result<()> {
//! let times = Timer::new(context).flush_l2(true).measure(|| launch())?;
//! println!("{:?}", times.median());
//! # Ok(())
//! # }
//! ```
//!
//! A run's time is the sum of its kernels' durations, so two that overlap both count in full. The
//! time leaves out launching, the gaps between kernels, copies, memsets and whatever the host does.
//! The time comes from a [trace](crate::activity), so no other trace can be running. If a kernel
//! has no time, that is an error: no other clock ever stands in.

#[cfg(feature = "criterion")]
mod gpu_time;
mod l2_flush;
mod stopwatch;
mod timer;

#[cfg(feature = "criterion")]
pub use gpu_time::GpuTime;
pub use l2_flush::L2Flush;
pub use timer::{Timer, Times};
