//! NVTX's payload extension, whose functions take structs of the program's own design.
//!
//! Its ranges share their stacks with the plain ones: NCCL opens a range with
//! `nvtxDomainRangePushEx` and closes it with `nvtxRangePopPayload`. Of a payload, cuprof reads
//! only the message, which names the range or the mark.
//!
//! # Safety
//!
//! Only NVTX calls the functions here, with arguments that are valid by its rules.

use std::ffi::c_int;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use cupti_safe::sys::*;

use super::message::bytes_of;
use super::schemas::{self, Schema, message_field};
use crate::ranges::{self, Handle, Text};

/// The ids that a tool gives to schemas start here. A program may choose a lower one itself.
static NEXT_SCHEMA_ID: AtomicU64 = AtomicU64::new(1 << 32);

type Payloads = *const nvtxPayloadData_t;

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
        (NVTX3EXT_CBID_nvtxRangeEndPayload, end as _),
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
    let id = if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) && attributes.schemaId != 0 {
        attributes.schemaId
    } else {
        NEXT_SCHEMA_ID.fetch_add(1, Ordering::Relaxed)
    };
    let mut schema = Schema {
        domain,
        id,
        name: Vec::new(),
        message: None,
    };
    if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME) {
        // SAFETY: the mask says that the name is set.
        schema.name = unsafe { bytes_of(attributes.name, usize::MAX) }.to_vec();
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
    schemas::add(schema);
    id
}

/// Returns the last message of the payloads, or else the name of the first one's schema.
///
/// # Safety
///
/// `payloads` is null, or points to `count` payloads that are valid for `'a`.
unsafe fn name_of<'a>(domain: Handle, payloads: Payloads, count: usize) -> Text<'a> {
    if payloads.is_null() {
        return Text::EMPTY;
    }
    let schema_of = |payload: &nvtxPayloadData_t| schemas::find(domain, payload.schemaId);
    // SAFETY: the caller's promise.
    let payloads = unsafe { slice::from_raw_parts(payloads, count) };
    let message = payloads.iter().rev().find_map(|payload| {
        // SAFETY: the field is from the payload's own schema.
        unsafe { schema_of(payload)?.message?.read(payload) }
    });
    let schema_name = || Some(Text::narrow(&payloads.iter().find_map(schema_of)?.name));
    message.or_else(schema_name).unwrap_or(Text::EMPTY)
}

unsafe extern "C" fn mark(domain: Handle, payloads: Payloads, count: usize) {
    // SAFETY: see the top of the file.
    ranges::mark(domain, unsafe { name_of(domain, payloads, count) });
}

unsafe extern "C" fn push(domain: Handle, payloads: Payloads, count: usize) -> c_int {
    // SAFETY: see the top of the file.
    ranges::push(domain, unsafe { name_of(domain, payloads, count) })
}

unsafe extern "C" fn start(domain: Handle, payloads: Payloads, count: usize) -> u64 {
    // SAFETY: see the top of the file.
    ranges::start(domain, unsafe { name_of(domain, payloads, count) }).into()
}

extern "C" fn pop(domain: Handle, _: Payloads, _: usize) -> c_int {
    ranges::pop(domain)
}

extern "C" fn end(_domain: Handle, id: u64, _: Payloads, _: usize) {
    ranges::end(id as u32);
}
