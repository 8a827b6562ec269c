//! Machine code, and the source lines that it came from.
//!
//! A *cubin* is a module compiled for one generation of GPU. Its instructions are
//! called SASS. [PC sampling](crate::pc_sampling) and [SASS metrics](crate::sass_metrics)
//! give an [`Address`] in one, and the cubin's line table leads from there to the source.
//!
//! A [`ModuleCapture`] keeps the cubins of a running program. One from a file needs no GPU:
//!
//! ```no_run
//! use cupti_safe::cubin::Cubin;
//!
//! let cubin = Cubin::new(std::fs::read("kernels.cubin")?)?;
//! for function in cubin.functions() {
//!     for offset in function.offsets() {
//!         println!("{offset:#x}: {:?}", cubin.source_line(function.name(), offset)?);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod capture;
mod elf;
mod file;
mod line_table;
mod source_line;

pub use address::Address;
pub(crate) use address::as_pairs;
pub use capture::{Cubins, ModuleCapture};
pub use elf::Function;
pub use file::Cubin;
pub(crate) use file::crc_of;
pub use source_line::SourceLine;
