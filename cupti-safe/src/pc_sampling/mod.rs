//! Where a kernel's time goes, instruction by instruction, and why.
//!
//! Every so many cycles, each SM picks one of its warps, and notes its program
//! counter (PC) and what it is waiting for.
//!
//! ```no_run
//! use cupti_safe::cubin::ModuleCapture;
//! use cupti_safe::pc_sampling::PcSampler;
//!
//! # fn load_and_launch_kernels() {}
//! # fn measure(context: &cupti_safe::Context) -> cupti_safe::Result<()> {
//! let modules = ModuleCapture::start()?;
//! let sampler = PcSampler::builder(context).start()?;
//! load_and_launch_kernels();
//! let (samples, cubins) = (sampler.finish()?, modules.finish()?);
//! for (address, stalls) in samples.instructions() {
//!     println!("{:?}: {}", cubins.source_line(address), stalls.total());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! PC sampling uses the GPU's one set of counters, so it excludes a [range
//! profiler](crate::range_profiler) and a [PM sampler](crate::pm_sampling). A sampler also has to
//! know which modules are unloaded, so from its first start on, this crate stays subscribed to
//! [callbacks](crate::callback).

mod buffer;
mod lines;
mod object;
mod sampler;
mod samples;
mod stale;
mod stall;

pub use lines::FunctionSamples;
pub use sampler::{Mode, PcSampler, PcSamplerBuilder};
pub use samples::Samples;
pub(crate) use stale::watch as watch_modules;
pub use stall::{StallReason, Stalls};
