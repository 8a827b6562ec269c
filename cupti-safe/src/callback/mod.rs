//! Callbacks: your code runs inside the program's CUDA calls, as they happen.
//!
//! ```no_run
//! use std::time::Instant;
//!
//! use cupti_safe::Functions;
//! use cupti_safe::callback::Callbacks;
//!
//! # fn run() {}
//! let callbacks = Callbacks::builder()
//!     .on_call(
//!         Functions::launches(),
//!         |_| Instant::now(),
//!         |call, entered| println!("{} took {:?}", call.name(), entered.elapsed()),
//!     )
//!     .start()?;
//! run();
//! callbacks.finish()?;
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! A handler runs on the thread that made the call, and holds that thread up. The handler runs
//! under no lock of ours, but under any that the program holds around the call, so it must not take
//! one of those. CUDA and NVTX calls that a handler makes reach no handler.
//!
//! CUPTI allows a process one subscriber. We are that one, and pass each event to
//! every running [`Callbacks`], so any number of those can run at once.

mod arguments;
mod call;
mod dispatch;
mod handlers;
mod listeners;
mod module;
mod nesting;
mod notice;
mod nvtx_event;
mod presence;
mod resource;
mod session;
mod subscription;
mod synchronized;
mod tracker;
mod watch;

pub use arguments::{
    AllocateArguments, Arguments, FreeArguments, LaunchArguments, MemcpyArguments,
    VirtualMemoryArguments,
};
pub use call::Call;
pub use module::Module;
pub(crate) use nesting::{for_the_caller, forbids_flushing, is_in_handler, unobserved};
pub use notice::{Notice, Severity};
pub use nvtx_event::{NvtxAction, NvtxEvent};
pub use resource::{NodeType, ResourceAction, ResourceEvent};
pub use session::{Callbacks, CallbacksBuilder};
pub(crate) use subscription::{is_subscribed, unsubscribe_if_unused, warm_allocator};
pub use synchronized::Synchronized;
pub(crate) use tracker::{Dependant, ModuleChange, TrackedContext};
pub(crate) use watch::ModuleWatch;
