//! Python's frames, read from the interpreter's memory without the GIL.
//!
//! A thread that is inside a call of CUDA cannot change its own frames, so it reads them directly.
//! Another thread's frames change and are freed at any moment, so those are read through the
//! kernel, where a bad address is an error and not a crash.

mod code;
mod generations;
mod interpreter;
mod layout;
mod line_table;
mod walk;

use std::collections::hash_map::Entry;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::cache::{self, Fingerprint, Source};
use super::frame::OUTER_FRAMES;
use super::memory::{Checked, Direct, Memory, Snapshot};
use super::tree::{self, Part};
use super::{Frame, Stack};
use crate::{Result, ffi};
use interpreter::Interpreter;
use walk::{End, Instruction, RawFrame};

/// With more instructions than this, most are of code that has been freed, and all are forgotten.
const MAX_INSTRUCTIONS: usize = 50_000;

/// A frame that Python hides has no part.
type KnownFrames = FxHashMap<(Source, Instruction), Option<Part>>;

/// The frame of each instruction that has been seen. A sample can misread a frame, so what samples
/// have seen is kept apart. This lock is taken before the tree's.
static KNOWN_FRAMES: LazyLock<Mutex<KnownFrames>> = LazyLock::new(Mutex::default);

/// Returns the version of the Python that this process runs, such as `3.12.3`, or `None` if it has
/// no Python. The answer of the first call stands for the rest of the process.
///
/// If the interpreter's frames cannot be read, the error is [`UnknownPython`](crate::Error::UnknownPython).
pub fn python_version() -> Result<Option<&'static str>> {
    match Interpreter::find() {
        Ok(found) => Ok(found.as_ref().map(|python| &*python.version)),
        Err(error) => Err(error.clone()),
    }
}

/// Returns an address in the file that holds the interpreter.
pub fn address_in_interpreter() -> Option<usize> {
    Some(Interpreter::get()?.code_type)
}

pub fn own_stack() -> Stack {
    try_own_stack().unwrap_or_default()
}

#[inline]
fn try_own_stack() -> Option<Stack> {
    let python = Interpreter::get()?;
    let state = python.own_thread_state()?;
    if !python.is_intact(state) {
        // The state is a subinterpreter's, was made by another thread, or has been freed. A sample is
        // safe in each case.
        return PythonThread::current()?.try_sample();
    }
    // SAFETY: `own_top_frame` gives this thread's innermost frame. The thread is in this function,
    // so its frames stay as they are, and they keep their code objects and `self` alive.
    let memory = unsafe { Direct::new() };
    let top = python.own_top_frame(state)?;
    let mut fingerprint = Fingerprint::new(Source::OwnThread);
    let end = walk::frames(python.layout, &memory, top, |frame| {
        frame.instruction.add_to(&mut fingerprint);
    });
    fingerprint.add(end as u64, 0);
    Some(cache::get_or_insert_with(fingerprint, || {
        let mut frames = Vec::new();
        let end = walk::frames(python.layout, &memory, top, |frame| frames.push(frame));
        look_up(python, &memory, Source::OwnThread, &frames, end).unwrap_or_default()
    }))
}

/// A thread that runs Python, for another thread to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PythonThread {
    /// The address of the thread's `PyThreadState`.
    state: usize,
    id: usize,
}

impl PythonThread {
    /// Returns the calling thread, or `None` if Python does not know it.
    pub fn current() -> Option<Self> {
        let python = Interpreter::get()?;
        let state = python.own_thread_state()?;
        // SAFETY: the reason in `is_intact` holds here too.
        let id = unsafe { Direct::new() }.word(state + python.layout.state_id)?;
        Some(Self { state, id })
    }

    /// Returns the thread's Python frames as they are now. The thread is not stopped, so a frame
    /// that returns meanwhile can make a sample empty or, rarely, wrong.
    ///
    /// The stack is also empty once the thread has ended, and where a sandbox forbids
    /// `process_vm_readv`.
    pub fn sample(self) -> Stack {
        self.try_sample().unwrap_or_default()
    }

    fn try_sample(self) -> Option<Stack> {
        let (python, memory) = (Interpreter::get()?, Checked::new());
        // A state that has been freed may be another thread's by now.
        let id = memory.word(self.state + python.layout.state_id)?;
        if python.is_finalizing() || id != self.id {
            return None;
        }
        let walk = || {
            let (memory, mut frames) = (Snapshot::new(), Vec::new());
            let top = walk::top_frame(python.layout, &memory, self.state)?;
            let end = walk::frames(python.layout, &memory, top, |frame| frames.push(frame));
            Some((frames, end))
        };
        // A generator that yields during a walk loses its caller, and would seem to be the outermost
        // frame. That is unlikely to happen twice.
        let ((earlier, _), (frames, end)) = (walk()?, walk()?);
        if matches!(end, End::Outermost) && earlier.last()?.address != frames.last()?.address {
            return None;
        }
        let mut fingerprint = Fingerprint::new(Source::OtherThread);
        for frame in &frames {
            frame.instruction.add_to(&mut fingerprint);
        }
        fingerprint.add(end as u64, 0);
        Some(cache::get_or_insert_with(fingerprint, || {
            look_up(python, &memory, Source::OtherThread, &frames, end).unwrap_or_default()
        }))
    }
}

/// Reads the names and lines of `frames`, which come from the innermost. Returns `None` if any of
/// them makes no sense.
#[cold]
fn look_up(
    python: &Interpreter,
    memory: &impl Memory,
    source: Source,
    frames: &[RawFrame],
    end: End,
) -> Option<Stack> {
    let mut parts = match end {
        End::Outermost => Vec::new(),
        End::TooDeep => vec![tree::lock().frame(Frame::label(OUTER_FRAMES))],
        End::Unreadable => return None,
    };
    let mut known = ffi::lock(&KNOWN_FRAMES);
    if known.len() > MAX_INSTRUCTIONS {
        known.clear();
    }
    for frame in frames.iter().rev() {
        parts.extend(match known.entry((source, frame.instruction)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let described = code::describe(python, memory, frame)?;
                let is_shown = !code::is_shim(&described);
                *new.insert(is_shown.then(|| tree::lock().frame(described)))
            }
        });
    }
    Some(tree::lock().stack_of(parts))
}
