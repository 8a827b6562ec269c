//! NVTX's payload extension, whose functions take structs of the program's own design.
//!
//! Its ranges share their stacks with the plain ones: NCCL opens a range with
//! `nvtxDomainRangePushEx` and closes it with `nvtxRangePopPayload`. Of a payload, cuprof reads
//! only the message, which names the range or the mark.
//!
//! # Safety
//!
//! Only NVTX calls the functions here, with arguments that are valid by its rules.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::slice;
use std::sync::{Mutex, PoisonError};

use cupti_safe::sys::*;

use super::message::Message;
use super::{end, pop_in};
use crate::ranges::{self, Handle, Ranges};
use cuprof_format::{MAX_LABEL_BYTES, text_within};

/// The ids that a tool gives to schemas start here. A program may choose a lower one itself.
const FIRST_TOOL_SCHEMA_ID: u64 = 1 << 32;

/// The schemas by domain and id. This is locked only inside [`ranges::with`], which keeps a
/// fork from copying it while it is locked.
static SCHEMAS: Mutex<BTreeMap<(Handle, u64), Schema>> = Mutex::new(BTreeMap::new());

type Payloads = *const nvtxPayloadData_t;

#[derive(Debug)]
struct Schema {
    name: String,
    message: Option<MessageField>,
}

/// Where a payload has its message.
#[derive(Clone, Copy, Debug)]
struct MessageField {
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

/// Fills in the functions of the payload extension, and leaves other extensions alone.
///
/// # Safety
///
/// `module` is what NVTX gave to `InitializeInjectionNvtxExtension`, which has not returned yet.
pub unsafe fn fill_in(module: &nvtxExtModuleInfo_t) {
    if u32::from(module.moduleId) != NVTX_EXT_PAYLOAD_MODULEID || module.segmentsCount == 0 {
        return;
    }
    let mut functions = vec![
        (NVTX3EXT_CBID_nvtxMarkPayload, mark as *const ()),
        (NVTX3EXT_CBID_nvtxRangePushPayload, push as _),
        (NVTX3EXT_CBID_nvtxRangePopPayload, pop as _),
        (NVTX3EXT_CBID_nvtxRangeStartPayload, start as _),
        (NVTX3EXT_CBID_nvtxRangeEndPayload, end_range as _),
    ];
    // Another version of the extension may lay its schemas out differently.
    if u32::from(module.compatId) == NVTX_EXT_PAYLOAD_COMPATID {
        functions.push((
            NVTX3EXT_CBID_nvtxPayloadSchemaRegister,
            register_schema as _,
        ));
    }
    // SAFETY: the module has a segment, which has `slotCount` slots. Each function has the type
    // that NVTX gives its slot.
    unsafe {
        let segment = &*module.segments;
        for (id, function) in functions {
            if (id as usize) < segment.slotCount {
                *segment.functionSlots.add(id as usize) = function as isize;
            }
        }
    }
}

/// Returns the schema's id, or 0 if there is no schema.
unsafe extern "C" fn register_schema(
    domain: Handle,
    attributes: Option<&nvtxPayloadSchemaAttr_t>,
) -> u64 {
    let Some(attributes) = attributes else {
        return 0;
    };
    let has = |field: u32| attributes.fieldMask & u64::from(field) != 0;
    let mut schema = Schema {
        name: String::new(),
        message: None,
    };
    if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME) {
        // SAFETY: the mask says that the name is set.
        schema.name = unsafe { attributes.name.text() };
    }
    // In a union, the entry that has the message may not be the one that a payload holds.
    let struct_types = [
        NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
    ]
    .map(u64::from);
    let is_struct =
        has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE) && struct_types.contains(&attributes.type_);
    if is_struct && has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) && !attributes.entries.is_null() {
        let count = if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES) {
            attributes.numEntries
        } else {
            usize::MAX
        };
        // SAFETY: a list of entries has a count, or ends with an entry of type 0.
        let entries = (0..count).map(|index| unsafe { &*attributes.entries.add(index) });
        let mut entries = entries.take_while(|entry| entry.type_ != 0).enumerate();
        schema.message = entries.find_map(|(index, entry)| message_field(index, entry));
    }
    ranges::with(|_| {
        let mut schemas = SCHEMAS.lock().unwrap_or_else(PoisonError::into_inner);
        let id = if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) && attributes.schemaId != 0 {
            attributes.schemaId
        } else {
            FIRST_TOOL_SCHEMA_ID + schemas.len() as u64
        };
        schemas.insert((domain, id), schema);
        id
    })
}

