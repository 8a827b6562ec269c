//! Printing. Names come from the profiled program, and must not act on the terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;

/// Returns whether this is a control character, or one that breaks a line or reverses its
/// direction.
fn is_dangerous(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` as one line that cannot act on a terminal.
pub fn escaped(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if is_dangerous(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Escapes a message of several lines, and indents all but the first.
pub fn paragraph(text: &str) -> String {
    text.lines().map(escaped).collect::<Vec<_>>().join("\n  ")
}

/// Tells the user something, on stderr: stdout is the program's.
pub fn say(message: impl Display) {
    print_to_stderr(&format!("cuprof: {}\n", paragraph(&message.to_string())));
}

/// Prints to stderr, and ignores a failure: there is nobody to tell, and the exit status has to
/// stay the program's.
pub fn print_to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn print(text: &str) -> Result<()> {
    check_printed(io::stdout().write_all(text.as_bytes()))
}

/// Flushes stdout after a write. A closed pipe is no error, so `| head` ends quietly.
pub fn check_printed(written: io::Result<()>) -> Result<()> {
    match written.and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot print"),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(escaped_json(&serde_json::to_string_pretty(value)?) + "\n"))
}

/// Escapes the dangerous characters that serde leaves, since JSON allows them. They can stand only
/// inside strings.
pub fn escaped_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && is_dangerous(character) {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}
