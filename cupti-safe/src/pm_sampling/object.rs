//! CUPTI's PM sampling API, call for call.

use std::mem;

use cupti_sys::*;

use super::Sample;
use crate::callback::unobserved;
use crate::counter_access::{blame_other_tool, lock_counter_api};
use crate::metrics::{Image, Plan, Readings};
use crate::{Error, Result, Timestamp, ffi};

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub device: usize,
    pub trigger: CUpti_PmSampling_TriggerMode,
    /// The interval is in nanoseconds or in cycles, depending on the trigger.
    pub interval: u64,
    pub memory_limit: usize,
}

/// The least memory that a sampler is given.
const MINIMUM_BYTES: usize = 1 << 20;

/// Returns which counters the GPU has. Asked for others, the GPU delivers no sample at all.
pub(super) fn availability(device: usize) -> Result<Image> {
    let _api_lock = lock_counter_api();
    let mut query = params!(CUpti_PmSampling_GetCounterAvailability_Params through pCounterAvailabilityImage {
        deviceIndex: device,
    });
    // SAFETY: the first call says how large an image the second one fills.
    unsafe {
        cupti!(cuptiPmSamplingGetCounterAvailability(&mut query)).map_err(blame_other_tool)?;
        let mut image = Image::new(query.counterAvailabilityImageSize);
        query.pCounterAvailabilityImage = image.as_mut_ptr();
        cupti!(cuptiPmSamplingGetCounterAvailability(&mut query)).map_err(blame_other_tool)?;
        Ok(image)
    }
}

pub(super) struct Decoded {
    pub samples: Vec<Sample>,
    /// Whether CUPTI dropped samples that it had no room to decode.
    pub is_cut_short: bool,
}

/// A sampler that is running.
#[derive(Debug)]
pub(super) struct Object {
    handle: *mut CUpti_PmSampling_Object,
    /// CUPTI keeps a pointer to the plan's config image.
    plan: Plan,
    counts: Image,
}

// SAFETY: the object is tied to its GPU, not to a thread.
unsafe impl Send for Object {}

impl Object {
    pub fn start(plan: Plan, settings: Settings) -> Result<Self> {
        let mut enable = params!(CUpti_PmSampling_Enable_Params through pPmSamplingObject {
            deviceIndex: settings.device,
        });
        let api_lock = lock_counter_api();
        // SAFETY: the struct holds no pointers of ours.
        unsafe { cupti!(cuptiPmSamplingEnable(&mut enable)) }?;
        drop(api_lock);
        let mut object = Self {
            handle: enable.pPmSamplingObject,
            plan,
            counts: Image::default(),
        };
        object.counts = Image::new(object.image_size(settings.memory_limit)?);

        let mut config = params!(CUpti_PmSampling_SetConfig_Params through triggerMode {
            pPmSamplingObject: object.handle,
            configSize: object.plan.config_image().len(),
            pConfig: object.plan.config_image().as_ptr(),
            hardwareBufferSize: settings.memory_limit - object.counts.len(),
            samplingInterval: settings.interval,
            triggerMode: settings.trigger,
        });
        let mut start = params!(CUpti_PmSampling_Start_Params through pPmSamplingObject {
            pPmSamplingObject: object.handle,
        });
        // SAFETY: the object is live, and keeps the plan until it is disabled.
        unsafe { cupti!(cuptiPmSamplingSetConfig(&mut config)) }.map_err(blame_other_tool)?;
        object.clear()?;
        // SAFETY: the object is live and configured.
        unsafe { cupti!(cuptiPmSamplingStart(&mut start)) }?;
        Ok(object)
    }

    /// Returns the size of the image for decoded samples. A third of the memory is for decoded
    /// samples, and the rest is for the GPU to write to. Overflowing the first loses only the
    /// excess, and the second, everything.
    fn image_size(&self, memory_limit: usize) -> Result<usize> {
        let size_for = |samples: usize| {
            let mut size = params!(CUpti_PmSampling_GetCounterDataSize_Params through counterDataSize {
                pPmSamplingObject: self.handle,
                pMetricNames: self.plan.names().as_ptr(),
                numMetrics: self.plan.names().len(),
                maxSamples: samples.try_into().unwrap_or(u32::MAX),
            });
            // SAFETY: the object and the names are live.
            unsafe { cupti!(cuptiPmSamplingGetCounterDataSize(&mut size)) }?;
            Ok::<_, Error>(size.counterDataSize)
        };
        const FEWEST: usize = 16;
        let least = size_for(FEWEST)?;
        let (bytes, minimum) = (memory_limit, MINIMUM_BYTES.max(3 * least));
        if bytes < minimum {
            return Err(Error::MemoryLimitTooSmall { bytes, minimum });
        }
        let each = size_for(2 * FEWEST)?.saturating_sub(least).div_ceil(FEWEST);
        size_for(FEWEST + (bytes / 3 - least) / each.max(1))
    }

