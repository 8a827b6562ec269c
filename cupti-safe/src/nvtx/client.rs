//! The client's side of NVTX 3's handshake with a tool.
//!
//! NVTX has no library. Each program or library has tables of function pointers,
//! which it lets the tool fill in. NVIDIA's headers find the tool through an
//! environment variable; we give our tables to the CUPTI that is loaded.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, AtomicPtr, Ordering};
use std::{mem, ptr};

use cupti_sys::*;

/// This is `NVTX_PAYLOAD_TYPE_EXT`: the event's payload points to structured payloads.
pub(crate) const PAYLOAD_TYPE_EXT: i32 = 0xDFBD_0009_u32 as i32;

type RegisterSchema =
    unsafe extern "C" fn(nvtxDomainHandle_t, *const nvtxPayloadSchemaAttr_t) -> u64;
type CreateDomain = unsafe extern "C" fn(*const c_char) -> nvtxDomainHandle_t;
pub(super) type Attributes = *const nvtxEventAttributes_t;

/// The functions that the tool supplied.
#[derive(Default)]
pub(super) struct Tool {
    pub mark: Pair<Attributes, ()>,
    pub push: Pair<Attributes, c_int>,
    pub start: Pair<Attributes, u64>,
    pub end: Pair<u64, ()>,
    pop: Option<unsafe extern "C" fn() -> c_int>,
    pop_in_domain: Option<unsafe extern "C" fn(nvtxDomainHandle_t) -> c_int>,
    pub create_domain: Option<CreateDomain>,
    pub name_thread: Option<unsafe extern "C" fn(u32, *const c_char)>,
}

impl Tool {
    /// # Safety
    ///
    /// `domain` is null or the tool's own.
    pub unsafe fn pop(&self, domain: nvtxDomainHandle_t) -> Option<c_int> {
        // SAFETY: the caller keeps the contract above.
        Some(unsafe {
            if domain.is_null() {
                self.pop?()
            } else {
                self.pop_in_domain?(domain)
            }
        })
    }
}

/// A function for the default domain, and its twin for the others. CUPTI records
/// nothing if the twin is given a null domain.
pub(super) struct Pair<A, R> {
    default: Option<unsafe extern "C" fn(A) -> R>,
    in_domain: Option<unsafe extern "C" fn(nvtxDomainHandle_t, A) -> R>,
}

impl<A, R> Default for Pair<A, R> {
    fn default() -> Self {
        Self {
            default: None,
            in_domain: None,
        }
    }
}

impl<A, R> Pair<A, R> {
    pub fn is_supplied(&self) -> bool {
        self.default.is_some()
    }

    /// # Safety
    ///
    /// `domain` is null or the tool's own, and the argument is valid for the function.
    pub unsafe fn call(&self, domain: nvtxDomainHandle_t, argument: A) -> Option<R> {
        // SAFETY: the caller keeps the contract above.
        Some(unsafe {
            if domain.is_null() {
                self.default?(argument)
            } else {
                self.in_domain?(domain, argument)
            }
        })
    }

    /// # Safety
    ///
    /// Both slots hold functions that take an `A` and return an `R`.
    unsafe fn new(default: NvtxCallbackIdCore, in_domain: NvtxCallbackIdCore2) -> Self {
        // SAFETY: the caller keeps the contract above.
        unsafe {
            Self {
                default: slot(NVTX_CB_MODULE_CORE, default.0),
                in_domain: slot(NVTX_CB_MODULE_CORE2, in_domain.0),
            }
        }
    }
}

/// How many ids each module has. Id 0 is nobody's.
const MODULES: [(NvtxCallbackModule, u32); 6] = [
    (NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_SIZE.0),
    (NVTX_CB_MODULE_CUDA, NVTX_CBID_CUDA_SIZE.0),
    (NVTX_CB_MODULE_OPENCL, NVTX_CBID_OPENCL_SIZE.0),
    (NVTX_CB_MODULE_CUDART, NVTX_CBID_CUDART_SIZE.0),
    (NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_SIZE.0),
    (NVTX_CB_MODULE_SYNC, NVTX_CBID_SYNC_SIZE.0),
];

/// This is more ids than any module has.
const MAX_IDS: usize = 32;
const MAX_MODULES: usize = NVTX_CB_MODULE_SIZE.0 as usize;

type Grid = [[AtomicPtr<c_void>; MAX_IDS]; MAX_MODULES];

/// Where the tool writes its functions, by module and id.
static SLOTS: Grid = [const { [const { AtomicPtr::new(ptr::null_mut()) }; MAX_IDS] }; MAX_MODULES];
/// What the tool is given: the address of each slot.
static TABLES: Grid = [const { [const { AtomicPtr::new(ptr::null_mut()) }; MAX_IDS] }; MAX_MODULES];

pub(super) fn tool() -> &'static Tool {
    static TOOL: OnceLock<Tool> = OnceLock::new();
    TOOL.get_or_init(|| attach().unwrap_or_default())
}

