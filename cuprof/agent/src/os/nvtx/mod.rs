//! The tool's side of NVTX 3. Each copy of NVTX in a program has tables of function pointers,
//! and lets the tool fill them in. Those that we leave alone do nothing.
//!
//! # Safety
//!
//! Only NVTX calls the functions here, with arguments that are valid by its rules.

mod message;
pub(super) mod payload;

use std::ffi::{c_int, c_uint, c_void};
use std::sync::Once;
use std::{mem, ptr};

use cupti_safe::StreamId;
use cupti_safe::sys::*;
use nix::libc;

use super::{shutdown, xla};
use crate::ranges::{self, Handle};
use message::{Attributes, Message, Narrow, Wide};

/// # Safety
///
/// `tables` is what NVTX gave to `InitializeInjectionNvtx2`, which has not returned yet.
pub(super) unsafe fn fill_in(tables: NvtxGetExportTableFunc_t) -> Option<()> {
    let core = [
        (NVTX_CBID_CORE_MarkEx, mark::<Attributes> as *const ()),
        (NVTX_CBID_CORE_MarkA, mark::<Narrow> as _),
        (NVTX_CBID_CORE_MarkW, mark::<Wide> as _),
        (NVTX_CBID_CORE_RangeStartEx, start::<Attributes> as _),
        (NVTX_CBID_CORE_RangeStartA, start::<Narrow> as _),
        (NVTX_CBID_CORE_RangeStartW, start::<Wide> as _),
        (NVTX_CBID_CORE_RangeEnd, end as _),
        (NVTX_CBID_CORE_RangePushEx, push::<Attributes> as _),
        (NVTX_CBID_CORE_RangePushA, push::<Narrow> as _),
        (NVTX_CBID_CORE_RangePushW, push::<Wide> as _),
        (NVTX_CBID_CORE_RangePop, pop as _),
        (NVTX_CBID_CORE_NameOsThreadA, name_thread::<Narrow> as _),
        (NVTX_CBID_CORE_NameOsThreadW, name_thread::<Wide> as _),
    ];
    let domains = [
        (
            NVTX_CBID_CORE2_DomainMarkEx,
            mark_in::<Attributes> as *const (),
        ),
        (
            NVTX_CBID_CORE2_DomainRangeStartEx,
            start_in::<Attributes> as _,
        ),
        (NVTX_CBID_CORE2_DomainRangeEnd, end_in as _),
        (
            NVTX_CBID_CORE2_DomainRangePushEx,
            push_in::<Attributes> as _,
        ),
        (NVTX_CBID_CORE2_DomainRangePop, pop_in as _),
        (
            NVTX_CBID_CORE2_DomainRegisterStringA,
            register::<Narrow> as _,
        ),
        (NVTX_CBID_CORE2_DomainRegisterStringW, register::<Wide> as _),
        (NVTX_CBID_CORE2_DomainCreateA, create_domain::<Narrow> as _),
        (NVTX_CBID_CORE2_DomainCreateW, create_domain::<Wide> as _),
    ];
    let driver = [
        (
            NVTX_CBID_CUDA_NameCuStreamA,
            name_stream::<Narrow> as *const (),
        ),
        (NVTX_CBID_CUDA_NameCuStreamW, name_stream::<Wide> as _),
    ];
    let runtime = [
        (
            NVTX_CBID_CUDART_NameCudaStreamA,
            name_stream::<Narrow> as *const (),
        ),
        (NVTX_CBID_CUDART_NameCudaStreamW, name_stream::<Wide> as _),
    ];
    guard_forks();
    // SAFETY: the caller's promise. Each function has the type that NVTX gives its slot,
    // with a handle as the integer that it is to us.
    unsafe {
        fill(
            tables,
            NVTX_CB_MODULE_CORE,
            &core.map(|(id, function)| (id.0, function)),
        )?;
        fill(
            tables,
            NVTX_CB_MODULE_CORE2,
            &domains.map(|(id, function)| (id.0, function)),
        )?;
        fill(
            tables,
            NVTX_CB_MODULE_CUDA,
            &driver.map(|(id, function)| (id.0, function)),
        )?;
        fill(
            tables,
            NVTX_CB_MODULE_CUDART,
            &runtime.map(|(id, function)| (id.0, function)),
        )
    }
}

