//! CUPTI's range profiler API, call for call.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::mem;
use std::sync::Mutex;
use std::time::Duration;

use cupti_sys::*;

use crate::activity::SerialKernels;
use crate::attached::Close;
use crate::counter_access::{Claim, blame_other_tool, lock_counter_api};
use crate::faults::Fault;
use crate::metrics::{Image, Plan, Readings};
use crate::{ContextId, Error, Result, ffi};

/// The contexts that have a profiler which CUPTI failed to disable.
static STUCK_CONTEXTS: Mutex<BTreeSet<ContextId>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub range: CUpti_ProfilerRange,
    pub replay: CUpti_ProfilerReplayMode,
    pub max_ranges: usize,
    pub levels: u16,
    /// How long the guards make one call wait for another.
    pub timeout: Duration,
}

/// A profiler that is enabled and configured, until it is closed. CUPTI crashes
/// if one is started with no configuration, or disabled after its context has gone.
#[derive(Debug)]
pub(super) struct Object {
    open: Option<(*mut CUpti_RangeProfiler_Object, Claim)>,
    context: CUcontext,
    context_id: ContextId,
    /// Whether CUPTI may still use the images, after it failed to disable the profiler.
    is_stuck: bool,
    settings: Settings,
    is_running: bool,
    /// The profiler holds this during a pass, if a trace could spoil its counts.
    serial: Option<SerialKernels>,
    open_ranges: usize,
    /// CUPTI keeps pointers to this image, and to the plan's config image.
    counts: Image,
    plan: Plan,
}

// SAFETY: the object is tied to its context, not to a thread or to a thread's
// current context.
unsafe impl Send for Object {}

impl Object {
    /// # Safety
    ///
    /// `context` is on the claimed GPU, and lives until the result is closed or dropped.
    pub unsafe fn new(
        context: CUcontext,
        context_id: ContextId,
        claim: Claim,
        plan: Plan,
        settings: Settings,
    ) -> Result<Self> {
        if ffi::lock(&STUCK_CONTEXTS).contains(&context_id) {
            return Err(Error::ProfilerStuck);
        }
        let mut object = Self {
            open: None,
            context,
            context_id,
            is_stuck: false,
            settings,
            is_running: false,
            serial: None,
            open_ranges: 0,
            counts: Image::default(),
            plan,
        };
        // SAFETY: the caller keeps the contract above.
        unsafe { object.enable(claim) }?;
        Ok(object)
    }

    /// Puts a new one of CUPTI's profilers in the place of this one, between passes.
    pub fn renew(&mut self) -> Result<()> {
        let (handle, claim) = self.open.take().ok_or(Error::NoContext)?;
        // SAFETY: the profiler was open, so it and its context are live. The handle is not used
        // again.
        unsafe {
            self.disable(handle)?;
            self.enable(claim)
        }
    }

    /// # Safety
    ///
    /// The context is live.
    unsafe fn enable(&mut self, claim: Claim) -> Result<()> {
        let mut enable = params!(CUpti_RangeProfiler_Enable_Params through pRangeProfilerObject {
            ctx: self.context,
        });
        let api_lock = lock_counter_api();
        // SAFETY: the caller keeps the contract above. With the claim, the context has no other
        // profiler.
        unsafe { cupti!(cuptiRangeProfilerEnable(&mut enable)) }?;
        drop(api_lock);
        self.open = Some((enable.pRangeProfilerObject, claim));
        self.configure()
    }

    /// # Safety
    ///
    /// The profiler and its context are live, and the profiler is not used again.
    unsafe fn disable(&mut self, handle: *mut CUpti_RangeProfiler_Object) -> Result<()> {
        let mut disable = params!(CUpti_RangeProfiler_Disable_Params through pRangeProfilerObject {
            pRangeProfilerObject: handle,
        });
        let _api_lock = lock_counter_api();
        // SAFETY: the caller keeps the contract above.
        let disabled = unsafe { cupti!(cuptiRangeProfilerDisable(&mut disable)) };
        if disabled.is_err() {
            self.is_stuck = true;
            ffi::lock(&STUCK_CONTEXTS).insert(self.context_id);
        }
        disabled
    }

    fn configure(&mut self) -> Result<()> {
        let settings = self.settings;
        // `cuptiRangeProfilerDecodeData` drops the ranges that do not fit, and does not count them.
        // A spare slot shows whether any were dropped.
        let slots = settings.max_ranges + 1;
        let mut size = params!(CUpti_RangeProfiler_GetCounterDataSize_Params through counterDataSize {
            pRangeProfilerObject: self.handle()?,
            pMetricNames: self.plan.names().as_ptr(),
            numMetrics: self.plan.names().len(),
            maxNumOfRanges: slots,
            maxNumRangeTreeNodes: slots as u32,
        });
        // SAFETY: the object and the names are live.
        unsafe { cupti!(cuptiRangeProfilerGetCounterDataSize(&mut size)) }?;
        self.counts = Image::new(size.counterDataSize);
        self.clear()?;

        let mut config = params!(CUpti_RangeProfiler_SetConfig_Params through targetNestingLevel {
            pRangeProfilerObject: self.handle()?,
            configSize: self.plan.config_image().len(),
            pConfig: self.plan.config_image().as_ptr(),
            counterDataImageSize: self.counts.len(),
            pCounterDataImage: self.counts.as_mut_ptr(),
            range: settings.range,
            replayMode: settings.replay,
            maxRangesPerPass: slots,
            numNestingLevels: settings.levels,
            minNestingLevel: 1,
            targetNestingLevel: 1,
        });
        // SAFETY: both images are on the heap, and stay there until the object is disabled.
        unsafe { cupti!(cuptiRangeProfilerSetConfig(&mut config)) }
    }

