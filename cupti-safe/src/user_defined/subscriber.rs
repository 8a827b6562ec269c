//! A subscriber of CUPTI's, and the `_v2` calls that take its handle.

use std::ffi::{c_int, c_void};
use std::{iter, ptr};

use cupti_sys::*;

use super::RecordKind;
use super::buffer_callbacks::Slot;
use super::layout::KIND_ID;
use crate::{Result, callback, ffi};

#[derive(Debug)]
pub(super) struct Subscriber {
    handle: CUpti_SubscriberHandle,
    enabled: Vec<RecordKind>,
    /// The lists of fields that CUPTI was given. The header does not say that CUPTI copies them.
    selections: Vec<Vec<c_int>>,
}

// SAFETY: any thread may use the handle, and each use needs the one `Subscriber` exclusively.
unsafe impl Send for Subscriber {}
// SAFETY: no method takes a shared reference.
unsafe impl Sync for Subscriber {}

impl Subscriber {
    pub fn new(is_shared: bool) -> Result<Self> {
        let (mut handle, mut other) = (ptr::null_mut(), [0; 256]);
        let mut params = params!(CUpti_SubscriberParams through padding {
            subscriberName: c"cupti-safe's field trace".as_ptr(),
            oldSubscriberName: other.as_mut_ptr(),
            oldSubscriberSize: other.len() - 1,
            allowMultipleSubscribers: is_shared.into(),
        });
        let (callback, no_data) = (Some(ignore as _), ptr::null_mut());
        callback::warm_allocator();
        // SAFETY: the callback does nothing. CUPTI is not told of the last byte of `other`, which
        // stays zero.
        let (subscribed, other) = unsafe {
            let result = cupti!(cuptiSubscribe_v2(
                &mut handle,
                callback,
                no_data,
                &mut params
            ));
            (result, ffi::string(other.as_ptr()))
        };
        subscribed.map_err(|error| error.with_subscriber_name(other))?;
        Ok(Self {
            handle,
            enabled: Vec::new(),
            selections: Vec::new(),
        })
    }

    /// Switches to user-defined records, and has their buffers go to `slot`.
    pub fn deliver_to(&mut self, slot: &Slot) -> Result<()> {
        self.set_user_defined(true)?;
        let (requested, completed) = slot.callbacks();
        // SAFETY: the handle is ours, and both callbacks can run on any thread at any time.
        unsafe {
            cupti!(cuptiActivityRegisterCallbacks_v2(
                self.handle,
                requested,
                completed
            ))
        }
    }

    fn set_user_defined(&mut self, is_on: bool) -> Result<()> {
        let (mut value, mut size) = (u8::from(is_on), size_of::<u8>());
        // SAFETY: the handle is ours, and this attribute's value is one byte.
        unsafe {
            cupti!(cuptiActivitySetAttribute_v2(
                self.handle,
                CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS,
                &mut size,
                (&raw mut value).cast()
            ))
        }
    }

    pub fn enable(&mut self, kind: RecordKind, field_ids: impl Iterator<Item = u32>) -> Result<()> {
        // CUPTI demands the record's kind as the first field.
        let ids = iter::once(KIND_ID).chain(field_ids);
        let mut ids: Vec<_> = ids.map(|id| id as c_int).collect();
        let selection = params!(CUpti_ActivityFieldSelection through pFieldIds {
            numFields: ids.len(),
            pFieldIds: ids.as_mut_ptr(),
        });
        let mut config = params!(CUpti_ActivityConfig through fieldSelection {
            fieldSelection: selection,
        });
        self.selections.push(ids);
        // SAFETY: the handle is ours, and the list of ids lives as long as the subscription.
        unsafe { cupti!(cuptiActivityEnable_v2(self.handle, kind.raw(), &mut config)) }?;
        self.enabled.push(kind);
        Ok(())
    }

    pub fn has_enabled_kinds(&mut self) -> bool {
        !self.enabled.is_empty()
    }

    /// Switches off every kind, even if one fails, and returns the first error.
    pub fn disable_all(&mut self) -> Result<()> {
        let (mut result, no_config) = (Ok(()), ptr::null_mut());
        for kind in self.enabled.drain(..) {
            // SAFETY: the handle is ours, and the header allows a null configuration.
            result = result.and(unsafe {
                cupti!(cuptiActivityDisable_v2(self.handle, kind.raw(), no_config))
            });
        }
        result
    }

    /// Returns how many records CUPTI has dropped since it was last asked, if it will say.
    pub fn take_dropped_count(&mut self) -> Option<u64> {
        let (any_context, mut count) = (ptr::null_mut(), 0);
        // SAFETY: the handle is ours, and `count` is a place for the answer.
        let asked = unsafe {
            cupti!(cuptiActivityGetNumDroppedRecords_v2(
                self.handle,
                any_context,
                0,
                &mut count
            ))
        };
        asked.ok().map(|()| count as u64)
    }

    pub fn unsubscribe(mut self) -> Result<()> {
        // The attribute is reset for the sake of later tools. A refusal does this trace no harm.
        let _ = self.set_user_defined(false);
        // SAFETY: the handle is ours, and is not used again.
        let result = unsafe { cupti!(cuptiUnsubscribe(self.handle)) };
        result.inspect_err(|_| ffi::leak_for_cupti(self.selections))
    }
}

/// A subscriber has to have a callback, although a trace enables none.
extern "C" fn ignore(_: *mut c_void, _: CUpti_CallbackDomain, _: u32, _: *const c_void) {}