fn attach() -> Option<Tool> {
    // SAFETY: the function gives out only statics. The tool fills each slot with a
    // function of the type that NVTX defines for it, or leaves it null.
    unsafe {
        let cupti = Cupti::load().ok()?;
        let accepted = cupti.InitializeInjectionNvtx2(Some(export_table)).ok()? != 0;
        accepted.then(|| Tool {
            mark: Pair::new(NVTX_CBID_CORE_MarkEx, NVTX_CBID_CORE2_DomainMarkEx),
            push: Pair::new(
                NVTX_CBID_CORE_RangePushEx,
                NVTX_CBID_CORE2_DomainRangePushEx,
            ),
            start: Pair::new(
                NVTX_CBID_CORE_RangeStartEx,
                NVTX_CBID_CORE2_DomainRangeStartEx,
            ),
            end: Pair::new(NVTX_CBID_CORE_RangeEnd, NVTX_CBID_CORE2_DomainRangeEnd),
            pop: slot(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop.0),
            pop_in_domain: slot(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePop.0),
            create_domain: slot(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA.0),
            name_thread: slot(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_NameOsThreadA.0),
        })
    }
}

/// Attaches CUPTI to the payload extension, and returns its `nvtxPayloadSchemaRegister`.
pub(super) fn schema_registration() -> Option<RegisterSchema> {
    static FUNCTION: OnceLock<Option<RegisterSchema>> = OnceLock::new();
    *FUNCTION.get_or_init(attach_payload_extension)
}

fn attach_payload_extension() -> Option<RegisterSchema> {
    /// NVTX's headers give the extension this many functions.
    static SLOTS: [AtomicIsize; 63] = [const { AtomicIsize::new(0) }; _];
    /// This is NVTX's table of each C type's size and alignment, by the type's number. Its first
    /// entry has its length. The two sizes for each type are the same on x86-64 and aarch64.
    static TYPES: [[u16; 2]; 28] = {
        let sizes = [
            28, 1, 1, 2, 2, 4, 4, 8, 8, 8, 8, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 16, 8, 8, 4, 1, 2, 4,
        ];
        let (mut types, mut index) = ([[28, 0]; 28], 1);
        while index < sizes.len() {
            (types[index], index) = ([sizes[index]; 2], index + 1);
        }
        types
    };
    // An extension is attached after the core.
    tool();
    let mut segment = nvtxExtModuleSegment_t {
        segmentId: 0,
        slotCount: SLOTS.len(),
        functionSlots: SLOTS.as_ptr().cast_mut().cast(),
    };
    let mut module = nvtxExtModuleInfo_t {
        nvtxVer: NVTX_VERSION as u16,
        structSize: size_of::<nvtxExtModuleInfo_t>() as u16,
        moduleId: NVTX_EXT_PAYLOAD_MODULEID as u16,
        compatId: NVTX_EXT_PAYLOAD_COMPATID as u16,
        segmentsCount: 1,
        segments: &mut segment,
        getExportFunction: None,
        extInfo: TYPES.as_ptr().cast(),
    };
    // SAFETY: NVTX's headers too keep only the slots and the table of types after this call. CUPTI
    // fills each slot with a function of the type that NVTX defines for it, or leaves it 0.
    unsafe {
        Cupti::load()
            .ok()?
            .InitializeInjectionNvtxExtension(&mut module)
            .ok()?;
        let slot = &SLOTS[NVTX3EXT_CBID_nvtxPayloadSchemaRegister as usize];
        mem::transmute::<isize, Option<RegisterSchema>>(slot.load(Ordering::Acquire))
    }
}

/// # Safety
///
/// `F` is the type of function pointer that the slot holds.
unsafe fn slot<F>(module: NvtxCallbackModule, id: u32) -> Option<F> {
    let address = SLOTS[module.0 as usize][id as usize].load(Ordering::Acquire);
    // SAFETY: the caller keeps the contract above.
    (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) })
}

unsafe extern "C" fn export_table(id: u32) -> *const c_void {
    static CALLBACKS: NvtxExportTableCallbacks = NvtxExportTableCallbacks {
        struct_size: size_of::<NvtxExportTableCallbacks>(),
        GetModuleFunctionTable: Some(function_table),
    };
    static VERSION: NvtxExportTableVersionInfo = NvtxExportTableVersionInfo {
        struct_size: size_of::<NvtxExportTableVersionInfo>(),
        version: NVTX_VERSION,
        reserved0: 0,
        SetInjectionNvtxVersion: Some(ignore_version),
    };
    match NvtxExportTableID(id) {
        NVTX_ETID_CALLBACKS => ptr::from_ref(&CALLBACKS).cast(),
        NVTX_ETID_VERSIONINFO => ptr::from_ref(&VERSION).cast(),
        _ => ptr::null(),
    }
}

unsafe extern "C" fn ignore_version(_: u32) {}

unsafe extern "C" fn function_table(
    module: NvtxCallbackModule,
    table: *mut NvtxFunctionTable,
    size: *mut c_uint,
) -> c_int {
    let Some(&(_, ids)) = MODULES.iter().find(|&&(known, _)| known == module) else {
        return 0;
    };
    let (slots, addresses) = (&SLOTS[module.0 as usize], &TABLES[module.0 as usize]);
    for (slot, address) in slots.iter().zip(addresses).take(ids as usize).skip(1) {
        address.store(slot.as_ptr().cast(), Ordering::Release);
    }
    // SAFETY: each is null or a place for the answer.
    unsafe {
        if !table.is_null() {
            *table = addresses.as_ptr().cast_mut().cast();
        }
        if !size.is_null() {
            *size = ids;
        }
    }
    1
}
