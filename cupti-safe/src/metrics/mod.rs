//! What each chip can count. None of this needs a GPU: CUPTI carries the
//! catalogue of every chip that it supports.
//!
//! ```no_run
//! use cupti_safe::metrics::Catalogue;
//!
//! let catalogue = Catalogue::for_chip("GH100")?;
//! for metric in catalogue.search("dram__bytes") {
//!     println!("{}: {}", metric.name(), metric.description());
//! }
//! let passes = catalogue.passes(["dram__bytes_read.sum", "sm__throughput"])?;
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! A [`Metric`], such as `dram__bytes_read`, is a family of values. The ones that
//! can be measured are its [`SubMetric`]s, such as `dram__bytes_read.sum`.

mod catalogue;
mod hardware_unit;
mod host;
mod metric;

pub use catalogue::{Catalogue, chips};
pub use hardware_unit::HardwareUnit;
pub(crate) use host::take_turn;
pub use metric::{Metric, MetricKind, SubMetric};
