//! Events of the NVTX domain.

#![allow(
    non_upper_case_globals,
    reason = "CUPTI's ids are spelt as the functions are"
)]

use std::borrow::Cow;
use std::ffi::{c_char, c_void};

use cupti_sys::*;

use crate::Name;
use crate::nvtx::{DomainId, RangeId};

/// What an NVTX call did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NvtxAction {
    /// The call marked a moment.
    Mark,
    /// The call began a range within the thread's current one.
    Push,
    /// The call ended the thread's innermost range.
    Pop,
    /// The call began a range that may overlap others, and end on any thread.
    Start,
    /// The call ended such a range.
    End,
    /// The call created a domain, whose name is the message.
    CreateDomain,
    /// The call named a thread.
    NameThread,
}

/// One NVTX call.
#[derive(Debug)]
#[doc(alias = "CUpti_NvtxData")]
pub struct NvtxEvent<'a> {
    action: NvtxAction,
    message: Option<Cow<'a, str>>,
    domain: Option<DomainId>,
    range: Option<RangeId>,
}

impl<'a> NvtxEvent<'a> {
    /// Returns what the call did.
    pub fn action(&self) -> NvtxAction {
        self.action
    }

    /// Returns the call's text. A pop and an end have none. Neither has a call that uses a
    /// registered string, which only a trace's `Marker` records spell out.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// Returns the call's domain, or `None` for the default one.
    pub fn domain_id(&self) -> Option<DomainId> {
        self.domain
    }

    /// Returns the id that ties an end to its start.
    pub fn range_id(&self) -> Option<RangeId> {
        self.range
    }

    /// Reads an event. Returns `None` for the calls that have no [`NvtxAction`].
    ///
    /// # Safety
    ///
    /// `data` is what CUPTI passed for `id`, and the callback lasts for `'a`.
    pub(super) unsafe fn new(id: u32, data: &'a CUpti_NvtxData) -> Option<Self> {
        use NvtxAction::*;
        let id = CUpti_nvtx_api_trace_cbid(id);
        let action = action_of(id)?;
        let p = data.functionParams;

        // SAFETY: each arm reads the struct that CUPTI passes for its functions.
        // Those for marks, starts and pushes are alike.
        let (message, mut domain, mut range) = unsafe {
            match id {
                CUPTI_CBID_NVTX_nvtxMarkA
                | CUPTI_CBID_NVTX_nvtxRangeStartA
                | CUPTI_CBID_NVTX_nvtxRangePushA
                | CUPTI_CBID_NVTX_nvtxDomainCreateA => {
                    (narrow(read::<nvtxMarkA_params>(p)?.message), 0, None)
                }
                CUPTI_CBID_NVTX_nvtxMarkW
                | CUPTI_CBID_NVTX_nvtxRangeStartW
                | CUPTI_CBID_NVTX_nvtxRangePushW
                | CUPTI_CBID_NVTX_nvtxDomainCreateW => {
                    (wide(read::<nvtxMarkW_params>(p)?.message), 0, None)
                }
                CUPTI_CBID_NVTX_nvtxMarkEx
                | CUPTI_CBID_NVTX_nvtxRangeStartEx
                | CUPTI_CBID_NVTX_nvtxRangePushEx => (
                    message_in(read::<nvtxMarkEx_params>(p)?.eventAttrib),
                    0,
                    None,
                ),
                CUPTI_CBID_NVTX_nvtxDomainMarkEx
                | CUPTI_CBID_NVTX_nvtxDomainRangeStartEx
                | CUPTI_CBID_NVTX_nvtxDomainRangePushEx => {
                    let p = read::<nvtxDomainMarkEx_params>(p)?;
                    (message_in(p.core.eventAttrib), p.domain as u64, None)
                }
                CUPTI_CBID_NVTX_nvtxRangeEnd => (None, 0, Some(read::<nvtxRangeEnd_params>(p)?.id)),
                CUPTI_CBID_NVTX_nvtxDomainRangeEnd => {
                    let p = read::<nvtxDomainRangeEnd_params>(p)?;
                    (None, p.domain as u64, Some(p.core.id))
                }
                CUPTI_CBID_NVTX_nvtxDomainRangePop => (
                    None,
                    read::<nvtxDomainRangePop_params>(p)?.domain as u64,
                    None,
                ),
                CUPTI_CBID_NVTX_nvtxNameOsThreadA => {
                    (narrow(read::<nvtxNameOsThreadA_params>(p)?.name), 0, None)
                }
                CUPTI_CBID_NVTX_nvtxNameOsThreadW => {
                    (wide(read::<nvtxNameOsThreadW_params>(p)?.name), 0, None)
                }
                _ => (None, 0, None),
            }
        };
        // SAFETY: these functions return a 64-bit id or handle.
        let returned = || unsafe { read::<u64>(data.functionReturnValue) };
        match action {
            Start => range = returned(),
            CreateDomain => domain = returned().unwrap_or(0),
            _ => {}
        }
        Some(Self {
            action,
            message,
            domain: (domain != 0).then_some(DomainId(domain)),
            range: range.map(RangeId),
        })
    }
}

