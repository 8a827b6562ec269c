//! Who may use a GPU's counters, and why not.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use cupti_sys::*;

use crate::faults::Fault;
use crate::in_use::InUse;
use crate::metrics::Image;
use crate::{DeviceId, Error, Library, Result, Version, ffi};

/// The GPUs whose counters a session of ours has.
static CLAIMED: Mutex<BTreeSet<DeviceId>> = Mutex::new(BTreeSet::new());

/// The right to use one GPU's counters. A GPU has one set of counters, for one session. CUPTI would
/// let a second one on the same context take over the first's.
#[derive(Debug)]
pub(crate) struct Claim {
    device: DeviceId,
    _cupti: InUse,
}

impl Claim {
    pub fn new(device: DeviceId) -> Result<Self> {
        if !ffi::lock(&CLAIMED).insert(device) {
            return Err(Error::CountersTaken { device_id: device });
        }
        let _cupti = InUse::by("a profiler or a sampler");
        Ok(Self { device, _cupti })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        ffi::lock(&CLAIMED).remove(&self.device);
    }
}

/// Takes the lock that every call to CUPTI's counter libraries needs. CUPTI does not promise that
/// they can be called from two threads at once.
pub(crate) fn lock_counter_api() -> MutexGuard<'static, ()> {
    static COUNTER_API: Mutex<()> = Mutex::new(());
    ffi::lock(&COUNTER_API)
}

/// Fails if the CUPTI in use is too old for this crate's counters, samplers and catalogues.
pub(crate) fn require_counter_api() -> Result<()> {
    let feature = || "reading hardware counters".into();
    Library::load()?.require(Version::OLDEST_WITH_COUNTERS, feature)
}

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Starts the part of CUPTI that reads counters. The call may be repeated.
pub(crate) fn initialize() -> Result<()> {
    require_counter_api()?;
    let _api_lock = lock_counter_api();
    let mut start = params!(CUpti_Profiler_Initialize_Params through pPriv {});
    // SAFETY: the struct holds no pointers.
    let started = unsafe { cupti!(cuptiProfilerInitialize(&mut start)) };
    let had_started = HAS_STARTED.fetch_or(started.is_ok(), Ordering::Relaxed);
    match started {
        // A trace of PCI Express links makes a repeated `cuptiProfilerInitialize` fail in this way,
        // and counters go on working.
        Err(error) if had_started && error.is(CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED) => Ok(()),
        other => other,
    }
}

/// Undoes [`initialize`]. No session may be running.
pub(crate) fn deinitialize() -> Result<()> {
    let _api_lock = lock_counter_api();
    if !HAS_STARTED.swap(false, Ordering::Relaxed) {
        return Ok(());
    }
    let mut stop = params!(CUpti_Profiler_DeInitialize_Params through pPriv {});
    // SAFETY: the struct holds no pointers.
    unsafe { cupti!(cuptiProfilerDeInitialize(&mut stop)) }
}

/// Fails if the counters are busy or forbidden, by a call that leaves no trace.
///
/// # Safety
///
/// `context` is live.
pub(crate) unsafe fn check_free(context: CUcontext) -> Result<()> {
    let _api_lock = lock_counter_api();
    let mut query = params!(CUpti_Profiler_GetCounterAvailability_Params through pCounterAvailabilityImage {
        ctx: context,
    });
    // SAFETY: the caller keeps the contract above. The first call says how large an image the
    // second fills.
    let asked = unsafe {
        cupti!(cuptiProfilerGetCounterAvailability(&mut query)).and_then(|()| {
            let mut image = Image::new(query.counterAvailabilityImageSize);
            query.pCounterAvailabilityImage = image.as_mut_ptr();
            cupti!(cuptiProfilerGetCounterAvailability(&mut query))
        })
    };
    match asked.map_err(blame_other_tool) {
        Err(error @ (Error::CountersBusy(_) | Error::CountersForbidden(_))) => Err(error),
        _ => Ok(()),
    }
}

/// Explains the error of a call that reserves the counters, such as `cuptiRangeProfilerStart`. When
/// another process has the counters, CUPTI before 12.9 says only "unknown error".
pub(crate) fn blame_other_tool(error: Error) -> Error {
    let is_vague = Fault::BusyCountersUnexplained.is_present();
    match error {
        Error::Cupti(call) if is_vague && call.code() == CUPTI_ERROR_UNKNOWN.0 => {
            Error::CountersBusy(call.with_remedy_of(CUPTI_ERROR_HARDWARE_BUSY))
        }
        other => other,
    }
}
