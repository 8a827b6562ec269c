//! What an NVTX call says about a mark or a range.

use std::slice;

use cupti_sys::*;

use super::message::Message;
use super::schemas;
use super::strings::{self, Handle};
use crate::activity::MarkerPayload;
use crate::nvtx::Payload;
use crate::nvtx::client::PAYLOAD_TYPE_EXT;
use crate::nvtx::payload::layout::bytes_in;

/// The message of a mark or a range, and whatever else the program has attached to it.
#[derive(Clone, Copy)]
#[doc(alias = "nvtxEventAttributes_t")]
pub struct Annotation<'a> {
    message: Message<'a>,
    domain: Handle,
    attributes: Option<&'a nvtxEventAttributes_t>,
    payloads: &'a [nvtxPayloadData_t],
}

impl<'a> Annotation<'a> {
    #[inline]
    pub(super) fn of_message(domain: Handle, message: Message<'a>) -> Self {
        Self {
            message,
            domain,
            attributes: None,
            payloads: &[],
        }
    }

    /// # Safety
    ///
    /// `attributes` is null, or it and what it points to are valid for `'a`.
    #[inline]
    pub(super) unsafe fn of_attributes(
        domain: Handle,
        attributes: *const nvtxEventAttributes_t,
    ) -> Self {
        // SAFETY: the struct says how large it is, and which member each union holds.
        unsafe {
            if attributes.is_null()
                || usize::from((*attributes).size) < size_of::<nvtxEventAttributes_t>()
            {
                return Self::of_message(domain, Message::EMPTY);
            }
            let attributes = &*attributes;
            let mut annotation = if attributes.payloadType == PAYLOAD_TYPE_EXT {
                let payloads =
                    std::ptr::with_exposed_provenance(attributes.payload.ullValue as usize);
                Self::of_payloads(
                    domain,
                    payloads,
                    attributes.reserved0.try_into().unwrap_or(0),
                )
            } else {
                Self::of_message(domain, Message::EMPTY)
            };
            let message = &attributes.message;
            annotation.message = match nvtxMessageType_t(attributes.messageType as u32) {
                NVTX_MESSAGE_TYPE_ASCII => Message::narrow(message.ascii),
                NVTX_MESSAGE_TYPE_UNICODE => Message::wide(message.unicode),
                NVTX_MESSAGE_TYPE_REGISTERED => Message::Registered(message.registered.addr()),
                _ => annotation.message,
            };
            annotation.attributes = Some(attributes);
            annotation
        }
    }

    /// Takes the last message of the payloads, or else the name of the first one's schema.
    ///
    /// # Safety
    ///
    /// `payloads` is null, or points to `count` payloads that are valid for `'a`.
    pub(super) unsafe fn of_payloads(
        domain: Handle,
        payloads: *const nvtxPayloadData_t,
        count: usize,
    ) -> Self {
        let mut annotation = Self::of_message(domain, Message::EMPTY);
        if payloads.is_null() {
            return annotation;
        }
        // SAFETY: the caller's promise.
        let payloads = unsafe { slice::from_raw_parts(payloads, count) };
        let layout_of = |payload: &nvtxPayloadData_t| schemas::find(domain, payload.schemaId);
        let message = payloads.iter().rev().find_map(|payload| {
            // SAFETY: the layout is that of the payload's own schema.
            unsafe { layout_of(payload)?.message(bytes_in(payload)) }.map(Message::from_payload)
        });
        let schema_name = || Some(Message::Narrow(&payloads.iter().find_map(layout_of)?.name));
        annotation.message = message.or_else(schema_name).unwrap_or(Message::EMPTY);
        annotation.payloads = payloads;
        annotation
    }

    /// Returns the text that names the mark or the range, which may be empty.
    #[inline]
    pub fn message(&self) -> Message<'a> {
        self.message
    }

    /// Returns the colour as `0xAARRGGBB`, if there is one.
    pub fn color(&self) -> Option<u32> {
        let attributes = self.attributes?;
        (attributes.colorType == NVTX_COLOR_ARGB.0 as i32).then_some(attributes.color)
    }

    /// Returns the category. 0 is none.
    pub fn category(&self) -> u32 {
        self.attributes.map_or(0, |attributes| attributes.category)
    }

    /// Returns the one number that is attached, if there is one.
    pub fn payload(&self) -> Option<MarkerPayload> {
        let nvtxEventAttributes_t {
            payloadType,
            payload,
            ..
        } = self.attributes?;
        // SAFETY: the type says which member of the union is set.
        Some(unsafe {
            match nvtxPayloadType_t(*payloadType as u32) {
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => MarkerPayload::Unsigned(payload.ullValue),
                NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => MarkerPayload::Unsigned(payload.uiValue.into()),
                NVTX_PAYLOAD_TYPE_INT64 => MarkerPayload::Signed(payload.llValue),
                NVTX_PAYLOAD_TYPE_INT32 => MarkerPayload::Signed(payload.iValue.into()),
                NVTX_PAYLOAD_TYPE_DOUBLE => MarkerPayload::Float(payload.dValue),
                NVTX_PAYLOAD_TYPE_FLOAT => MarkerPayload::Float(payload.fValue.into()),
                _ => return None,
            }
        })
    }

    /// Reads the structured payload. If there are several, this is the first.
    pub fn structured_payload(&self) -> Option<Payload> {
        let payload = self.payloads.first()?;
        let Some(layout) = schemas::find(self.domain, payload.schemaId) else {
            return Some(Payload::default());
        };
        let registered = |handle| strings::text_of(handle).to_string();
        // SAFETY: the layout is that of the payload's own schema, and the call is still under way.
        Some(unsafe { layout.read_live(bytes_in(payload), registered) })
    }
}

impl std::fmt::Debug for Annotation<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Annotation")
            .field("message", &self.message.to_text()))
        .finish_non_exhaustive()
    }
}
