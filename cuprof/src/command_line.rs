//! How a recording stores a command line.

use std::ffi::OsStr;

const MAX_COMMAND_CHARACTERS: usize = 4096;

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
