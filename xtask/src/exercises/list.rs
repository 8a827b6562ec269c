//! The exercises, and what each one runs on in place of a GPU.

use anyhow::{Result, bail};

#[derive(Clone, Copy)]
pub struct Exercise {
    pub name: &'static str,
    pub input: Input,
}

/// What an exercise runs on. Each path starts at the root of the workspace.
#[derive(Clone, Copy)]
pub enum Input {
    /// The program reads its own files.
    OwnFiles,
    /// The program reads the metrics of the real CUPTI.
    Catalogue,
    /// The program runs once for each of these files, which it reads from standard input.
    Stdin(&'static [&'static str]),
    /// The program replays this capture.
    Replay(&'static str),
    /// The program runs under `cupti-host run`.
    HostRun,
    /// The exercise is a library, and `cupti-host replay` feeds it this capture.
    HostReplay(&'static str),
}

/// The exercises are in the book's order.
const EXERCISES: [(&str, Input); 10] = [
    ("which_chips", Input::Catalogue),
    ("single_passes", Input::Catalogue),
    (
        "busy_time",
        Input::Stdin(&[
            "book/src/output/cupti-13/activity_trace.txt",
            "examples/exercises/busy_time.txt",
        ]),
    ),
    ("longest_line", Input::OwnFiles),
    (
        "pinned_copies",
        Input::Replay("captures/pinned_copies.json"),
    ),
    ("find_leak", Input::HostRun),
    (
        "partial_warps",
        Input::Replay("captures/partial_warps.json"),
    ),
    ("self_time", Input::OwnFiles),
    ("idle_streams", Input::OwnFiles),
    ("queue_time", Input::HostReplay("captures/nvtx_ranges.json")),
];

/// Returns the exercise of this name. The error lists the names that make's `target` takes.
pub fn find(name: &str, target: &str) -> Result<Exercise> {
    if let Some(&(name, input)) = EXERCISES.iter().find(|(known, _)| *known == name) {
        return Ok(Exercise { name, input });
    }
    let problem = match name {
        "" => "no exercise is named".into(),
        _ => format!("there is no exercise called {name:?}"),
    };
    let names = EXERCISES.map(|(name, _)| name).join("\n    ");
    bail!("{problem}\n  Use `make {target} NAME=NAME`, with one of these:\n    {names}")
}
