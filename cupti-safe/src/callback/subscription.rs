//! The process's one subscription to CUPTI, shared by every session.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};
use std::{hint, ptr};

use cupti_sys::{CUPTI_CB_DOMAIN_RESOURCE, CUpti_CallbackDomain, CUpti_SubscriberHandle};

use super::handlers::{Handlers, Switch};
use super::{dispatch, listeners, presence};
use crate::functions::ignore_unknown_function;
use crate::{Library, Result, Version, ffi};

struct Subscription {
    /// The handle is null once the last session and its callbacks have ended, so that another tool can subscribe.
    handle: CUpti_SubscriberHandle,
    sessions: Vec<(Weak<Handlers>, BTreeSet<Switch>)>,
    enabled: BTreeSet<Switch>,
}

// SAFETY: any thread may use the handle, one at a time, as the mutex ensures.
unsafe impl Send for Subscription {}

/// No handler runs under this lock, so handlers may start and finish sessions.
static SUBSCRIPTION: Mutex<Subscription> = Mutex::new(Subscription {
    handle: ptr::null_mut(),
    sessions: Vec::new(),
    enabled: BTreeSet::new(),
});

pub(super) fn join(handlers: &Arc<Handlers>, switches: BTreeSet<Switch>) -> Result<()> {
    // A thread that is still in a callback of the previous subscription has to return first.
    let lock_if_safe = || {
        let subscription = ffi::lock(&SUBSCRIPTION);
        let must_wait = subscription.handle.is_null() && presence::has_other_threads();
        (!must_wait).then_some(subscription)
    };
    let mut subscription = presence::poll(lock_if_safe).unwrap_or_else(|| ffi::lock(&SUBSCRIPTION));
    subscription
        .sessions
        .push((Arc::downgrade(handlers), switches));
    subscription.update()
}

pub(super) fn leave(handlers: &Arc<Handlers>) -> Result<()> {
    let mut subscription = ffi::lock(&SUBSCRIPTION);
    (subscription.sessions).retain(|(other, _)| other.as_ptr() != Arc::as_ptr(handlers));
    subscription.update()
}

/// Leaves the subscription to other tools if no session is running. If this thread is in a callback,
/// or another stays in one for long, the last thread to leave its callback does that instead.
pub(crate) fn unsubscribe_if_unused() -> Result<()> {
    if presence::has_this_thread() {
        if ffi::lock(&SUBSCRIPTION).is_unused() {
            presence::request_last_step();
        }
        return Ok(());
    }
    let result = presence::poll(try_unsubscribe).or_else(|| {
        presence::request_last_step();
        // The last thread may have left just before the request.
        try_unsubscribe()
    });
    result.unwrap_or(Ok(()))
}

pub(super) fn unsubscribe_as_last_step() {
    if try_unsubscribe().is_none() {
        presence::request_last_step();
    }
}

/// Returns `None` if another thread's callback is in the way.
fn try_unsubscribe() -> Option<Result<()>> {
    let mut subscription = ffi::lock(&SUBSCRIPTION);
    if !subscription.is_unused() {
        return Some(Ok(()));
    }
    (!presence::has_other_threads()).then(|| subscription.end())
}

pub(crate) fn is_subscribed() -> bool {
    !ffi::lock(&SUBSCRIPTION).handle.is_null()
}

impl Subscription {
    /// Brings CUPTI in line with what the sessions want between them.
    fn update(&mut self) -> Result<()> {
        let (sessions, switches): (Vec<_>, Vec<_>) = self.sessions.iter().cloned().unzip();
        listeners::set_sessions(&sessions);
        let mut wanted: BTreeSet<Switch> = switches.into_iter().flatten().collect();

        if self.handle.is_null() && !wanted.is_empty() {
            self.handle = subscribe()?;
        }
        // A domain's switch sets those of all its events. So single events count as off while their
        // domain is wanted, and are switched on again just after it has been switched off.
        let whole_domain = Switch::Domain(CUPTI_CB_DOMAIN_RESOURCE.0);
        let is_event = |switch: &Switch| matches!(switch, Switch::Resource(_));
        if wanted.contains(&whole_domain) {
            wanted.retain(|switch| !is_event(switch));
            self.enabled.retain(|switch| !is_event(switch));
        }
        for switch in &wanted ^ &self.enabled {
            self.set(switch, wanted.contains(&switch))?;
        }
        Ok(())
    }

    fn is_unused(&self) -> bool {
        !self.handle.is_null() && self.sessions.is_empty()
    }

    fn end(&mut self) -> Result<()> {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { cupti!(cuptiUnsubscribe(self.handle)) }?;
        self.handle = ptr::null_mut();
        self.enabled.clear();
        Ok(())
    }

    fn set(&mut self, switch: Switch, on: bool) -> Result<()> {
        let (enable, handle) = (u32::from(on), self.handle);
        // SAFETY: the handle is ours, and no other thread is using it.
        unsafe {
            match switch {
                Switch::Domain(domain) => cupti!(cuptiEnableDomain(
                    enable,
                    handle,
                    CUpti_CallbackDomain(domain)
                )),
                Switch::Resource(id) => cupti!(cuptiEnableCallback(
                    enable,
                    handle,
                    CUPTI_CB_DOMAIN_RESOURCE,
                    id
                )),
                Switch::Function(api, id) => ignore_unknown_function(cupti!(cuptiEnableCallback(
                    enable,
                    handle,
                    api.domain(),
                    id
                ))),
            }
        }?;
        if on {
            self.enabled.insert(switch);
        } else {
            self.enabled.remove(&switch);
        }
        Ok(())
    }
}

fn subscribe() -> Result<CUpti_SubscriberHandle> {
    let (mut handle, mut other) = (ptr::null_mut(), [0; 256]);
    let (callback, no_data) = (Some(dispatch::dispatch as _), ptr::null_mut());
    // From 13.0 on, each subscriber has a name, which CUPTI tells those that it refuses.
    let mut names = params!(CUpti_SubscriberParams through oldSubscriberSize {
        subscriberName: c"cupti-safe".as_ptr(),
        oldSubscriberName: other.as_mut_ptr(),
        oldSubscriberSize: other.len() - 1,
    });
    let has_no_names = Library::load()?.version() < Version::new(13, 0);
    // Only before the first subscription can older graphs be told from later ones.
    crate::older_graphs::may_exist();
    warm_allocator();
    // SAFETY: the callback can run on any thread at any time. CUPTI is not told of the
    // last byte of `other`, which stays zero.
    let (subscribed, other) = unsafe {
        let subscribed = if has_no_names {
            cupti!(cuptiSubscribe(&mut handle, callback, no_data))
        } else {
            cupti!(cuptiSubscribe_v2(
                &mut handle,
                callback,
                no_data,
                &mut names
            ))
        };
        (subscribed, ffi::string(other.as_ptr()))
    };
    subscribed.map_err(|error| error.with_subscriber_name(other))?;
    Ok(handle)
}

/// `Fault::FirstSubscriptionRace`: other threads can crash while `cuptiSubscribe` calls `calloc`.
/// That call needs no system call and no page fault if a larger block has just been used and freed.
pub(crate) fn warm_allocator() {
    const BYTES: usize = 32 << 10;
    // SAFETY: the block is written within its size, and then freed.
    unsafe {
        let block = libc::malloc(BYTES);
        if !block.is_null() {
            block.write_bytes(1, BYTES);
        }
        libc::free(hint::black_box(block));
    }
}
