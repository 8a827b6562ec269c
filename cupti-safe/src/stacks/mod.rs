//! Takes the host's call stack, so that GPU work can be charged to a line of source code.
//!
//! A [`Stack`] is a small id. Taking one is quick enough for every launch, and equal stacks have
//! equal ids. Look up its [frames](Stack::frames) later, away from the launch.
//!
//! ```no_run
//! use std::sync::mpsc;
//!
//! use cupti_safe::Functions;
//! use cupti_safe::callback::{Call, Callbacks};
//! use cupti_safe::stacks::Stack;
//!
//! # fn run_the_program() {}
//! let (sender, launches) = mpsc::channel();
//! let on_entry = move |call: &Call| sender.send((call.correlation_id(), Stack::native()));
//! let callbacks = Callbacks::builder()
//!     .on_call(Functions::driver_launches(), on_entry, |_, _| {})
//!     .start()?;
//! run_the_program();
//! callbacks.finish()?;
//! for (id, stack) in launches {
//!     println!("launch {id} came from:");
//!     for frame in stack.frames() {
//!         println!("    {frame}");
//!     }
//! }
//! # Ok::<(), cupti_safe::Error>(())
//! ```
//!
//! # Python
//!
//! Python's frames are read from the interpreter's memory. The GIL is never taken, since a launch
//! may hold a lock that the GIL's owner is waiting for. This works with CPython 3.9 to 3.14, except
//! for free-threaded builds. [`python_version`] says whether the process's interpreter is one of those.
//!
//! The first use in a Python process wraps the destructor of Python's code objects, in order to
//! learn when an address is reused. From then on, the library that holds this crate stays loaded.
//!
//! # Limits
//!
//! A stack has the innermost 512 Python frames and the innermost 256 native ones. Stacks are kept
//! until the process ends, in about 50 MiB at most. [`is_full`] says when that memory has run out.
//! The symbols of each library that [`Stack::frames`] has read come on top of that.
//!
//! - In a process that was forked after the first stack was taken, stacks have no frames.
//! - A native function with no table for unwinding can hide its caller.
//! - Until Python 3.11, a thread in a subinterpreter shows only its frames in the main one.
//! - A program that embeds Python must not hand a thread's first `PyThreadState` to another thread,
//!   as it must not with `PyGILState_Ensure`. If the other thread deletes that state, the first
//!   thread's stacks are empty or another thread's, provided that malloc has not unmapped the memory.

mod cache;
mod forks;
mod frame;
pub(crate) mod memory;
mod native;
mod python;
mod tree;

pub use frame::{Frame, Language};
pub use python::{PythonThread, python_version};
pub use tree::is_full;

use cache::Fingerprint;
use tree::Part;

/// A call stack. The default is the empty stack, which has no frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stack(u32);

impl Stack {
    /// The stack that has no frames.
    pub const EMPTY: Self = Self(0);

    /// How many bits a stack's [number](Self::get) needs at most.
    #[doc(hidden)]
    pub const BITS: u32 = 20;

    /// Returns the calling thread's Python frames. The stack is empty if the thread runs no Python,
    /// or if the interpreter is unknown or is shutting down.
    ///
    /// A stack that has been seen before takes no lock and no allocation.
    pub fn python() -> Self {
        python::own_stack()
    }

    /// Returns the calling thread's C, C++ and Rust frames. In a callback's handler, the stack ends
    /// where the program called the CUDA driver. On a thread that runs Python, the stack has
    /// Python's frames, and then the native frames that the innermost of those has called.
    ///
    /// Threads take turns in this function.
    #[inline(never)]
    pub fn native() -> Self {
        let python = Self::python();
        let interpreter = python::address_in_interpreter().filter(|_| !python.is_empty());
        python.join(native::callers(native::registers(), interpreter))
    }

    /// Returns a stack of one frame that stands for no code, such as a framework's operation.
    /// [`join`](Self::join) adds it to another stack.
    pub fn label(text: &str) -> Self {
        let fingerprint = Fingerprint::of_bytes(text.as_bytes());
        cache::get_or_insert_with(fingerprint, || {
            let mut tree = tree::lock();
            let frame = tree.frame(Frame::label(text));
            tree.push(Self::EMPTY, frame)
        })
    }

