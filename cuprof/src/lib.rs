//! The insides of the `cuprof` command. There is no API here: use the command and its `--json`.
//!
//! `cuprof-agent` runs in the profiled program, `cuprof-format` reads and writes recordings, and
//! `cuprof-analysis` adds them up. This crate has the command line, recording, text, `top`,
//! the import and the exports.

#![deny(unsafe_code)]

mod cli;
mod counter_sharing;
mod diff;
mod doctor;
mod export;
#[cfg(test)]
mod fuzz;
mod import;
mod manual;
mod missing_program;
mod misuse;
mod options;
#[allow(unsafe_code)]
mod os;
mod pause;
mod permissions;
mod progress;
mod record;
mod recordings;
mod report;
mod screen;
mod subject;
mod table;
mod terminal;
mod top;
mod view;

#[doc(hidden)]
pub use cli::main;
