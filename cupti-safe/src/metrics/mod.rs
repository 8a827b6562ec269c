//! What each chip can count, and in how many passes. None of this needs a GPU:
//! CUPTI carries the catalogue of every chip that it supports.
//!
//! ```no_run
//! use cupti_safe::metrics::Catalogue;
//!
//! let catalogue = Catalogue::for_chip("GH100")?;
//! for metric in catalogue.search("dram__bytes") {
//!     println!("{}: {}", metric.name(), metric.description());
//! }
//! let passes = catalogue.plan(["dram__bytes_read.sum", "ipc"])?.pass_count();
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! A [`Metric`], such as `dram__bytes_read`, is a family of values. The ones that
//! can be measured are its [`SubMetric`]s, such as `dram__bytes_read.sum`.
//!
//! # Naming what to measure
//!
//! A [`Plan`], the [range profiler](crate::range_profiler) and the
//! [sampler](crate::pm_sampling) take any of these, in any letter case:
//!
//! | Name | Stands for |
//! | --- | --- |
//! | `dram__bytes_read.sum.per_second` | that sub-metric |
//! | `dram__bytes_read` | the metric's [usual one](Catalogue::sub_metric) |
//! | `ipc` | what [nvprof](nvprof_names) meant by it |
//! | `memory` | the members of a [set](set_names) |
//! | `ipc, memory` | a list of those, with commas or spaces between |

mod catalogue;
mod hardware_unit;
mod host;
mod image;
mod metric;
mod plan;
mod planning;
mod quantity;
mod readings;
mod refusal;
mod shorthand;

pub use catalogue::{Catalogue, chips};
pub use hardware_unit::HardwareUnit;
pub(crate) use image::Image;
pub use metric::{Metric, MetricKind, SubMetric};
pub use plan::Plan;
pub(crate) use planning::Request;
pub use quantity::Quantity;
pub(crate) use readings::SavedValues;
pub use readings::{Reading, Readings};
pub use refusal::{Refusal, RefusalKind};
pub use shorthand::{nvprof_names, set_names};
