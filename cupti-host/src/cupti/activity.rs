//! The Activity API, which writes a capture's records into the tool's buffers.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;
use std::ptr;
use std::sync::Mutex;

use cupti_safe::activity::Record;
use cupti_safe::sys::*;
use cupti_safe::{Api, Version};

use super::refuse;
use crate::capture::CAPTURE;
use crate::{functions, lock};

/// Every record gets this much room, which is more than the struct of any kind takes.
const RECORD_BYTES: usize = 512;

static STATE: Mutex<State> = Mutex::new(State {
    request_buffer: None,
    complete_buffer: None,
    kinds: BTreeSet::new(),
    functions: BTreeMap::new(),
    buffer: None,
    has_written: false,
});

struct State {
    request_buffer: CUpti_BuffersCallbackRequestFunc,
    complete_buffer: CUpti_BuffersCallbackCompleteFunc,
    kinds: BTreeSet<u32>,
    /// The functions that have been switched on or off one by one, by their kind of record and their id.
    functions: BTreeMap<(u32, u32), bool>,
    buffer: Option<Buffer>,
    has_written: bool,
}

/// A buffer of the tool's.
struct Buffer {
    bytes: *mut u8,
    size: usize,
    used: usize,
}

// SAFETY: the tool has lent the memory, to be used on any thread.
unsafe impl Send for Buffer {}

impl State {
    fn switch_kind(&mut self, kind: CUpti_ActivityKind, is_on: bool) {
        // The two kinds of kernel record have one layout, and a capture may have either.
        let kernels = [
            CUPTI_ACTIVITY_KIND_KERNEL,
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        ];
        let alike = if kernels.contains(&kind) {
            kernels
        } else {
            [kind; 2]
        };
        for kind in alike {
            if is_on {
                self.kinds.insert(kind.0);
            } else {
                self.kinds.remove(&kind.0);
            }
        }
        self.functions.retain(|&(owner, _), _| owner != kind.0);
    }

    fn write(&mut self, record: &[u8; RECORD_BYTES]) {
        if self
            .buffer
            .as_ref()
            .is_some_and(|buffer| buffer.size - buffer.used < RECORD_BYTES)
        {
            self.flush();
        }
        self.buffer = self.buffer.take().or_else(|| self.request());
        let Some(buffer) = self
            .buffer
            .as_mut()
            .filter(|buffer| buffer.size >= RECORD_BYTES)
        else {
            return count_dropped(Some(1));
        };
        // SAFETY: the buffer has room for the record.
        unsafe {
            buffer
                .bytes
                .add(buffer.used)
                .copy_from(record.as_ptr(), RECORD_BYTES)
        };
        buffer.used += RECORD_BYTES;
    }

    fn request(&self) -> Option<Buffer> {
        let (mut bytes, mut size, mut max_records) = (ptr::null_mut(), 0, 0);
        // SAFETY: these are three places for the tool's answer.
        unsafe { self.request_buffer?(&mut bytes, &mut size, &mut max_records) };
        (!bytes.is_null()).then_some(Buffer {
            bytes,
            size,
            used: 0,
        })
    }

    fn flush(&mut self) {
        if let (Some(Buffer { bytes, size, used }), Some(complete)) =
            (self.buffer.take(), self.complete_buffer)
        {
            // SAFETY: the buffer is the tool's own, and begins with `used` bytes of records.
            unsafe { complete(ptr::null_mut(), 0, bytes, size, used) };
        }
    }
}

/// The count of dropped records has a lock of its own, since a buffer callback may ask for it.
static DROPPED: Mutex<Option<usize>> = Mutex::new(Some(0));

/// Adds to the count of dropped records. `None` makes the count unknown.
pub fn count_dropped(count: Option<u64>) {
    let mut dropped = lock(&DROPPED);
    *dropped = dropped
        .zip(count)
        .map(|(before, count)| before.saturating_add(count as usize));
}

