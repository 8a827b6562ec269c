//! What an OpenACC program's directives did, whichever compiler built it.
//!
//! ```no_run
//! use cupti_safe::activity::{Kind, Trace};
//! use cupti_safe::openacc::OpenAccTrace;
//!
//! # fn run_openacc_code() {}
//! let trace = OpenAccTrace::start(Trace::builder().kinds([Kind::Kernel]))?;
//! run_openacc_code();
//! for event in trace.finish()?.events() {
//!     println!("{}: {:?}", event.action(), event.duration());
//! }
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! An OpenACC runtime tells tools what it does through the standard `acc_prof`
//! interface. CUPTI listens to NVIDIA's runtime, and makes records of that. It refuses
//! GCC's, so there we listen ourselves. Both give [`Event`]s, but GCC's leaves some
//! out, such as waits, and does not tell where a directive is.
//!
//! NVIDIA's runtime is not verified on hardware.

mod acc_prof;
mod event;
mod runtime;
mod trace;

pub use crate::activity::OpenAccAction;
pub use event::Event;
pub use runtime::Runtime;
pub use trace::{OpenAccLog, OpenAccTrace};
