//! The Event and Metric APIs: counters for Volta and older GPUs, under CUPTI 12.
//!
//! **Not verified on hardware.** This module is tested against a fake CUPTI. On a newer GPU or
//! CUPTI, everything here fails with [`Error::LegacyUnsupported`](crate::Error::LegacyUnsupported).
//!
//! ```no_run
//! use cupti_safe::legacy::Counters;
//!
//! # fn count(context: &cupti_safe::Context, launch: impl Fn()) -> cupti_safe::Result<()> {
//! let mut counters = Counters::builder(context).events(["warps_launched"]).open()?;
//! let counts = loop {
//!     counters.start()?;
//!     launch();
//!     if let Some(counts) = counters.stop()? {
//!         break counts;
//!     }
//! };
//! println!("{:?}", counts.event("warps_launched")?.normalized());
//! # Ok(())
//! # }
//! ```
//!
//! An **event** is a raw counter. It belongs to a **domain**, which has an **instance** for
//! each copy of its hardware, such as each SM. A **metric** is worked out from events.
//!
//! A process that has used this module cannot use the newer counter APIs.

mod catalogue;
mod counters;
mod counts;
mod groups;
mod query;

pub use catalogue::{Catalogue, Domain, Event, Metric, ValueKind};
pub use counters::{Counters, CountersBuilder};
pub use counts::{Count, Counts, Value};
