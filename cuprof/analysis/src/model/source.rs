//! A line of source code, as the report's rows name it.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use cuprof_format::{Frame, SourceFiles};
use serde::ser::{Serialize, SerializeStruct, Serializer};

/// A line, or a function whose lines are unknown. The default stands for no stack at all.
#[derive(Clone, Debug, Default)]
pub struct Source(Option<Arc<Frame>>);

impl Source {
    pub fn of(frame: Option<&Frame>) -> Self {
        Self(frame.cloned().map(Arc::new))
    }

    pub fn frame(&self) -> Option<&Frame> {
        self.0.as_deref()
    }

    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the line's text, if the recording has that or the report has found it in the file.
    pub fn text(&self) -> Option<&str> {
        self.frame()?.text.as_deref()
    }

    pub(crate) fn read_text(&mut self, files: &mut SourceFiles) {
        if let Some(frame) = &mut self.0
            && let Some(text) = files.recorded_text(frame)
        {
            Arc::make_mut(frame).text = Some(text.into());
        }
    }

    /// Functions that share a line, as a lambda does with its caller, share its row.
    fn key(&self) -> Option<(Option<&str>, Option<u32>, Option<&str>)> {
        let frame = self.frame()?;
        let function = frame.line.is_none().then_some(&*frame.function);
        Some((
            frame.file.as_deref().or(frame.module.as_deref()),
            frame.line,
            function,
        ))
    }
}

/// Shows `model.py:12`, or the function if its line is unknown. `{:#}` adds the folder that the file is in.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(frame) = self.frame() else {
            return write!(f, "(no stack)");
        };
        let Some((path, line)) = frame.file.as_deref().zip(frame.line) else {
            return write!(f, "{}", frame.function);
        };
        let slash = path.rmatch_indices('/').nth(f.alternate().into());
        write!(
            f,
            "{}:{line}",
            &path[slash.map_or(0, |(index, _)| index + 1)..]
        )
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let frame = self.frame();
        let function = frame.map(|frame| &*frame.function);
        let mut fields = serializer.serialize_struct("Source", 4)?;
        fields.serialize_field("file", &frame.and_then(|frame| frame.file.as_deref()))?;
        fields.serialize_field("line", &frame.and_then(|frame| frame.line))?;
        fields.serialize_field("function", &function.filter(|name| !name.is_empty()))?;
        fields.serialize_field("text", &self.text())?;
        fields.end()
    }
}

impl Ord for Source {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Source {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Source {}