/// Returns `None` unless the entry is a message whose offset and length the entry itself gives.
fn message_field(index: usize, entry: &nvtxPayloadSchemaEntry_t) -> Option<MessageField> {
    /// Of an entry's flags, these bits hold its meaning for the event, and these its kind of array.
    const MEANING: u32 = 0b11 << 10;
    const ARRAY: u32 = 0b111 << 4;
    let flags = entry.flags as u32;
    let has_offset = index == 0 || entry.offset != 0;
    if flags & MEANING != NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE || !has_offset {
        return None;
    }
    let length = match (flags & ARRAY, entry.arrayOrUnionDetail as usize) {
        (0, 0) | (NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED, _) => usize::MAX,
        (0 | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, length) => length,
        _ => return None,
    };
    let form = match u32::try_from(entry.type_).ok()? {
        NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE => MessageForm::Registered,
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING | NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 => {
            if flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER == 0 {
                MessageForm::Inline(length)
            } else {
                MessageForm::Pointer(length)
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
    unsafe fn read(self, payload: &nvtxPayloadData_t, ranges: &Ranges) -> Option<String> {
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
                MessageForm::Registered => return Some(ranges.text_of(word()?.addr())),
            };
            let length = nix::libc::strnlen(text.cast(), length.min(MAX_LABEL_BYTES + 1));
            Some(text_within(
                slice::from_raw_parts(text, length),
                MAX_LABEL_BYTES,
            ))
        }
    }
}

/// Returns the last message of the payloads, or else the name of the first one's schema.
///
/// # Safety
///
/// `payloads` is null, or points to `count` valid payloads.
unsafe fn name_of(ranges: &Ranges, domain: Handle, payloads: Payloads, count: usize) -> String {
    if payloads.is_null() {
        return String::new();
    }
    let schemas = SCHEMAS.lock().unwrap_or_else(PoisonError::into_inner);
    let schema_of = |payload: &nvtxPayloadData_t| schemas.get(&(domain, payload.schemaId));
    // SAFETY: the caller's promise.
    let payloads = unsafe { slice::from_raw_parts(payloads, count) };
    let message = payloads.iter().rev().find_map(|payload| {
        // SAFETY: the field is from the payload's own schema.
        unsafe { schema_of(payload)?.message?.read(payload, ranges) }
    });
    let schema_name = || Some(payloads.iter().find_map(schema_of)?.name.clone());
    message.or_else(schema_name).unwrap_or_default()
}

unsafe extern "C" fn mark(domain: Handle, payloads: Payloads, count: usize) {
    // SAFETY: see the top of the file.
    ranges::with(|ranges| ranges.mark(domain, unsafe { name_of(ranges, domain, payloads, count) }));
}

unsafe extern "C" fn push(domain: Handle, payloads: Payloads, count: usize) -> c_int {
    // SAFETY: see the top of the file.
    ranges::with(|ranges| ranges.push(domain, unsafe { name_of(ranges, domain, payloads, count) }))
}

unsafe extern "C" fn start(domain: Handle, payloads: Payloads, count: usize) -> u64 {
    // SAFETY: see the top of the file.
    ranges::with(|ranges| ranges.start(domain, unsafe { name_of(ranges, domain, payloads, count) }))
        .into()
}

extern "C" fn pop(domain: Handle, _: Payloads, _: usize) -> c_int {
    pop_in(domain)
}

extern "C" fn end_range(_domain: Handle, id: u64, _: Payloads, _: usize) {
    end(id);
}