/// # Safety
///
/// As for `fill_in`, and each function is of its slot's type.
unsafe fn fill(
    tables: NvtxGetExportTableFunc_t,
    module: NvtxCallbackModule,
    functions: &[(c_uint, *const ())],
) -> Option<()> {
    let (mut slots, mut count) = (ptr::null_mut(), 0);
    // SAFETY: this id gives that struct, or null. A module's table has `count` pointers to slots.
    unsafe {
        let callbacks = tables?(NVTX_ETID_CALLBACKS.0).cast::<NvtxExportTableCallbacks>();
        let has_module =
            callbacks.as_ref()?.GetModuleFunctionTable?(module, &mut slots, &mut count);
        for &(id, function) in functions
            .iter()
            .filter(|(id, _)| has_module != 0 && *id < count)
        {
            *(*slots.add(id as usize)).as_mut()? =
                mem::transmute::<*const (), NvtxFunctionPointer>(function);
        }
    }
    Some(())
}

/// Keeps a forked child from inheriting the lock on the ranges.
pub(super) fn guard_forks() {
    extern "C" fn before() {
        ranges::before_fork();
    }
    extern "C" fn after<const IS_CHILD: bool>() {
        ranges::after_fork(IS_CHILD);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the child's handler only frees memory, which glibc has made safe by then.
        unsafe { libc::pthread_atfork(Some(before), Some(after::<false>), Some(after::<true>)) };
    });
}

/// Defines a function that takes a message last, and gives its body the text.
macro_rules! with_text {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = |$ranges:ident, $text:ident| $body:expr;)*) => {$(
        unsafe extern "C" fn $name<M: Message>($($argument: $type,)* message: M) $(-> $result)? {
            // SAFETY: see the top of the file.
            let $text = unsafe { message.text() };
            ranges::with(|$ranges| $body)
        }
    )*};
}

with_text! {
    fn mark() = |ranges, text| ranges.mark(0, text);
    fn mark_in(domain: Handle) = |ranges, text| ranges.mark(domain, text);
    fn start() -> u64 = |ranges, text| ranges.start(0, text).into();
    fn start_in(domain: Handle) -> u64 = |ranges, text| ranges.start(domain, text).into();
    fn push() -> c_int = |ranges, text| ranges.push(0, text);
    fn push_in(domain: Handle) -> c_int = |ranges, text| ranges.push(domain, text);
    fn name_thread(thread: u32) = |ranges, text| ranges.name_thread(thread, text);
    fn create_domain() -> Handle = |ranges, text| if xla::is_given_up(&text) { 0 } else { ranges.handle_for(text) };
    fn register(_domain: Handle) -> Handle = |ranges, text| ranges.handle_for(text);
}

/// Records know a stream by CUPTI's id for it, which can be asked for only while the stream lives.
unsafe extern "C" fn name_stream<M: Message>(stream: *mut c_void, message: M) {
    if !shutdown::is_recording_process() {
        return;
    }
    // SAFETY: see the top of the file.
    let (id, text) = unsafe { (StreamId::of_raw(stream), message.text()) };
    if let Ok(id) = id {
        ranges::with(|ranges| ranges.name_stream(id.get(), text));
    }
}

extern "C" fn end(id: u64) {
    ranges::with(|ranges| ranges.end(id as u32));
}

extern "C" fn end_in(_domain: Handle, id: u64) {
    end(id);
}

extern "C" fn pop() -> c_int {
    pop_in(0)
}

extern "C" fn pop_in(domain: Handle) -> c_int {
    ranges::with(|ranges| ranges.pop(domain))
}
