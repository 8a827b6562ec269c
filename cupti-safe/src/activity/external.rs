//! Carries ids of your own through to records.

use std::marker::PhantomData;

use cupti_sys::CUpti_ExternalCorrelationKind;

use crate::in_use::InUse;
use crate::{Error, Result};

open_enum! {
    /// The owner of some external ids. Each slot has its own stack of scopes in each thread, so
    /// that several libraries can tag the same calls.
    #[doc(alias = "CUpti_ExternalCorrelationKind")]
    pub struct ExternalSlot {
        /// PyTorch's profiler uses this slot.
        CUSTOM_0 = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0 => "custom 0",
        /// PyTorch's profiler uses this slot too.
        CUSTOM_1 = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM1 => "custom 1",
        CUSTOM_2 = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2 => "custom 2",
        /// CUPTI itself uses this slot.
        OPEN_ACC = CUPTI_EXTERNAL_CORRELATION_KIND_OPENACC => "OpenACC",
    }
}

/// While a scope lives, this thread's API calls are tagged with an id of yours, such as the number
/// of a framework's operation.
///
/// ```no_run
/// use cupti_safe::activity::{ExternalScope, ExternalSlot};
///
/// # fn launch_kernels() {}
/// let scope = ExternalScope::enter(ExternalSlot::CUSTOM_2, 42)?;
/// launch_kernels();
/// drop(scope);
/// # Ok::<(), cupti_safe::Error>(())
/// ```
///
/// With [`Kind::ExternalCorrelation`](super::Kind::ExternalCorrelation), each call
/// that is traced then has an [`ExternalCorrelation`](super::ExternalCorrelation)
/// record too. Scopes nest, and the innermost counts. Dropping one ends the
/// innermost, so drop them in the reverse of their order.
#[derive(Debug)]
#[doc(alias = "cuptiActivityPopExternalCorrelationId")]
#[must_use = "dropping a scope ends it"]
pub struct ExternalScope {
    slot: CUpti_ExternalCorrelationKind,
    _cupti: InUse,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl ExternalScope {
    /// Tags this thread's calls with `id` from now on.
    #[doc(alias = "cuptiActivityPushExternalCorrelationId")]
    pub fn enter(slot: ExternalSlot, id: u64) -> Result<Self> {
        // A slot from a capture or from a made-up record can have any number.
        if !(ExternalSlot::OPEN_ACC..=ExternalSlot::CUSTOM_2).contains(&slot) {
            let (setting, allowed) = ("the slot", "one of `ExternalSlot`'s constants".to_owned());
            return Err(Error::OutOfBounds { setting, allowed });
        }
        let slot = CUpti_ExternalCorrelationKind(slot.get());
        let _cupti = InUse::by("an external scope");
        // SAFETY: the call takes no pointers, and the slot is within CUPTI's array of stacks.
        unsafe { cupti!(cuptiActivityPushExternalCorrelationId(slot, id)) }?;
        Ok(Self {
            slot,
            _cupti,
            _stays_on_its_thread: PhantomData,
        })
    }
}

impl Drop for ExternalScope {
    fn drop(&mut self) {
        let mut id = 0;
        // SAFETY: `id` is a place for the answer.
        let _ = unsafe { cupti!(cuptiActivityPopExternalCorrelationId(self.slot, &mut id)) };
    }
}
