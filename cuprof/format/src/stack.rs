//! The host's call stacks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A function that was running, and the line that it had reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// What the frame stands for.
    pub kind: FrameKind,
    /// The function's name with its class or namespace, or the operation's name.
    pub function: Arc<str>,
    /// The source file, by its path on the machine that ran the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Arc<str>>,
    /// The line in that file, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The program or shared library that holds a native frame's code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<Arc<str>>,
    /// The line's [checksum](crate::SourceFiles::checksum), by which a reader can tell whether the
    /// file has changed there. Only the user's own lines have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u16>,
    /// The line's text, under `--source`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Arc<str>>,
}

/// What a [`Frame`] stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FrameKind {
    /// The frame is a Python function's.
    Python,
    /// The frame is a C, C++ or Rust function's.
    Native,
    /// The frame names an operation of a compiler, such as XLA or Inductor.
    Operation,
    /// The frames outside this one called `backward()`. The frames inside it are those of the
    /// forward pass whose gradient is being computed.
    Backward,
    /// The frame is a line of a kernel's source, and has no function. No stack has such a frame.
    Kernel,
    /// The frame is a remark, such as that frames were left out.
    #[default]
    #[serde(other)]
    Remark,
}

/// Paths that have one of these parts belong to an installed package, a language's own library, or
/// the system.
const LIBRARY_PATHS: [&str; 16] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/usr/include/",
    "/usr/lib/",
    "/usr/lib64/",
    "/include/c++/",
    "/targets/x86_64-linux/",
    "/targets/sbsa-linux/",
    "/usr/local/cuda",
    "/sysdeps/",
    "/rustc/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/tmpxft_",
];

impl Frame {
    /// Returns a frame that has no file.
    pub fn new(kind: FrameKind, function: impl Into<Arc<str>>) -> Self {
        Self {
            kind,
            function: function.into(),
            ..Self::default()
        }
    }

    /// Returns whether the frame's path shows that its code is not the user's own. That is so for
    /// installed packages and their commands, the system's files, and the code that Inductor writes.
    pub fn is_in_library(&self) -> bool {
        let Some(path) = self.file.as_deref().or(self.module.as_deref()) else {
            return true;
        };
        let is_in = |path: &str| {
            path.starts_with("/lib/")
                || path.starts_with("/lib64/")
                || LIBRARY_PATHS.iter().any(|part| path.contains(part))
        };
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let is_command = folder.ends_with("/bin") && !name.contains('.');
        is_in(path)
            || self.module.as_deref().is_some_and(is_in)
            || self.kind == FrameKind::Python && is_command
            || self.is_from_inductor()
    }

    /// Returns whether the frame is in a file that `torch.compile` wrote. Inductor names those `c`
    /// and a hash of 51 digits in base 32.
    #[doc(hidden)]
    pub fn is_from_inductor(&self) -> bool {
        let name = self
            .file
            .as_deref()
            .and_then(|path| path.rsplit('/').next());
        let hash = name.and_then(|name| name.strip_prefix('c')?.strip_suffix(".py"));
        let is_digit = |digit| matches!(digit, b'a'..=b'z' | b'2'..=b'7');
        hash.is_some_and(|hash| hash.len() == 51 && hash.bytes().all(is_digit))
    }
}

/// The most memory that PyTorch's tensors took at once on one GPU, and where they were allocated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TensorPeak {
    /// CUDA's number for the GPU in this process.
    pub device: u8,
    /// The tensors' total size.
    pub bytes: u64,
    /// What the stacks with the largest shares held at that moment.
    pub shares: Vec<Share>,
}

/// The memory that one stack held at a peak.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// The stack that allocated the memory, if that is known.
    pub stack: Option<u32>,
    /// The memory's size.
    pub bytes: u64,
}

/// Which of the host's frames are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StackDetail {
    /// No frame is recorded.
    #[default]
    None,
    /// Python's frames are recorded.
    Python,
    /// C, C++ and Rust frames are recorded too.
    Native,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_a_library_from_the_users_code() {
        let is_in_library = |file: &str| {
            let mut frame = Frame::new(FrameKind::Python, "f");
            frame.file = Some(file.into());
            frame.is_in_library()
        };
        for file in [
            "/opt/venv/lib/python3.12/site-packages/torch/_tensor.py",
            "/usr/lib/python3.12/threading.py",
            "/opt/venv/bin/torchrun",
            &format!("/tmp/torchinductor_me/ab/c{}.py", "ab3".repeat(17)),
        ] {
            assert!(is_in_library(file), "{file}");
        }
        for file in [
            "/home/me/lib/model.py",
            "/home/me/bin/train.py",
            "/library/a.py",
            "cfg.py",
        ] {
            assert!(!is_in_library(file), "{file}");
        }
    }
}
