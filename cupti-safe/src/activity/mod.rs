//! Tracing: a record of each kernel, copy, memset and API call, with its times.
//!
//! ```no_run
//! use cupti_safe::activity::{Kind, Record, Trace};
//!
//! # fn run_and_wait_for_the_gpu() {}
//! let trace = Trace::builder().kinds([Kind::Kernel, Kind::Memcpy]).start()?;
//! run_and_wait_for_the_gpu();
//! let log = trace.finish()?;
//!
//! for record in log.records() {
//!     match record {
//!         Record::Kernel(kernel) => println!("{} on {}", kernel.name(), kernel.grid()),
//!         Record::Memcpy(copy) => println!("{} bytes {}", copy.bytes(), copy.direction()),
//!         _ => {}
//!     }
//! }
//! println!("lost: {}", log.loss());
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! CUPTI writes records into buffers that we give it. A [`Record`] is a view into one: reading a
//! record copies and allocates nothing.
//!
//! A [`Trace`] keeps every buffer until it finishes. For a long run, a
//! [`StreamingTrace`] hands each to your code as it fills, in bounded memory.
//!
//! # Stopping while other threads run
//!
//! A trace may stop while other threads are in CUDA. CUPTI needs help with that, so a trace has
//! [callbacks](crate::callback) of its own while it runs:
//!
//! - A stop in the middle of a copy or a memset can crash a later trace. CUPTI 13.0 does this, and the
//!   other releases are suspect. So a trace of copies or memsets waits for those calls as it stops. It
//!   holds back new ones for 50 ms, lets them through, and tries again. If a call does not return in 5 s,
//!   CUPTI goes on recording copies until a later trace can switch them off, and that trace may get their
//!   records. A start waits only 1 ms, and does not record a copy that is still under way then.
//! - Before 13.0 Update 1, CUPTI can deadlock with the launch of a graph. Before 13.0, it can also
//!   deadlock with the load of a module, which a kernel's first launch may do. So a trace of kernels
//!   waits for such calls as it stops, and holds back new ones. If a call does not return in
//!   5 s, or another tool has the callbacks, the trace ends all the same. CUPTI then goes on
//!   recording kernels, which are discarded, until a later trace can switch them off.
//! - Before 12.6 and from 13.0, a graph's later launches overwrite the times of its kernels that
//!   were running at the stop. So if the program has launched graphs, a trace of kernels holds back
//!   new launches of graphs until the running work has finished. It waits up to 5 s for the
//!   launches that are under way, and then up to 5 s for that work.
//! - From 12.8 to 13.4, a call that is under way may pass its correlation id on to all the later
//!   calls of its thread. A callback prevents that, so the trace waits 20 ms for those calls.
//!   If one takes longer, the callbacks last until a later trace ends, or until
//!   [`TraceGuards::release_subscription`].
//!
//! If another tool has the callbacks, the trace cannot wait for copies, so stop it while no other thread
//! copies. A trace [until exit](TraceBuilder::until_exit) starts its callbacks only as it stops. A trace of
//! [`Kind::InternalLaunch`] starts its callbacks for copies just as late. A [`TraceGuards`] starts the
//! callbacks earlier.
//!
//! Under every release, a trace ends with a forced flush, which can return a buffer while another
//! thread is writing to it. So the trace reads a copy of each such buffer. The buffers themselves
//! stay allocated, so that those threads can finish their records. Each forced flush first frees all
//! but the latest 16 MiB of those buffers.

mod batch;
mod buffer;
mod buffer_callbacks;
mod builder;
mod call_filter;
mod enabling;
mod exit;
mod external;
pub(crate) mod flush;
mod forced_buffers;
mod guards;
mod held;
mod kind;
mod loss;
mod other_tools;
mod pool;
mod record;
mod request;
mod serial;
mod session;
mod setting;
mod stepping;
mod streaming;
mod trace;

pub use batch::Batch;
pub(crate) use buffer::Buffer;
pub use builder::TraceBuilder;
pub(crate) use enabling::hides_graph_nodes;
pub use external::{ExternalScope, ExternalSlot};
pub(crate) use forced_buffers::complete_buffer;
pub use guards::TraceGuards;
pub(crate) use guards::release_guards;
pub use kind::Kind;
pub use loss::Loss;
pub(crate) use other_tools::has_other_tracer;
pub use record::*;
pub(crate) use serial::SerialKernels;
pub use setting::Setting;
pub use streaming::{StreamingTrace, Summary};
pub use trace::{Trace, TraceLog};
