//! Where each version of CPython keeps what a stack needs.
//!
//! The numbers are offsets in bytes, for 64-bit builds that have the GIL. They come from
//! `offsetof` on each version's headers. The test `python_stacks` checks them against each interpreter.

/// These offsets are the same in every version.
pub const OBJECT_TYPE: usize = 8;
/// This is the length of a `bytes` or a `str`.
pub const OBJECT_LENGTH: usize = 16;
pub const BYTES_DATA: usize = 32;
pub const STRING_STATE: usize = 32;
pub const TYPE_NAME: usize = 24;
pub const TYPE_BASIC_SIZE: usize = 32;
pub const TYPE_DEALLOC: usize = 48;
pub const TUPLE_ITEMS: usize = 24;
pub const STATE_INTERPRETER: usize = 16;

/// These are the offsets of `co_argcount` and `co_varnames` until 3.10.
pub const OLD_CODE_ARGUMENT_COUNT: usize = 16;
pub const OLD_CODE_VARIABLE_NAMES: usize = 72;

#[derive(Debug)]
pub struct Layout {
    pub minor_version: u32,
    /// The offset of `id` in `PyThreadState`, which no two states of an interpreter share.
    pub state_id: usize,
    /// The offset of `thread_id`, which is the `pthread_t` of the thread that the state is for.
    pub state_thread: usize,
    /// The offsets of the pointers that lead from a `PyThreadState` to its innermost frame.
    pub top_frame: &'static [usize],
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// Where the characters start in a string that is ASCII, and in any other.
    pub ascii_data: usize,
    pub unicode_data: usize,
}

/// The layout of `PyFrameObject` until 3.10, and of `_PyInterpreterFrame` since.
#[derive(Debug)]
pub struct FrameLayout {
    pub caller: usize,
    pub code: usize,
    pub position: Position,
    /// The offset of the byte that says who owns the frame. Entry frames run no Python, and are told
    /// by their owner.
    pub owner: Option<usize>,
    /// The offset of the first local variable, in the versions whose code objects lack their class.
    pub first_local: Option<usize>,
}

/// Where a frame says which instruction it has reached.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// An `int` at this offset counts units of so many bytes.
    Index { offset: usize, unit: usize },
    /// A pointer at this offset points into the instructions that end the code object.
    Pointer { offset: usize },
}

/// The layout of `PyCodeObject`.
#[derive(Debug)]
pub struct CodeLayout {
    /// The type's `tp_basicsize`. From 3.11, the instructions start here.
    pub basic_size: usize,
    pub file: usize,
    /// The offset of `co_qualname` from 3.11, and of `co_name` before.
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
}

const OLD_CODE: CodeLayout = CodeLayout {
    basic_size: 176,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
};

const fn code(basic_size: usize, first_line: usize) -> CodeLayout {
    CodeLayout {
        basic_size,
        file: 112,
        name: 128,
        first_line,
        line_table: 136,
    }
}

const fn frame_object(offset: usize, unit: usize, first_local: usize) -> FrameLayout {
    FrameLayout {
        caller: 24,
        code: 32,
        position: Position::Index { offset, unit },
        owner: None,
        first_local: Some(first_local),
    }
}

const fn interpreter_frame(caller: usize, code: usize, owner: usize) -> FrameLayout {
    FrameLayout {
        caller,
        code,
        position: Position::Pointer { offset: 56 },
        owner: Some(owner),
        first_local: None,
    }
}

pub const LAYOUTS: [Layout; 6] = [
    Layout {
        minor_version: 9,
        state_id: 256,
        state_thread: 176,
        top_frame: &[24],
        frame: frame_object(104, 1, 360),
        code: OLD_CODE,
        ascii_data: 48,
        unicode_data: 72,
    },
    Layout {
        minor_version: 10,
        state_id: 256,
        state_thread: 176,
        top_frame: &[24],
        frame: frame_object(96, 2, 352),
        code: OLD_CODE,
        ascii_data: 48,
        unicode_data: 72,
    },
    Layout {
        minor_version: 11,
        state_id: 240,
        state_thread: 152,
        top_frame: &[56, 8],
        frame: interpreter_frame(48, 32, 69),
        code: code(184, 72),
        ascii_data: 48,
        unicode_data: 72,
    },
    Layout {
        minor_version: 12,
        state_id: 224,
        state_thread: 136,
        top_frame: &[56, 0],
        frame: interpreter_frame(8, 0, 70),
        code: code(192, 68),
        ascii_data: 40,
        unicode_data: 56,
    },
    Layout {
        minor_version: 13,
        state_id: 224,
        state_thread: 152,
        top_frame: &[72],
        frame: interpreter_frame(8, 0, 70),
        code: code(200, 68),
        ascii_data: 40,
        unicode_data: 56,
    },
    Layout {
        minor_version: 14,
        state_id: 224,
        state_thread: 152,
        top_frame: &[72],
        frame: interpreter_frame(8, 0, 74),
        code: code(208, 68),
        ascii_data: 40,
        unicode_data: 56,
    },
];
