//! A running trace of chosen fields, from its subscription to its last flush.

use std::mem;

use cupti_sys::CUPTI_ERROR_NOT_COMPATIBLE;

use super::buffer_callbacks::Slot;
use super::decoder::Decoder;
use super::subscriber::Subscriber;
use super::table::Table;
use super::{FieldLog, FieldTraceBuilder};
use crate::activity::flush::{self, Flush};
use crate::activity_api::ActivityApi;
use crate::in_use::InUse;
use crate::{Error, Result, callback, settings};

/// A running trace whose records have only the chosen fields. Dropping it discards them.
#[derive(Debug)]
#[must_use = "dropping it stops the trace"]
pub struct FieldTrace {
    /// This is `None` once the trace has stopped.
    running: Option<(Subscriber, Slot)>,
    is_shared: bool,
}

impl FieldTrace {
    /// Begins a trace that has no fields yet.
    pub fn builder() -> FieldTraceBuilder {
        FieldTraceBuilder::new()
    }

    pub(super) fn start(request: &FieldTraceBuilder) -> Result<Self> {
        if callback::forbids_flushing() {
            return Err(Error::FlushInHandler);
        }
        ActivityApi::V2.check()?;
        let _cupti = InUse::by("a trace");
        let (fields, is_shared) = (&request.fields, request.is_shared);
        let tables = fields.iter();
        let tables = tables.map(|(&kind, ids)| Table::new(kind, ids.iter().copied().collect()));
        let slot = Slot::take(Decoder::new(tables, request.memory_limit), is_shared)?;
        let running = Some((Subscriber::new(is_shared)?, slot));

        // From here on, an early return drops `trace`, which undoes what was done.
        let mut trace = Self { running, is_shared };
        let (subscriber, slot) = trace.running.as_mut().expect("the trace has just started");
        ActivityApi::V2.claim()?;
        InUse::forever("an earlier trace of chosen fields");
        settings::freeze();
        subscriber.deliver_to(slot).map_err(blame_first_versions)?;
        // What CUPTI dropped before now is not this trace's loss.
        subscriber.take_dropped_count();
        // Calls are enabled first, so that each piece of work has the record of its call.
        for (&kind, ids) in fields.iter().rev() {
            subscriber.enable(kind, ids.iter().copied())?;
        }
        Ok(trace)
    }

    /// Stops the trace, and returns its records. Wait for the GPU first: work that has not
    /// finished has no times.
    #[doc(alias = "cuptiActivityDisable_v2")]
    pub fn finish(mut self) -> Result<FieldLog> {
        let (subscriber, slot) = self
            .running
            .take()
            .expect("only `finish` stops a live trace");
        stop(subscriber, slot, self.is_shared)
    }
}

impl Drop for FieldTrace {
    fn drop(&mut self) {
        if let Some((subscriber, slot)) = self.running.take() {
            let _ = stop(subscriber, slot, self.is_shared);
        }
    }
}

/// Takes every step even if one fails, and returns the first error.
fn stop(mut subscriber: Subscriber, slot: Slot, is_shared: bool) -> Result<FieldLog> {
    let mut result = Ok(());
    if subscriber.has_enabled_kinds() {
        // This flush comes while the kinds are on, when CUPTI is sure to have their layouts.
        result = flush::now(Flush::Finished).and(subscriber.disable_all());
        // A forced flush also takes other subscribers' unfinished records, so it is a last resort.
        if !is_shared || slot.count_in_flight() > 0 {
            result = result.and(flush::now(Flush::Everything));
        }
    }
    let dropped = subscriber.take_dropped_count();
    let unsubscribed = subscriber.unsubscribe();
    let (decoder, unreturned) = slot.close().expect("only `stop` closes a trace's slot");
    if unsubscribed.is_err() {
        // CUPTI may go on calling the slot's functions, so no other trace may have them.
        mem::forget(slot);
    }
    result.and(unsubscribed)?;
    Ok(decoder.into_log(dropped, unreturned))
}

/// CUPTI answers "not compatible" if another tool has used the first versions of its calls.
fn blame_first_versions(error: Error) -> Error {
    match error {
        Error::Cupti(call) if call.code() == CUPTI_ERROR_NOT_COMPATIBLE.0 => {
            Error::ActivityApisMixed { call: Some(call) }
        }
        other => other,
    }
}
