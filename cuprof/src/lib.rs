//! The insides of the `cuprof` command. There is no API here: use the command and its `--json`.
//!
//! ```text
//! the program                      cuprof record                  cuprof report
//! CUDA -> CUPTI -> guest -- link --> record -> a file's format --> report
//! ```

#![deny(unsafe_code)]

mod cli;
mod clock;
mod doctor;
mod format;
mod guest;
mod link;
#[allow(unsafe_code)]
mod os;
mod process;
mod record;
mod report;
mod terminal;

#[doc(hidden)]
pub use cli::main;
