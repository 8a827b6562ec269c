//! Hardware counters over time. A GPU's performance monitors (PM) take a sample at
//! a fixed interval, while the program runs as it always does.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use cupti_safe::Device;
//! use cupti_safe::pm_sampling::PmSampler;
//!
//! let mut sampler = PmSampler::builder(&Device::get(0)?)
//!     .metrics(["dram_read_bytes", "sm_efficiency"])
//!     .start()?;
//! for _ in 0..100 {
//!     std::thread::sleep(Duration::from_millis(100));
//!     for sample in sampler.read()?.samples() {
//!         println!("{:?}: {:?}", sample.end(), sample.readings());
//!     }
//! }
//! let the_rest = sampler.finish()?;
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! Samples are of the whole GPU, other processes' work included. Nothing can be
//! repeated, so the metrics have to fit in one pass. They are those of
//! [`Catalogue::for_sampling`](crate::metrics::Catalogue::for_sampling).
//!
//! A GPU has one set of counters. While a sampler exists, no other can start on that
//! GPU, nor can a [range profiler](crate::range_profiler), in this process or in another.

mod batch;
mod builder;
mod object;
mod sampler;

pub use batch::{Batch, Sample};
pub use builder::PmSamplerBuilder;
pub use sampler::PmSampler;
