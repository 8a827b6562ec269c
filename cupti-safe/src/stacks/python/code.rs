//! Reads a frame's function, file and line from its code object.
//!
//! A sampled frame may point at anything, so each object's type is checked, and each length is bounded.

use std::sync::Arc;

use super::interpreter::Interpreter;
use super::layout::{
    BYTES_DATA, OBJECT_LENGTH, OBJECT_TYPE, OLD_CODE_VARIABLE_NAMES, STRING_STATE, TUPLE_ITEMS,
    TYPE_NAME,
};
use super::line_table;
use super::walk::RawFrame;
use crate::stacks::frame::{Frame, Language, MAX_CHARACTERS};
use crate::stacks::memory::{Checked, Memory};

/// A function of a million lines has a smaller table of lines.
const MAX_LINE_TABLE_BYTES: usize = 64 << 20;
/// The bits of a string's state.
const IS_COMPACT: i32 = 1 << 5;
const IS_ASCII: i32 = 1 << 6;

pub fn describe(python: &Interpreter, memory: &impl Memory, frame: &RawFrame) -> Option<Frame> {
    let (code, layout) = (frame.instruction.code, &python.layout.code);
    check_type(memory, code, python.code_type)?;
    let mut function = string(python, memory, memory.word(code + layout.name)?)?;
    if matches!(&*function, "forward" | "__call__")
        && let Some(class) = class_of_self(python, frame)
    {
        function = format!("{class}.{function}");
    }
    let file = string(python, memory, memory.word(code + layout.file)?);
    let table = bytes(python, memory, memory.word(code + layout.line_table)?)?;
    let line = line_table::line_at(
        python.layout.minor_version,
        &table,
        memory.int(code + layout.first_line)?,
        frame.instruction.offset,
    );
    Some(Frame {
        language: Language::Python,
        function: function.into(),
        file: file.map(Arc::from),
        line,
        module: None,
    })
}

/// Returns whether the frame is the one that Python 3.13 and later put outside a specialized call of
/// `__init__`, and hide from the program.
pub fn is_shim(frame: &Frame) -> bool {
    frame.function() == "__init__" && frame.file() == Some("__init__")
}

fn check_type(memory: &impl Memory, object: usize, expected: usize) -> Option<()> {
    (memory.word(object.checked_add(OBJECT_TYPE)?)? == expected).then_some(())
}

/// Returns the name of the class of `self`, in versions whose code objects lack their class.
fn class_of_self(python: &Interpreter, frame: &RawFrame) -> Option<String> {
    let (memory, class) = (Checked::new(), frame.instruction.class?);
    let variables = memory.word(frame.instruction.code + OLD_CODE_VARIABLE_NAMES)?;
    let first = memory.word(variables.checked_add(TUPLE_ITEMS)?)?;
    string(python, &memory, first).filter(|name| name == "self")?;
    let name = memory.word(class.checked_add(TYPE_NAME)?)?;
    let bytes = (0..MAX_CHARACTERS).map_while(|index| {
        let [byte] = memory.array(name.checked_add(index)?)?;
        (byte != 0).then_some(byte)
    });
    String::from_utf8(bytes.collect()).ok()
}

fn bytes(python: &Interpreter, memory: &impl Memory, object: usize) -> Option<Vec<u8>> {
    check_type(memory, object, python.bytes_type)?;
    let length = memory.word(object + OBJECT_LENGTH)?;
    let mut bytes = (length <= MAX_LINE_TABLE_BYTES).then(|| vec![0; length])?;
    memory.read(object + BYTES_DATA, &mut bytes)?;
    Some(bytes)
}

/// Reads a `str`, whose characters have one, two or four bytes each. A long one is cut.
fn string(python: &Interpreter, memory: &impl Memory, object: usize) -> Option<String> {
    check_type(memory, object, python.string_type)?;
    let state = memory.int(object + STRING_STATE)?;
    let width = (state >> 2 & 0b111) as usize;
    if state & IS_COMPACT == 0 || ![1, 2, 4].contains(&width) {
        return None;
    }
    let data = if state & IS_ASCII != 0 {
        python.layout.ascii_data
    } else {
        python.layout.unicode_data
    };
    let length = memory.word(object + OBJECT_LENGTH)?.min(MAX_CHARACTERS);
    let mut bytes = vec![0; length * width];
    memory.read(object + data, &mut bytes)?;
    let characters = bytes.chunks(width).map(|bytes| {
        let mut number = [0; 4];
        number[..width].copy_from_slice(bytes);
        char::from_u32(u32::from_le_bytes(number)).unwrap_or(char::REPLACEMENT_CHARACTER)
    });
    Some(characters.collect())
}
