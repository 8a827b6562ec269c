//! CUPTI's event groups, call for call.
//!
//! A group holds events of one domain. A set holds the groups that one pass can count.

use std::{ptr, slice};

use cupti_sys::*;

use super::counts::PassCounts;
use super::{Count, query};
use crate::Result;

/// The sets that some events or metrics need, one for each pass. Whoever holds it has
/// to drop it before its context goes.
#[derive(Debug)]
pub(super) struct Sets(*mut CUpti_EventGroupSets);

impl Sets {
    /// # Safety
    ///
    /// `context` outlives the result.
    pub unsafe fn for_events(context: CUcontext, ids: &mut [CUpti_EventID]) -> Result<Self> {
        let (size, mut sets) = (size_of_val(ids), ptr::null_mut());
        // SAFETY: the caller keeps the contract above, and the array has that size.
        unsafe {
            cupti!(cuptiEventGroupSetsCreate(
                context,
                size,
                ids.as_mut_ptr(),
                &mut sets
            ))
        }?;
        Ok(Self(sets))
    }

    /// Makes sets for metrics. Unlike sets for the same events, these keep together what a metric
    /// needs from one pass.
    ///
    /// # Safety
    ///
    /// `context` outlives the result.
    pub unsafe fn for_metrics(context: CUcontext, ids: &mut [CUpti_MetricID]) -> Result<Self> {
        let (size, mut sets) = (size_of_val(ids), ptr::null_mut());
        // SAFETY: the caller keeps the contract above, and the array has that size.
        unsafe {
            cupti!(cuptiMetricCreateEventGroupSets(
                context,
                size,
                ids.as_mut_ptr(),
                &mut sets
            ))
        }?;
        Ok(Self(sets))
    }

    pub fn passes(&self) -> impl Iterator<Item = Pass<'_>> {
        // SAFETY: CUPTI keeps the struct and its array of sets until they are destroyed.
        let sets = unsafe { self.0.as_ref() };
        let (first, count) = sets.map_or((ptr::null_mut(), 0), |sets| (sets.sets, sets.numSets));
        (0..count as usize).map(move |index| Pass {
            set: first.wrapping_add(index),
            _sets: self,
        })
    }
}

impl Drop for Sets {
    fn drop(&mut self) {
        // SAFETY: the context is live, and the sets are not used again.
        let _ = unsafe { cupti!(cuptiEventGroupSetsDestroy(self.0)) };
    }
}

/// One of the sets.
pub(super) struct Pass<'a> {
    set: *mut CUpti_EventGroupSet,
    _sets: &'a Sets,
}

impl Pass<'_> {
    pub fn enable(&self) -> Result<()> {
        // Without this attribute, a group counts only one instance of its domain.
        let (all_instances, mut yes) = (CUPTI_EVENT_GROUP_ATTR_PROFILE_ALL_DOMAIN_INSTANCES, 1u32);
        let (size, yes) = (size_of::<u32>(), ptr::from_mut(&mut yes).cast());
        // SAFETY: the set and its groups are live, and the value has that size.
        unsafe {
            for group in self.groups() {
                cupti!(cuptiEventGroupSetAttribute(group, all_instances, size, yes))?;
            }
            cupti!(cuptiEventGroupSetEnable(self.set))
        }
    }

    pub fn disable(&self) -> Result<()> {
        // SAFETY: the set is live.
        unsafe { cupti!(cuptiEventGroupSetDisable(self.set)) }
    }

    /// Returns each event's count. The set has to be enabled.
    pub fn read(&self, gpu: CUdevice) -> Result<PassCounts> {
        let mut counts = PassCounts::new();
        for group in self.groups() {
            // SAFETY: the group is live, and each pointer is a place for the answer, of the size given.
            unsafe {
                let ask = |attribute| {
                    move |size, value| {
                        cupti!(cuptiEventGroupGetAttribute(group, attribute, size, value))
                    }
                };
                let domain = query::number(ask(CUPTI_EVENT_GROUP_ATTR_EVENT_DOMAIN_ID))?;
                let counted = query::number(ask(CUPTI_EVENT_GROUP_ATTR_INSTANCE_COUNT))?;
                let instances = query::number(|size, value| {
                    let total = CUPTI_EVENT_DOMAIN_ATTR_TOTAL_INSTANCE_COUNT;
                    cupti!(cuptiDeviceGetEventDomainAttribute(
                        gpu, domain, total, size, value
                    ))
                })?;
                let events = query::number(ask(CUPTI_EVENT_GROUP_ATTR_NUM_EVENTS))?;
                let ask_for_events = ask(CUPTI_EVENT_GROUP_ATTR_EVENTS);
                for event in query::list(events, |size, ids: *mut u32| {
                    ask_for_events(size, ids.cast())
                })? {
                    let values = query::list(counted, |size, values| {
                        let flags = CUPTI_EVENT_READ_FLAG_NONE;
                        cupti!(cuptiEventGroupReadEvent(group, flags, event, size, values))
                    })?;
                    counts.insert(event, Count { values, instances });
                }
            }
        }
        Ok(counts)
    }

    fn groups(&self) -> Vec<CUpti_EventGroup> {
        // SAFETY: the set is live, and has that many groups.
        unsafe {
            match *self.set {
                set if set.eventGroups.is_null() => Vec::new(),
                set => slice::from_raw_parts(set.eventGroups, set.numEventGroups as usize).to_vec(),
            }
        }
    }
}
