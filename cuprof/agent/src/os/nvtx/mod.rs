//! The tool's side of NVTX 3. Each copy of NVTX in a program has tables of function pointers,
//! and lets the tool fill them in. The functions that cuprof leaves alone do nothing.
//!
//! # Safety
//!
//! Only NVTX calls the functions here, with arguments that are valid by its rules.

mod message;
pub(super) mod payload;
mod schemas;

use std::ffi::{c_int, c_uint, c_void};
use std::{mem, ptr};

use cupti_safe::StreamId;
use cupti_safe::sys::*;

use super::{shutdown, xla};
use crate::ranges::{self, DEFAULT_DOMAIN, Handle, Text};
use message::{Attributes, Message, Narrow, Wide};

/// Fills in NVTX's functions for ranges, marks, domains and names.
///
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
    // SAFETY: the caller's promise. Each function has the type that NVTX gives its slot,
    // with a handle as the integer that it is to cuprof.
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

/// Fills in one module's table.
///
/// # Safety
///
/// `tables` is as [`fill_in`] needs it, and each function is of its slot's type.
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

/// Defines a function that takes a message last, and gives its body the text.
macro_rules! with_text {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = |$text:ident| $body:expr;)*) => {$(
        unsafe extern "C" fn $name<M: Message>($($argument: $type,)* message: M) $(-> $result)? {
            // SAFETY: see the top of the file.
            let $text = unsafe { message.text() };
            $body
        }
    )*};
}

with_text! {
    fn mark() = |text| ranges::mark(DEFAULT_DOMAIN, text);
    fn mark_in(domain: Handle) = |text| ranges::mark(domain, text);
    fn start() -> u64 = |text| ranges::start(DEFAULT_DOMAIN, text).into();
    fn start_in(domain: Handle) -> u64 = |text| ranges::start(domain, text).into();
    fn push() -> c_int = |text| ranges::push(DEFAULT_DOMAIN, text);
    fn push_in(domain: Handle) -> c_int = |text| ranges::push(domain, text);
    fn name_thread(thread: u32) = |text| ranges::name_thread(thread, text);
    fn create_domain() -> Handle = |text| domain_named(text);
    fn register(_domain: Handle) -> Handle = |text| ranges::register(text.decode());
}

fn domain_named(name: Text) -> Handle {
    let name = name.decode();
    let handle = ranges::register(name.clone());
    // This check comes second, so that `xla::disable_nvtx` either finds the handle or is seen here.
    if xla::is_disabled(&name) {
        DEFAULT_DOMAIN
    } else {
        handle
    }
}

/// Names a stream. Records know a stream by CUPTI's id, which can be asked for only while the stream
/// lives.
unsafe extern "C" fn name_stream<M: Message>(stream: *mut c_void, message: M) {
    if !shutdown::is_recording() {
        return;
    }
    // SAFETY: see the top of the file.
    let (id, text) = unsafe { (StreamId::of_raw(stream), message.text()) };
    if let Ok(id) = id {
        ranges::name_stream(id.get(), text);
    }
}

extern "C" fn end(id: u64) {
    ranges::end(id as u32);
}

extern "C" fn end_in(_domain: Handle, id: u64) {
    end(id);
}

extern "C" fn pop() -> c_int {
    ranges::pop(DEFAULT_DOMAIN)
}

extern "C" fn pop_in(domain: Handle) -> c_int {
    ranges::pop(domain)
}
