//! How a recording describes a process.

use std::env;
use std::ffi::OsStr;

/// Where launchers put a process's rank. torchrun's comes first, as it runs under the others.
const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];
const MAX_COMMAND_CHARACTERS: usize = 4096;

pub fn own_rank() -> Option<u32> {
    let read = |name| env::var(name).ok()?.trim().parse().ok();
    RANK_VARIABLES.into_iter().find_map(read)
}

/// Quoted as for a shell. A long one is cut.
pub fn command_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let quoted = words.into_iter().map(|word| quoted(word.as_ref()));
    let line = Vec::from_iter(quoted).join(" ");
    line.chars().take(MAX_COMMAND_CHARACTERS).collect()
}

fn quoted(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let is_plain =
        |character: char| character.is_alphanumeric() || "-_./=:,+@%".contains(character);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
