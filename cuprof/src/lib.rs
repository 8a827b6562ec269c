//! The insides of the `cuprof` command. There is no API here: use the command and its `--json`.
//!
//! ```text
//! the program                      cuprof record                  anywhere
//! CUDA -> CUPTI -> guest -- link --> record -> a file's format --> scan -> report, export, diff
//! ```

#![deny(unsafe_code)]

mod bound;
mod cli;
mod clock;
mod command_line;
mod diff;
mod doctor;
mod export;
mod format;
#[cfg(test)]
mod fuzz;
mod guest;
mod link;
mod misuse;
#[allow(unsafe_code)]
mod os;
mod pause;
mod permissions;
mod process;
mod record;
mod report;
mod scan;
mod symbol;
mod table;
mod terminal;
mod units;

#[doc(hidden)]
pub use cli::main;