fn action_of(id: CUpti_nvtx_api_trace_cbid) -> Option<NvtxAction> {
    Some(match id {
        CUPTI_CBID_NVTX_nvtxMarkA
        | CUPTI_CBID_NVTX_nvtxMarkW
        | CUPTI_CBID_NVTX_nvtxMarkEx
        | CUPTI_CBID_NVTX_nvtxDomainMarkEx => NvtxAction::Mark,
        CUPTI_CBID_NVTX_nvtxRangePushA
        | CUPTI_CBID_NVTX_nvtxRangePushW
        | CUPTI_CBID_NVTX_nvtxRangePushEx
        | CUPTI_CBID_NVTX_nvtxDomainRangePushEx => NvtxAction::Push,
        CUPTI_CBID_NVTX_nvtxRangePop | CUPTI_CBID_NVTX_nvtxDomainRangePop => NvtxAction::Pop,
        CUPTI_CBID_NVTX_nvtxRangeStartA
        | CUPTI_CBID_NVTX_nvtxRangeStartW
        | CUPTI_CBID_NVTX_nvtxRangeStartEx
        | CUPTI_CBID_NVTX_nvtxDomainRangeStartEx => NvtxAction::Start,
        CUPTI_CBID_NVTX_nvtxRangeEnd | CUPTI_CBID_NVTX_nvtxDomainRangeEnd => NvtxAction::End,
        CUPTI_CBID_NVTX_nvtxDomainCreateA | CUPTI_CBID_NVTX_nvtxDomainCreateW => {
            NvtxAction::CreateDomain
        }
        CUPTI_CBID_NVTX_nvtxNameOsThreadA | CUPTI_CBID_NVTX_nvtxNameOsThreadW => {
            NvtxAction::NameThread
        }
        _ => return None,
    })
}

/// # Safety
///
/// `pointer` is null or points to a `T`.
unsafe fn read<T>(pointer: *const c_void) -> Option<T> {
    // SAFETY: the caller keeps the contract above.
    (!pointer.is_null()).then(|| unsafe { pointer.cast::<T>().read_unaligned() })
}

/// # Safety
///
/// `attributes` is null, or valid with its message for `'a`.
unsafe fn message_in<'a>(attributes: *const nvtxEventAttributes_t) -> Option<Cow<'a, str>> {
    // SAFETY: the caller keeps the contract above. The type says which member of the union is set.
    unsafe {
        let attributes = attributes.as_ref()?;
        match nvtxMessageType_t(attributes.messageType as u32) {
            NVTX_MESSAGE_TYPE_ASCII => narrow(attributes.message.ascii),
            NVTX_MESSAGE_TYPE_UNICODE => wide(attributes.message.unicode),
            _ => None,
        }
    }
}

/// # Safety
///
/// `text` is null, or a C string that lives for `'a`.
unsafe fn narrow<'a>(text: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller keeps the contract above.
    (!text.is_null()).then(|| unsafe { Name::from_ptr(text) }.text())
}

/// # Safety
///
/// `text` is null, or a string of `wchar_t` that ends in a zero.
unsafe fn wide<'a>(text: *const u32) -> Option<Cow<'a, str>> {
    // SAFETY: the caller keeps the contract above. Nothing after the zero is read.
    let units = (0..).map(|index| unsafe { *text.add(index) });
    let characters = (units.take_while(|&unit| unit != 0))
        .map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
    (!text.is_null()).then(|| characters.collect())
}
