//! The schemas of NVTX payloads, which say where a payload has its message.

use cupti_safe::sys::*;

use super::message::bytes_of;
use crate::os::append_only::AppendOnlyList;
use crate::ranges::{Handle, Text};

#[derive(Debug)]
pub struct Schema {
    pub domain: Handle,
    pub id: u64,
    pub name: Vec<u8>,
    pub message: Option<MessageField>,
}

/// The schemas are in a hash table of lists that only grow, so that a push can read them with no lock.
static TABLE: [AppendOnlyList<Schema>; 1024] = [const { AppendOnlyList::new() }; _];

fn list_of(id: u64) -> &'static AppendOnlyList<Schema> {
    &TABLE[id as usize % TABLE.len()]
}

/// Adds a schema, which hides any older one with its domain and id.
pub fn add(schema: Schema) {
    list_of(schema.id).push(schema);
}

pub fn find(domain: Handle, id: u64) -> Option<&'static Schema> {
    let mut schemas = list_of(id).iter();
    schemas.find(|schema| (schema.domain, schema.id) == (domain, id))
}

/// Where a payload has its message.
#[derive(Clone, Copy, Debug)]
pub struct MessageField {
    offset: usize,
    form: MessageForm,
}

#[derive(Clone, Copy, Debug)]
enum MessageForm {
    /// The characters are in the payload, and there are at most so many.
    Inline(usize),
    /// The payload points to the characters, and there are at most so many.
    Pointer(usize),
    /// The payload has the handle of a registered string.
    Registered,
}

/// Returns `None` unless the entry is a message whose offset and length the entry itself gives.
pub fn message_field(index: usize, entry: &nvtxPayloadSchemaEntry_t) -> Option<MessageField> {
    /// Of an entry's flags, these bits hold its meaning for the event, and these its kind of array.
    const MEANING: u32 = 0b11 << 10;
    const ARRAY: u32 = 0b111 << 4;
    /// With `OFFSET_FROM_BASE` or `OFFSET_FROM_HERE`, the field holds an offset.
    const OFFSET: u32 = 0b11 << 2;
    const DEEP_COPY: u32 = 1 << 8;
    let flags = entry.flags as u32;
    let has_offset = index == 0 || entry.offset != 0;
    if flags & MEANING != NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE || !has_offset {
        return None;
    }
    if flags & OFFSET != 0 {
        return None;
    }
    let has_pointer_flag = flags & (NVTX_PAYLOAD_ENTRY_FLAG_POINTER | DEEP_COPY) != 0;
    let string = |length| {
        if has_pointer_flag {
            MessageForm::Pointer(length)
        } else {
            MessageForm::Inline(length)
        }
    };
    let (array, length) = (flags & ARRAY, entry.arrayOrUnionDetail as usize);
    let form = match u32::try_from(entry.type_).ok()? {
        NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE
            if array == 0 && !has_pointer_flag =>
        {
            MessageForm::Registered
        }
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING | NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 => {
            match (array, length) {
                // NVTX's header says that a length of 0 "selects the pointer/null-terminated form".
                (0, 0) => MessageForm::Pointer(usize::MAX),
                (0 | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, 1..) => string(length),
                (NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED, _) => string(usize::MAX),
                _ => return None,
            }
        }
        _ => return None,
    };
    let offset = entry.offset as usize;
    Some(MessageField { offset, form })
}

impl MessageField {
    /// Returns `None` if the payload is too short to have the field.
    ///
    /// # Safety
    ///
    /// `payload` is valid, and follows the schema that this field is from.
    pub unsafe fn read(self, payload: &nvtxPayloadData_t) -> Option<Text<'_>> {
        let room = payload.size.checked_sub(self.offset)?;
        if payload.payload.is_null() {
            return None;
        }
        // SAFETY: the field starts inside the payload, no read goes past the payload's end, and
        // a string is read only as far as its zero or its declared length.
        unsafe {
            let field = payload.payload.byte_add(self.offset);
            let word =
                || (room >= size_of::<usize>()).then(|| field.cast::<*const u8>().read_unaligned());
            let (text, length) = match self.form {
                MessageForm::Inline(length) => (field.cast(), length.min(room)),
                MessageForm::Pointer(length) => (word().filter(|text| !text.is_null())?, length),
                MessageForm::Registered => return Some(Text::registered(word()?.addr())),
            };
            Some(Text::narrow(bytes_of(text.cast(), length)))
        }
    }
}