    fn clear(&mut self) -> Result<()> {
        let mut image = params!(CUpti_PmSampling_CounterDataImage_Initialize_Params through pCounterData {
            pPmSamplingObject: self.handle,
            counterDataSize: self.counts.len(),
            pCounterData: self.counts.as_mut_ptr(),
        });
        // SAFETY: the object is live, and the image has a size that it asked for.
        unsafe { cupti!(cuptiPmSamplingCounterDataImageInitialize(&mut image)) }
    }

    /// Returns the samples since the last call, or `None` if the GPU's buffer has overflowed, after
    /// which this object never delivers another.
    ///
    /// Decoding usually stops for the reason "other" while the GPU is still writing.
    /// That is no fault, and the samples are good.
    pub fn decode(&mut self) -> Result<Option<Decoded>> {
        let mut decode = params!(CUpti_PmSampling_DecodeData_Params through overflow {
            pPmSamplingObject: self.handle,
            pCounterDataImage: self.counts.as_mut_ptr(),
            counterDataImageSize: self.counts.len(),
        });
        // SAFETY: the object is live, and it initialized the image.
        let decoded = unsafe { cupti!(cuptiPmSamplingDecodeData(&mut decode)) };
        if decode.overflow != 0 {
            return Ok(None);
        }
        decoded?;

        let mut info = params!(CUpti_PmSampling_GetCounterDataInfo_Params through numCompletedSamples {
            pCounterDataImage: self.counts.as_ptr(),
            counterDataImageSize: self.counts.len(),
        });
        // SAFETY: CUPTI initialized the image.
        unsafe { cupti!(cuptiPmSamplingGetCounterDataInfo(&mut info)) }?;
        // SAFETY: the image has each of these.
        let sample = |index| unsafe { self.sample(index) };
        let samples = (0..info.numCompletedSamples)
            .map(sample)
            .collect::<Result<_>>();
        if info.numPopulatedSamples > 0 {
            self.clear()?;
        }
        Ok(Some(Decoded {
            samples: samples?,
            is_cut_short: decode.decodeStopReason
                == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL,
        }))
    }

    /// # Safety
    ///
    /// The image has a completed sample with this `index`.
    unsafe fn sample(&self, index: usize) -> Result<Sample> {
        let mut info = params!(CUpti_PmSampling_CounterData_GetSampleInfo_Params through endTimestamp {
            pPmSamplingObject: self.handle,
            pCounterDataImage: self.counts.as_ptr(),
            counterDataImageSize: self.counts.len(),
            sampleIndex: index,
        });
        // SAFETY: the caller keeps the contract above, and the object is live.
        let readings = unsafe {
            cupti!(cuptiPmSamplingCounterDataGetSampleInfo(&mut info))?;
            Readings::evaluate(&self.plan, &self.counts, index)?
        };
        let time = Timestamp(info.startTimestamp)..Timestamp(info.endTimestamp);
        Ok(Sample { time, readings })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let mut stop = params!(CUpti_PmSampling_Stop_Params through pPmSamplingObject {
            pPmSamplingObject: self.handle,
        });
        let mut disable = params!(CUpti_PmSampling_Disable_Params through pPmSamplingObject {
            pPmSamplingObject: self.handle,
        });
        let _api_lock = lock_counter_api();
        // SAFETY: the object is live, and is not used again. Stopping one that was
        // never started is only an error.
        let disabled = unobserved(|| unsafe {
            let _ = cupti!(cuptiPmSamplingStop(&mut stop));
            cupti!(cuptiPmSamplingDisable(&mut disable))
        });
        if disabled.is_err() {
            ffi::leak_for_cupti((mem::take(&mut self.counts), self.plan.clone()));
        }
    }
}
