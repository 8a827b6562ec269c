//! Reads the copy of a payload that CUPTI attaches to a `MarkerData` record.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cupti_sys::*;

use super::layout::{Layout, bytes_in};
use super::value::Payload;
use crate::ffi;

/// # Safety
///
/// `payload` is CUPTI's copy, from a record of the domain with this id.
pub unsafe fn read(domain_id: u32, payload: &nvtxPayloadData_t) -> Payload {
    // SAFETY: the caller's promise.
    let bytes = unsafe { bytes_in(payload) };
    let layout = layout_of(domain_id, payload.schemaId);
    layout.map_or_else(Payload::default, |layout| layout.read_copy(bytes))
}

/// `cuptiActivityGetNvtxExtPayloadAttr` allocates a copy of the schema at each call, which nothing
/// frees. So it is asked once for each schema.
fn layout_of(domain_id: u32, schema_id: u64) -> Option<Arc<Layout>> {
    static LAYOUTS: Mutex<BTreeMap<(u32, u64), Arc<Layout>>> = Mutex::new(BTreeMap::new());
    if let Some(layout) = ffi::lock(&LAYOUTS).get(&(domain_id, schema_id)) {
        return Some(layout.clone());
    }
    let mut answer = CUpti_NvtxExtPayloadAttr::default();
    // SAFETY: `answer` is a place for the answer, whose type says what its pointer is to.
    let layout = Arc::new(unsafe {
        cupti!(cuptiActivityGetNvtxExtPayloadAttr(
            domain_id,
            schema_id,
            &mut answer
        ))
        .ok()?;
        if answer.type_ == CUPTI_NVTX_EXT_PAYLOAD_TYPE_SCHEMA.0 {
            Layout::new(
                answer
                    .attributes
                    .cast::<nvtxPayloadSchemaAttr_t>()
                    .as_ref()?,
            )
        } else {
            Layout::default()
        }
    });
    ffi::lock(&LAYOUTS).insert((domain_id, schema_id), layout.clone());
    Some(layout)
}