    /// Returns the stack that has `inner` called from this stack's innermost frame. Use it where one
    /// thread works on behalf of another.
    #[must_use]
    pub fn join(self, inner: Self) -> Self {
        if self.is_empty() || inner.is_empty() {
            return self.max(inner);
        }
        let mut fingerprint = Fingerprint::new(cache::Source::Join);
        fingerprint.add(self.0.into(), inner.0.into());
        cache::get_or_insert_with(fingerprint, || tree::lock().push(self, Part::Stack(inner)))
    }

    /// Returns whether the stack has no frames.
    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    /// Returns the frames, from the innermost to the outermost. An inlined function has a frame too.
    ///
    /// The first native frame of a library has that library's file read, which can take a second.
    /// So call this method outside a callback's handler.
    pub fn frames(self) -> Vec<Frame> {
        if forks::is_child() {
            return Vec::new();
        }
        let places = tree::lock().places(self);
        let mut frames = Vec::new();
        for place in places {
            match place {
                tree::Place::Frame(frame) => frames.push(frame),
                tree::Place::Address { module, address } => {
                    frames.extend(native::frames_at(&module, address));
                }
            }
        }
        frames
    }

    /// Returns the stack's number, which is 0 for the empty stack.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// Returns the stack that has this [number](Self::get), for a tool that keeps stacks in atomics.
    /// A number that no stack has gives a stack with no frames.
    #[doc(hidden)]
    pub const fn from_number(number: u32) -> Self {
        Self(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn functions(stack: Stack) -> Vec<String> {
        let frames = stack.frames();
        frames.iter().map(|frame| frame.function().into()).collect()
    }

    #[test]
    fn joined_stacks_read_from_the_innermost_frame() {
        let [a, b, c] = ["a", "b", "c"].map(Stack::label);
        assert_eq!(functions(a.join(b.join(c))), ["c", "b", "a"]);
        assert_eq!(functions(a.join(b).join(c)), ["c", "b", "a"]);
        assert_eq!([a.join(Stack::EMPTY), Stack::EMPTY.join(a)], [a, a]);
        assert_eq!(Stack::label("a"), a);
        assert_eq!(functions(Stack::from_number(u32::MAX)), [""; 0]);
    }

    #[test]
    fn a_stack_that_doubles_with_each_join_is_cut() {
        let doubled = (0..60).fold(Stack::label("x"), |stack, _| stack.join(stack));
        assert_eq!(doubled.frames().len(), tree::MAX_PLACES);
    }

    #[test]
    fn a_native_stack_starts_at_its_caller() {
        #[inline(never)]
        fn take() -> (Stack, u32) {
            (Stack::native(), line!())
        }
        let stacks = [(); 2].map(|()| take());
        let (stack, line) = stacks[0];
        let frames = stack.frames();
        assert!(frames[0].function().ends_with("::take"), "{frames:?}");
        assert_eq!(frames[0].line(), Some(line));
        assert!(frames[0].file().unwrap().ends_with("stacks/mod.rs"));
        assert_eq!(stacks[1].0, stack);
        assert_ne!(take().0, stack);
        assert!(Stack::python().is_empty());
    }

    #[test]
    fn stacks_of_one_depth_that_differ_only_far_out_are_told_apart() {
        #[inline(never)]
        fn descend(depth: u32) -> Stack {
            std::hint::black_box(match depth {
                0 => Stack::native(),
                _ => descend(depth - 1),
            })
        }
        let depth = std::hint::black_box(40);
        let rounds = [(); 3].map(|()| (descend(depth), descend(depth)));
        assert_ne!(rounds[0].0, rounds[0].1);
        assert_eq!(rounds, [rounds[0]; 3]);
    }

    #[test]
    fn a_forked_child_does_not_wait_for_its_parents_lock() {
        let (stack, held) = (Stack::label("parent"), tree::lock());
        // SAFETY: the child takes no lock, and ends without running the test's harness.
        let status = unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                libc::alarm(10);
                let stacks = [stack, Stack::native(), Stack::label("child")];
                libc::_exit(stacks.map(|stack| stack.frames().len() as i32).iter().sum());
            }
            drop(held);
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!(status, 0);
    }

    #[test]
    fn a_deep_native_stack_keeps_its_innermost_frames() {
        fn recurse(depth: u32) -> Stack {
            match depth {
                0 => Stack::native(),
                _ => std::hint::black_box(recurse(depth - 1)),
            }
        }
        let functions = functions(recurse(10_000));
        let (outermost, inner) = functions.split_last().unwrap();
        assert_eq!((&**outermost, inner.len()), (frame::OUTER_FRAMES, 256));
        assert!(inner.iter().all(|name| name.ends_with("::recurse")));
    }
}
