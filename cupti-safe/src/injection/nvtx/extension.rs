//! NVTX's payload extension, whose functions take structs of the program's own design.
//!
//! Its ranges share their stacks with the plain ones: NCCL opens a range with
//! `nvtxDomainRangePushEx` and closes it with `nvtxRangePopPayload`.
//!
//! # Safety
//!
//! Only NVTX calls the functions here, with arguments that are valid by its rules.

use std::ffi::c_int;
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use cupti_sys::*;

use super::annotation::Annotation;
use super::handler::Handler;
use super::schemas;
use super::strings::Handle;
use super::tables::{self, NO_RANGE};
use crate::ffi::catch_panic;
use crate::nvtx::payload::layout::{Layout, NCCLS_VERSION};

/// The ids that a tool gives to schemas start here. A program may choose a lower one itself.
static NEXT_SCHEMA_ID: AtomicU64 = AtomicU64::new(1 << 32);

type Payloads = *const nvtxPayloadData_t;

/// Fills in the functions of the payload extension, and leaves other extensions alone.
///
/// # Safety
///
/// `module` is what NVTX gave to `InitializeInjectionNvtxExtension`, which has not returned yet.
pub unsafe fn fill_in<H: Handler>(module: &nvtxExtModuleInfo_t) {
    if u32::from(module.moduleId) != NVTX_EXT_PAYLOAD_MODULEID || module.segmentsCount == 0 {
        return;
    }
    let mut functions = vec![
        (NVTX3EXT_CBID_nvtxMarkPayload, mark::<H> as *const ()),
        (NVTX3EXT_CBID_nvtxRangePushPayload, push::<H> as _),
        (NVTX3EXT_CBID_nvtxRangePopPayload, pop::<H> as _),
        (NVTX3EXT_CBID_nvtxRangeStartPayload, start::<H> as _),
        (NVTX3EXT_CBID_nvtxRangeEndPayload, end::<H> as _),
    ];
    // Another version of the extension may lay its schemas out differently.
    let register = match module.compatId.into() {
        NCCLS_VERSION => Some(register_schema::<NCCLS_VERSION> as _),
        NVTX_EXT_PAYLOAD_COMPATID => Some(register_schema::<NVTX_EXT_PAYLOAD_COMPATID> as _),
        _ => None,
    };
    functions.extend(register.map(|function| (NVTX3EXT_CBID_nvtxPayloadSchemaRegister, function)));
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
unsafe extern "C" fn register_schema<const VERSION: u32>(
    domain: Handle,
    given: *const nvtxPayloadSchemaAttr_t,
) -> u64 {
    if given.is_null() {
        return 0;
    }
    let mut schema = nvtxPayloadSchemaAttr_t::default();
    let size = offset_of!(nvtxPayloadSchemaAttr_t, extension);
    // SAFETY: every version's struct has the fields before `extension`.
    unsafe { ptr::copy_nonoverlapping(given.cast::<u8>(), (&raw mut schema).cast(), size) };
    let has_id = schema.fieldMask & u64::from(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) != 0;
    let id = if has_id && schema.schemaId != 0 {
        schema.schemaId
    } else {
        NEXT_SCHEMA_ID.fetch_add(1, Ordering::Relaxed)
    };
    // SAFETY: see the top of the file.
    schemas::add(domain, id, unsafe { Layout::of_version(&schema, VERSION) });
    id
}

unsafe extern "C" fn mark<H: Handler>(domain: Handle, payloads: Payloads, count: usize) {
    // SAFETY: see the top of the file.
    let annotation = unsafe { Annotation::of_payloads(domain, payloads, count) };
    catch_panic(|| H::mark(domain, annotation));
}

unsafe extern "C" fn push<H: Handler>(domain: Handle, payloads: Payloads, count: usize) -> c_int {
    // SAFETY: see the top of the file.
    let annotation = unsafe { Annotation::of_payloads(domain, payloads, count) };
    catch_panic(|| H::push(domain, annotation)).unwrap_or(NO_RANGE)
}

unsafe extern "C" fn start<H: Handler>(domain: Handle, payloads: Payloads, count: usize) -> u64 {
    // SAFETY: see the top of the file.
    let annotation = unsafe { Annotation::of_payloads(domain, payloads, count) };
    catch_panic(|| H::start(domain, annotation)).unwrap_or(0)
}

extern "C" fn pop<H: Handler>(domain: Handle, _: Payloads, _: usize) -> c_int {
    tables::pop_in::<H>(domain)
}

extern "C" fn end<H: Handler>(domain: Handle, id: u64, _: Payloads, _: usize) {
    tables::end_in::<H>(domain, id);
}
