//! The built `overhead`, with the real cuprof and workloads, over the fake CUPTI and `stand-ins/`.
//! No test judges a time that was measured.

mod client;
mod running;
mod tables;

use std::process::Command;

use tempfile::TempDir;

fn overhead(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_overhead"));
    command.args(arguments.split_whitespace());
    command.current_dir(folder);
    command
}

/// Returns the cells after `first` in each row of the tables that starts with `first`.
fn rows<'a>(tables: &'a str, first: &[&str]) -> Vec<Vec<&'a str>> {
    let cells = |line: &'a str| {
        line.trim_matches('|')
            .split('|')
            .map(str::trim)
            .collect::<Vec<_>>()
    };
    let rows = tables
        .lines()
        .map(cells)
        .filter(|row| row.starts_with(first));
    rows.map(|row| row[first.len()..].to_vec()).collect()
}

#[track_caller]
fn row<'a>(tables: &'a str, first: &[&str]) -> Vec<&'a str> {
    let mut rows = rows(tables, first);
    assert_eq!(rows.len(), 1, "rows of {first:?} in:\n{tables}");
    rows.remove(0)
}
