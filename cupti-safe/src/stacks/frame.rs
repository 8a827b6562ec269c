//! One frame of a stack.

use std::fmt;
use std::sync::Arc;

/// This label stands for the outer frames of a stack that is too deep.
pub(super) const OUTER_FRAMES: &str = "(outer frames)";
/// A longer name or path is cut.
pub(super) const MAX_CHARACTERS: usize = 1024;

/// A function that was running, and the line that it had reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub(super) language: Language,
    pub(super) function: Arc<str>,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: Option<u32>,
    pub(super) module: Option<Arc<str>>,
}

/// What kind of code a [`Frame`] is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// The frame is Python's.
    Python,
    /// The frame is in compiled code, such as C, C++ or Rust.
    Native,
    /// The frame is in no code. It comes from [`Stack::label`](super::Stack::label), or stands for
    /// frames that were left out.
    None,
}

impl Frame {
    pub(super) fn label(text: &str) -> Self {
        Self {
            language: Language::None,
            function: shortened(text),
            file: None,
            line: None,
            module: None,
        }
    }

    /// Returns what kind of code the frame is in.
    pub fn language(&self) -> Language {
        self.language
    }

    /// Returns the function's name with its class or namespace, such as `Block.forward` or
    /// `at::native::add`. Before Python 3.11, only a method that is called `forward` or `__call__`
    /// has its class. A native function with no symbol is named by its address in its module.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// Returns the source file. Native code has one only if it was compiled with debug information.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// Returns the line in that file, counted from 1.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    /// Returns the path of the program or shared library that holds a native frame's code.
    pub fn module(&self) -> Option<&str> {
        self.module.as_deref()
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.function.len() + self.file().map_or(0, str::len)
    }
}

pub(super) fn shortened(text: &str) -> Arc<str> {
    let text: String = text.chars().take(MAX_CHARACTERS).collect();
    text.into()
}

/// Shows the frame as `function (file:line)`, or with its module if the file is unknown.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file().or(self.module()), self.line) {
            (Some(file), Some(line)) => write!(f, "{} ({file}:{line})", self.function),
            (Some(file), None) => write!(f, "{} ({file})", self.function),
            (None, _) => write!(f, "{}", self.function),
        }
    }
}
