//! Takes JSON values one by one from text of any length.
//!
//! serde_json parses a slice several times as fast as a reader. So the scanner keeps a window of the
//! text, and has serde_json parse each value from that.

use std::io::{self, Read};

use serde::de::DeserializeOwned;

const READ_BYTES: usize = 64 << 10;
/// The most text that one value may have.
const MAX_VALUE_BYTES: usize = 16 << 20;

/// What is wrong with the text. Each message goes on from the words "the trace".
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is cut short")]
    CutShort,
    #[error("is invalid at line {line} ({cause})")]
    Invalid { line: usize, cause: String },
    #[error("cannot be read to its end ({0})")]
    Unreadable(io::Error),
}

#[derive(Debug)]
pub struct Scanner<R> {
    text: R,
    window: Vec<u8>,
    /// How much of the window has been taken.
    taken: usize,
    /// How many lines ended before the window.
    earlier_lines: usize,
    /// An error of `text`, which waits until what came before it has been taken.
    error: Option<io::Error>,
}

impl<R: Read> Scanner<R> {
    pub fn new(text: R) -> Self {
        Self {
            text,
            window: Vec::new(),
            taken: 0,
            earlier_lines: 0,
            error: None,
        }
    }

    /// Skips white space, and returns the next byte, unless the text has ended.
    pub fn peek(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            self.taken = self.window.len() - self.window[self.taken..].trim_ascii_start().len();
            if self.taken < self.window.len() || !self.read_more()? {
                return Ok(self.window.get(self.taken).copied());
            }
        }
    }

    /// Takes `punctuation` if it comes next, and returns whether it did.
    pub fn accept(&mut self, punctuation: u8) -> Result<bool, Fault> {
        let is_next = self.peek()?.ok_or(Fault::CutShort)? == punctuation;
        self.taken += usize::from(is_next);
        Ok(is_next)
    }

    pub fn expect(&mut self, punctuation: u8) -> Result<(), Fault> {
        if self.accept(punctuation)? {
            Ok(())
        } else {
            Err(self.invalid(0, &format!("expected `{}`", char::from(punctuation))))
        }
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        loop {
            let rest = &self.window[self.taken..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
            match values.next() {
                // A number at the window's end may have more digits.
                Some(Ok(value)) if values.byte_offset() < rest.len() => {
                    self.taken += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() && !is_at_end(&error, rest) => {
                    let message = error.to_string();
                    let cause = message
                        .rsplit_once(" at line ")
                        .map_or(&*message, |(cause, _)| cause);
                    return Err(self.invalid(error.line().saturating_sub(1), cause));
                }
                _ if rest.len() > MAX_VALUE_BYTES => {
                    return Err(self.invalid(0, "a value has over 16 MiB"));
                }
                _ if !self.read_more()? => return Err(Fault::CutShort),
                _ => {}
            }
        }
    }

    /// Returns a fault that is so many lines after what has been taken.
    pub fn invalid(&self, later_lines: usize, cause: &str) -> Fault {
        Fault::Invalid {
            line: 1 + self.earlier_lines + count_lines(&self.window[..self.taken]) + later_lines,
            cause: cause.into(),
        }
    }

    /// Drops what has been taken, and at least doubles the rest. Returns false at the text's end.
    fn read_more(&mut self) -> Result<bool, Fault> {
        self.earlier_lines += count_lines(&self.window[..self.taken]);
        self.window.drain(..self.taken);
        self.taken = 0;
        let length = self.window.len();
        if self.error.is_none() {
            let mut more = (&mut self.text).take(READ_BYTES.max(length) as u64);
            self.error = more.read_to_end(&mut self.window).err();
        }
        match self.error.take_if(|_| self.window.len() == length) {
            Some(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(Fault::CutShort),
            Some(error) => Err(Fault::Unreadable(error)),
            None => Ok(self.window.len() > length),
        }
    }
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// Returns whether the error is at the end of `text`. serde_json calls a number that ends at its
/// point invalid, and not cut.
fn is_at_end(error: &serde_json::Error, text: &[u8]) -> bool {
    let last_line = text
        .rsplit(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    (error.line(), error.column()) >= (count_lines(text) + 1, last_line.len())
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_window_can_end_anywhere_in_a_value() -> Result<(), Fault> {
        let json = r#"{"a": [-1.5e+3, true, null], "é\u00e9\"": 12.25}"#;
        for padding in READ_BYTES - json.len() - 9..=READ_BYTES {
            let text = format!("{}{json} 1234.5 x", "\n".repeat(padding));
            let mut scanner = Scanner::new(text.as_bytes());
            assert_eq!(scanner.value::<Value>()?["éé\""], 12.25);
            assert_eq!(scanner.value::<f64>()?, 1234.5);

            let text = text + " ";
            let mut scanner = Scanner::new(text.as_bytes());
            scanner.peek()?;
            scanner.value::<IgnoredAny>()?;
            scanner.value::<IgnoredAny>()?;
            let fault = scanner.value::<IgnoredAny>().unwrap_err().to_string();
            assert_eq!(
                fault,
                format!("is invalid at line {} (expected value)", padding + 1)
            );
        }
        Ok(())
    }
}