    fn handle(&self) -> Result<*mut CUpti_RangeProfiler_Object> {
        let (handle, _) = self.open.as_ref().ok_or(Error::NoContext)?;
        Ok(*handle)
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// Forgets the ranges that have been decoded.
    pub fn clear(&mut self) -> Result<()> {
        let mut image = params!(CUpti_RangeProfiler_CounterDataImage_Initialize_Params through pCounterData {
            pRangeProfilerObject: self.handle()?,
            counterDataSize: self.counts.len(),
            pCounterData: self.counts.as_mut_ptr(),
        });
        // SAFETY: the object is live, and the image has the size that it asked for.
        unsafe { cupti!(cuptiRangeProfilerCounterDataImageInitialize(&mut image)) }
    }

    /// Begins a pass. The first pass reserves the GPU's counters.
    pub fn start(&mut self) -> Result<()> {
        let mut start = params!(CUpti_RangeProfiler_Start_Params through pRangeProfilerObject {
            pRangeProfilerObject: self.handle()?,
        });
        let needs_serial_trace = Fault::TraceSpoilsRange.is_present();
        let serial = needs_serial_trace.then(SerialKernels::hold).transpose()?;
        // SAFETY: the object is live and configured.
        unsafe { cupti!(cuptiRangeProfilerStart(&mut start)) }.map_err(blame_other_tool)?;
        (self.is_running, self.serial) = (true, serial);
        Ok(())
    }

    pub fn push(&mut self, name: &CStr) -> Result<()> {
        let mut push = params!(CUpti_RangeProfiler_PushRange_Params through pRangeName {
            pRangeProfilerObject: self.handle()?,
            pRangeName: name.as_ptr(),
        });
        // SAFETY: the object is live, and CUPTI copies the name.
        unsafe { cupti!(cuptiRangeProfilerPushRange(&mut push)) }?;
        self.open_ranges += 1;
        Ok(())
    }

    pub fn pop(&mut self) -> Result<()> {
        let mut pop = params!(CUpti_RangeProfiler_PopRange_Params through pRangeProfilerObject {
            pRangeProfilerObject: self.handle()?,
        });
        self.open_ranges = self.open_ranges.saturating_sub(1);
        // SAFETY: the object is live.
        unsafe { cupti!(cuptiRangeProfilerPopRange(&mut pop)) }
    }

    /// Ends the pass, if one is running. After the last pass, this method waits for the GPU and
    /// decodes the counts.
    pub fn stop(&mut self) -> Result<()> {
        if !mem::take(&mut self.is_running) {
            return Ok(());
        }
        let _serial = self.serial.take();
        while self.open_ranges > 0 {
            self.pop()?;
        }
        let mut stop = params!(CUpti_RangeProfiler_Stop_Params through isAllPassSubmitted {
            pRangeProfilerObject: self.handle()?,
        });
        let mut decode = params!(CUpti_RangeProfiler_DecodeData_Params through numOfRangeDropped {
            pRangeProfilerObject: self.handle()?,
        });
        // SAFETY: the object is live, as is the image that it decodes into.
        unsafe {
            cupti!(cuptiRangeProfilerStop(&mut stop))?;
            if stop.isAllPassSubmitted != 0 {
                cupti!(cuptiRangeProfilerDecodeData(&mut decode))?;
            }
        }
        Ok(())
    }

    /// Returns CUPTI's name for each decoded range, with its values. This method needs no context.
    pub fn ranges(&self) -> Result<Vec<(String, Readings)>> {
        let mut info = params!(CUpti_RangeProfiler_GetCounterDataInfo_Params through numTotalRanges {
            pCounterDataImage: self.counts.as_ptr(),
            counterDataImageSize: self.counts.len(),
        });
        // SAFETY: CUPTI initialized the image.
        unsafe { cupti!(cuptiRangeProfilerGetCounterDataInfo(&mut info)) }?;

        let range = |index| {
            let mut name = params!(CUpti_Profiler_Host_GetRangeName_Params through pRangeName {
                pCounterDataImage: self.counts.as_ptr(),
                counterDataImageSize: self.counts.len(),
                rangeIndex: index,
                delimiter: c"/".as_ptr(),
            });
            // SAFETY: the image has this range. The name is ours to free.
            unsafe {
                let api_lock = lock_counter_api();
                cupti!(cuptiProfilerHostGetRangeName(&mut name))?;
                drop(api_lock);
                let text = ffi::string(name.pRangeName);
                libc::free(name.pRangeName.cast_mut().cast());
                Ok((text, Readings::evaluate(&self.plan, &self.counts, index)?))
            }
        };
        (0..info.numTotalRanges).map(range).collect()
    }
}

impl Close for Object {
    /// Gives the counters back. The ranges of a pass that closing completes are kept.
    fn close(&mut self) -> Result<()> {
        let stopped = self.stop();
        let Some((handle, _claim)) = self.open.take() else {
            return stopped;
        };
        // SAFETY: the object and its context are live, and the object is not used again.
        stopped.and(unsafe { self.disable(handle) })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let _ = self.close();
        if self.is_stuck {
            ffi::leak_for_cupti((mem::take(&mut self.counts), self.plan.clone()));
        }
    }
}