/// Writes `record` to the tool's buffer, if the tool has asked for such records. The record's strings
/// have to live for good.
pub fn emit(record: Record<'static>) {
    let mut bytes = [0; RECORD_BYTES];
    bytes[..record.as_bytes().len()].copy_from_slice(record.as_bytes());
    let kind = u32::from_ne_bytes(*bytes.first_chunk().expect("a record begins with its kind"));
    let mut state = lock(&STATE);
    let mut is_wanted = state.kinds.contains(&kind);
    match record {
        Record::ApiCall(call) => {
            // A call that was made up has a name, and no id.
            let by_name = || functions::id_of(call.api(), call.name()?);
            let id = Some(call.callback_id())
                .filter(|&id| id != 0)
                .or_else(by_name)
                .unwrap_or(0);
            bytes[offset_of!(CUpti_ActivityAPI, cbid)..][..4].copy_from_slice(&id.to_ne_bytes());
            is_wanted = state
                .functions
                .get(&(kind, id))
                .copied()
                .unwrap_or(is_wanted);
        }
        // From CUPTI 13.0 on, the tool frees a GPU's name.
        Record::DeviceInfo(device)
            if is_wanted && record.cupti_version() >= Version::new(13, 0) =>
        {
            // SAFETY: the name is a C string.
            let name =
                unsafe { libc::strdup(device.name().mangled().as_ptr()) }.expose_provenance();
            bytes[offset_of!(CUpti_ActivityDevice6, name)..][..8]
                .copy_from_slice(&name.to_ne_bytes());
        }
        _ => {}
    }
    if is_wanted {
        state.has_written = true;
        state.write(&bytes);
    }
}

/// Returns whether the tool is tracing, and has got no record.
pub fn is_empty_trace() -> bool {
    let state = lock(&STATE);
    !state.kinds.is_empty() && !state.has_written
}

fn switch_function(api: Api, id: u32, is_on: u8) {
    let kind = if api == Api::Runtime {
        CUPTI_ACTIVITY_KIND_RUNTIME
    } else {
        CUPTI_ACTIVITY_KIND_DRIVER
    };
    lock(&STATE).functions.insert((kind.0, id), is_on != 0);
}

export! { CUPTI_SUCCESS: CUptiResult;
    fn cuptiActivityRegisterCallbacks(request: CUpti_BuffersCallbackRequestFunc, complete: CUpti_BuffersCallbackCompleteFunc) {
        if CAPTURE.get().is_none() {
            return refuse("records");
        }
        let mut state = lock(&STATE);
        (state.request_buffer, state.complete_buffer) = (request, complete);
    }
    fn cuptiActivityEnable(kind: CUpti_ActivityKind) { lock(&STATE).switch_kind(kind, true) }
    fn cuptiActivityEnableAndDump(kind: CUpti_ActivityKind) { lock(&STATE).switch_kind(kind, true) }
    fn cuptiActivityDisable(kind: CUpti_ActivityKind) { lock(&STATE).switch_kind(kind, false) }
    fn cuptiActivityEnableDriverApi(id: u32, is_on: u8) { switch_function(Api::Driver, id, is_on) }
    fn cuptiActivityEnableRuntimeApi(id: u32, is_on: u8) { switch_function(Api::Runtime, id, is_on) }
    fn cuptiActivityFlushAll() { lock(&STATE).flush() }
    fn cuptiActivityGetNumDroppedRecords(_: CUcontext, _: u32, count: &mut usize) {
        let Some(dropped) = lock(&DROPPED).replace(0) else {
            return CUPTI_ERROR_UNKNOWN;
        };
        *count = dropped;
    }
    fn cuptiActivityGetNextRecord(buffer: *mut u8, used: usize, record: &mut *mut u8) {
        let next = if record.is_null() { 0 } else { record.addr() - buffer.addr() + RECORD_BYTES };
        if next + RECORD_BYTES > used {
            return CUPTI_ERROR_MAX_LIMIT_REACHED;
        }
        *record = buffer.wrapping_add(next);
    }
}
