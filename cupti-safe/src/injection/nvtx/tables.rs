//! Connects NVTX's functions to a handler. Each copy of NVTX in a program has tables of function pointers,
//! and lets the tool fill them in. The functions that are left alone do nothing.
//!
//! # Safety
//!
//! Only NVTX calls the functions here, with arguments that are valid by its rules.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::{mem, ptr};

use cupti_sys::*;

use super::annotation::Annotation;
use super::handler::Handler;
use super::message::Message;
use super::strings::{self, DEFAULT_DOMAIN, Handle};
use crate::StreamId;
use crate::ffi::catch_panic;
use crate::injection::shutdown;

/// NVTX's depth for a pop that has no range.
pub const NO_RANGE: c_int = -1;

type Attributes = *const nvtxEventAttributes_t;
type Narrow = *const c_char;
type Wide = *const u32;

/// Fills in NVTX's functions for ranges, marks, domains and names.
///
/// # Safety
///
/// `tables` is what NVTX gave to `InitializeInjectionNvtx2`, which has not returned yet.
pub unsafe fn fill_in<H: Handler>(tables: NvtxGetExportTableFunc_t) -> Option<()> {
    let core = [
        (NVTX_CBID_CORE_MarkEx, mark::<H, Attributes> as *const ()),
        (NVTX_CBID_CORE_MarkA, mark::<H, Narrow> as _),
        (NVTX_CBID_CORE_MarkW, mark::<H, Wide> as _),
        (NVTX_CBID_CORE_RangeStartEx, start::<H, Attributes> as _),
        (NVTX_CBID_CORE_RangeStartA, start::<H, Narrow> as _),
        (NVTX_CBID_CORE_RangeStartW, start::<H, Wide> as _),
        (NVTX_CBID_CORE_RangeEnd, end::<H> as _),
        (NVTX_CBID_CORE_RangePushEx, push::<H, Attributes> as _),
        (NVTX_CBID_CORE_RangePushA, push::<H, Narrow> as _),
        (NVTX_CBID_CORE_RangePushW, push::<H, Wide> as _),
        (NVTX_CBID_CORE_RangePop, pop::<H> as _),
        (NVTX_CBID_CORE_NameOsThreadA, name_thread::<H, Narrow> as _),
        (NVTX_CBID_CORE_NameOsThreadW, name_thread::<H, Wide> as _),
    ];
    let domains = [
        (
            NVTX_CBID_CORE2_DomainMarkEx,
            mark_in::<H, Attributes> as *const (),
        ),
        (
            NVTX_CBID_CORE2_DomainRangeStartEx,
            start_in::<H, Attributes> as _,
        ),
        (NVTX_CBID_CORE2_DomainRangeEnd, end_in::<H> as _),
        (
            NVTX_CBID_CORE2_DomainRangePushEx,
            push_in::<H, Attributes> as _,
        ),
        (NVTX_CBID_CORE2_DomainRangePop, pop_in::<H> as _),
        (
            NVTX_CBID_CORE2_DomainRegisterStringA,
            register::<Narrow> as _,
        ),
        (NVTX_CBID_CORE2_DomainRegisterStringW, register::<Wide> as _),
        (
            NVTX_CBID_CORE2_DomainCreateA,
            create_domain::<H, Narrow> as _,
        ),
        (NVTX_CBID_CORE2_DomainCreateW, create_domain::<H, Wide> as _),
    ];
    let driver = [
        (
            NVTX_CBID_CUDA_NameCuStreamA,
            name_stream::<H, Narrow> as *const (),
        ),
        (NVTX_CBID_CUDA_NameCuStreamW, name_stream::<H, Wide> as _),
    ];
    let runtime = [
        (
            NVTX_CBID_CUDART_NameCudaStreamA,
            name_stream::<H, Narrow> as *const (),
        ),
        (
            NVTX_CBID_CUDART_NameCudaStreamW,
            name_stream::<H, Wide> as _,
        ),
    ];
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

/// One of the ways in which NVTX's functions take a text.
trait Argument {
    /// # Safety
    ///
    /// The pointer is null, or it and what it points to are valid for `'a`.
    unsafe fn read<'a>(self, domain: Handle) -> Annotation<'a>;
}

impl Argument for Narrow {
    #[inline]
    unsafe fn read<'a>(self, domain: Handle) -> Annotation<'a> {
        // SAFETY: the caller's promise.
        Annotation::of_message(domain, unsafe { Message::narrow(self) })
    }
}

impl Argument for Wide {
    unsafe fn read<'a>(self, domain: Handle) -> Annotation<'a> {
        // SAFETY: the caller's promise.
        Annotation::of_message(domain, unsafe { Message::wide(self) })
    }
}

impl Argument for Attributes {
    #[inline]
    unsafe fn read<'a>(self, domain: Handle) -> Annotation<'a> {
        // SAFETY: the caller's promise.
        unsafe { Annotation::of_attributes(domain, self) }
    }
}

unsafe extern "C" fn mark_in<H: Handler, A: Argument>(domain: Handle, argument: A) {
    // SAFETY: see the top of the file.
    catch_panic(|| H::mark(domain, unsafe { argument.read(domain) }));
}

unsafe extern "C" fn start_in<H: Handler, A: Argument>(domain: Handle, argument: A) -> u64 {
    // SAFETY: see the top of the file.
    catch_panic(|| H::start(domain, unsafe { argument.read(domain) })).unwrap_or(0)
}

unsafe extern "C" fn push_in<H: Handler, A: Argument>(domain: Handle, argument: A) -> c_int {
    // SAFETY: see the top of the file.
    catch_panic(|| H::push(domain, unsafe { argument.read(domain) })).unwrap_or(NO_RANGE)
}

pub extern "C" fn end_in<H: Handler>(_domain: Handle, id: u64) {
    catch_panic(|| H::end(id));
}

pub extern "C" fn pop_in<H: Handler>(domain: Handle) -> c_int {
    catch_panic(|| H::pop(domain)).unwrap_or(NO_RANGE)
}

unsafe extern "C" fn mark<H: Handler, A: Argument>(argument: A) {
    // SAFETY: see the top of the file.
    unsafe { mark_in::<H, A>(DEFAULT_DOMAIN, argument) }
}

unsafe extern "C" fn start<H: Handler, A: Argument>(argument: A) -> u64 {
    // SAFETY: see the top of the file.
    unsafe { start_in::<H, A>(DEFAULT_DOMAIN, argument) }
}

unsafe extern "C" fn push<H: Handler, A: Argument>(argument: A) -> c_int {
    // SAFETY: see the top of the file.
    unsafe { push_in::<H, A>(DEFAULT_DOMAIN, argument) }
}

extern "C" fn end<H: Handler>(id: u64) {
    end_in::<H>(DEFAULT_DOMAIN, id);
}

extern "C" fn pop<H: Handler>() -> c_int {
    pop_in::<H>(DEFAULT_DOMAIN)
}

unsafe extern "C" fn register<A: Argument>(domain: Handle, text: A) -> Handle {
    // SAFETY: see the top of the file.
    strings::register(unsafe { text.read(domain) }.message().to_text())
}

unsafe extern "C" fn create_domain<H: Handler, A: Argument>(name: A) -> Handle {
    // SAFETY: see the top of the file.
    let handle = unsafe { register(DEFAULT_DOMAIN, name) };
    // The handler is asked second. So a tool that begins to hide from a domain either is asked here
    // afterwards, or finds the domain's handle.
    match catch_panic(|| H::hides_from_domain(&strings::text_of(handle))) {
        Some(true) => DEFAULT_DOMAIN,
        _ => handle,
    }
}

unsafe extern "C" fn name_thread<H: Handler, A: Argument>(thread: u32, name: A) {
    // SAFETY: see the top of the file.
    catch_panic(|| H::name_thread(thread, unsafe { name.read(DEFAULT_DOMAIN) }.message()));
}

/// Names a stream. Records know a stream by CUPTI's id, which can be asked for only while the stream
/// lives.
unsafe extern "C" fn name_stream<H: Handler, A: Argument>(stream: *mut c_void, name: A) {
    if !shutdown::is_tool_running() {
        return;
    }
    // SAFETY: see the top of the file.
    let (id, name) = unsafe { (StreamId::of_raw(stream), name.read(DEFAULT_DOMAIN)) };
    if let Ok(id) = id {
        catch_panic(|| H::name_stream(id, name.message()));
    }
}
