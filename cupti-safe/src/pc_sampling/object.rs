//! CUPTI's PC sampling API, call for call.

use std::collections::HashMap;
use std::ffi::c_char;
use std::mem;

use cupti_sys::*;

use super::buffer::Buffer;
use super::{Samples, StallReason, stale};
use crate::attached::Close;
use crate::counter_access::{Claim, blame_other_tool, check_free, lock_counter_api};
use crate::cubin::Address;
use crate::{CubinCrc, Error, Result, ffi};

/// PC sampling that is enabled in one context, until it is closed.
#[derive(Debug)]
pub(super) struct Object {
    open: Option<(CUcontext, Claim)>,
    is_running: bool,
    /// The stall reasons, by CUPTI's index. An entry is `None` if it would count a sample again.
    reasons: HashMap<u32, Option<StallReason>>,
    /// CUPTI gathers samples here, from threads of its own, until sampling is disabled.
    staging: Option<Buffer>,
    pub samples: Samples,
}

// SAFETY: the calls need no particular thread, and no current context.
unsafe impl Send for Object {}

impl Object {
    /// Enables and configures sampling. `period` is the base-2 logarithm of the cycles.
    ///
    /// # Safety
    ///
    /// `context` is on the claimed GPU, and lives until the result is closed or dropped.
    pub unsafe fn new(
        context: CUcontext,
        claim: Claim,
        mode: CUpti_PCSamplingCollectionMode,
        period: Option<u32>,
    ) -> Result<Self> {
        // `Fault::BusyCountersFatal`: if `cuptiPCSamplingStart` finds the counters busy, every
        // later call to CUPTI 13.5 fails.
        // SAFETY: the caller keeps the contract above.
        unsafe { check_free(context) }?;

        let mut enable = params!(CUpti_PCSamplingEnableParams, size through ctx { ctx: context, });
        let api_lock = lock_counter_api();
        // SAFETY: the caller keeps the contract above.
        unsafe { cupti!(cuptiPCSamplingEnable(&mut enable)) }?;
        drop(api_lock);

        let mut object = Self {
            open: Some((context, claim)),
            is_running: false,
            reasons: HashMap::new(),
            staging: None,
            samples: Samples::default(),
        };
        object.read_reasons()?;
        object.configure(mode, period)?;
        Ok(object)
    }

    fn context(&self) -> Result<CUcontext> {
        let (context, _) = self.open.as_ref().ok_or(Error::NoContext)?;
        Ok(*context)
    }

    fn read_reasons(&mut self) -> Result<()> {
        let mut count = 0;
        let mut ask = params!(CUpti_PCSamplingGetNumStallReasonsParams, size through numStallReasons {
            ctx: self.context()?,
            numStallReasons: &raw mut count,
        });
        // SAFETY: the context is live, and `count` is a place for the answer.
        unsafe { cupti!(cuptiPCSamplingGetNumStallReasons(&mut ask)) }?;

        // A name has at most 128 bytes, and CUPTI does not touch the one after them.
        let (mut indices, mut names) = (vec![0; count], vec![[0 as c_char; 129]; count]);
        let mut places: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
        let mut list = params!(CUpti_PCSamplingGetStallReasonsParams, size through stallReasons {
            ctx: self.context()?,
            numStallReasons: count,
            stallReasonIndex: indices.as_mut_ptr(),
            stallReasons: places.as_mut_ptr(),
        });
        // SAFETY: the context is live, and there is a place for each index and name.
        unsafe { cupti!(cuptiPCSamplingGetStallReasons(&mut list)) }?;
        // SAFETY: each name ends in a zero byte.
        let reasons = places
            .iter()
            .map(|&name| StallReason::from_metric(&unsafe { ffi::string(name) }));
        self.reasons = indices.into_iter().zip(reasons).collect();
        Ok(())
    }

    fn configure(
        &mut self,
        mode: CUpti_PCSamplingCollectionMode,
        period: Option<u32>,
    ) -> Result<()> {
        let staging = self
            .staging
            .insert(Buffer::new(self.reasons.len()))
            .as_ptr();
        let mut attributes = [
            CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE,
            CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL,
            CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
            CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
        ]
        .map(|kind| CUpti_PCSamplingConfigurationInfo {
            attributeType: kind,
            ..Default::default()
        });
        let [how, control, buffer, cycles] = attributes
            .each_mut()
            .map(|attribute| &mut attribute.attributeData);
        how.collectionModeData.collectionMode = mode;
        control.enableStartStopControlData.enableStartStopControl = 1;
        buffer.samplingDataBufferData.samplingDataBuffer = staging.cast();
        cycles.samplingPeriodData.samplingPeriod = period.unwrap_or(0);

        let mut set = params!(CUpti_PCSamplingConfigurationInfoParams, size through pPCSamplingConfigurationInfo {
            ctx: self.context()?,
            numAttributes: attributes.len() - usize::from(period.is_none()),
            pPCSamplingConfigurationInfo: attributes.as_mut_ptr(),
        });
        // SAFETY: the context and the attributes are live, and the buffer stays so
        // until sampling is disabled.
        unsafe { cupti!(cuptiPCSamplingSetConfigurationAttribute(&mut set)) }
    }

    /// Starts sampling. The first start reserves the GPU's counters.
    pub fn start(&mut self) -> Result<()> {
        let mut start =
            params!(CUpti_PCSamplingStartParams, size through ctx { ctx: self.context()?, });
        // SAFETY: the context is live, and has been configured.
        unsafe { cupti!(cuptiPCSamplingStart(&mut start)) }.map_err(blame_other_tool)?;
        self.is_running = true;
        Ok(())
    }

    /// Waits for the GPU, and adds the last samples to `samples`.
    pub fn stop(&mut self) -> Result<()> {
        if !mem::take(&mut self.is_running) {
            return Ok(());
        }
        let mut stop =
            params!(CUpti_PCSamplingStopParams, size through ctx { ctx: self.context()?, });
        // SAFETY: the context is live.
        unsafe { cupti!(cuptiPCSamplingStop(&mut stop)) }?;
        self.drain()
    }

    /// Adds the samples that CUPTI has to `samples`. A closed object has taken its last ones already.
    pub fn drain(&mut self) -> Result<()> {
        if self.open.is_some() {
            let (buffer, mut samples) = (Buffer::new(self.reasons.len()), Samples::default());
            while self.fetch(&buffer, &mut samples)? {}
            self.samples += &samples.without(stale::is_stale);
        }
        Ok(())
    }

    /// Adds one buffer's worth to `samples`, and returns whether there may be more.
    fn fetch(&self, buffer: &Buffer, samples: &mut Samples) -> Result<bool> {
        let mut get = params!(CUpti_PCSamplingGetDataParams, size through pcSamplingData {
            ctx: self.context()?,
            pcSamplingData: buffer.as_ptr().cast(),
        });
        // SAFETY: the context is live, and CUPTI writes to this buffer only during the call.
        let (fetched, header, instructions) = unsafe {
            (
                cupti!(cuptiPCSamplingGetData(&mut get)),
                buffer.header(),
                buffer.instructions(),
            )
        };
        if header.hardwareBufferFull != 0 {
            return Err(Error::PcSamplesOverflowed);
        }
        fetched?;

        samples.total += header.totalSamples;
        samples.dropped += header.droppedSamples;
        samples.unattributed += header.nonUsrKernelsTotalSamples;
        for (instruction, counts) in instructions {
            let address = Address {
                cubin: CubinCrc(instruction.cubinCrc),
                // SAFETY: the name is a string that CUPTI shares among its records, which is why it
                // is not freed.
                function: unsafe { ffi::string(instruction.functionName) },
                offset: instruction.pcOffset,
            };
            let stalls = samples.instructions.entry(address).or_default();
            for &count in counts {
                if let Some(Some(reason)) = self.reasons.get(&{ count.pcSamplingStallReasonIndex })
                {
                    stalls.add(reason, count.samples.into());
                }
            }
        }
        Ok(header.totalNumPcs > 0)
    }
}

impl Close for Object {
    fn close(&mut self) -> Result<()> {
        let stopped = self.stop();
        let Some((context, _claim)) = self.open.take() else {
            return stopped;
        };
        let mut disable =
            params!(CUpti_PCSamplingDisableParams, size through ctx { ctx: context, });
        let _api_lock = lock_counter_api();
        // SAFETY: the context is live.
        let disabled = unsafe { cupti!(cuptiPCSamplingDisable(&mut disable)) };
        if disabled.is_err() {
            mem::forget(self.staging.take()); // CUPTI may still have the buffer.
        }
        stopped.and(disabled)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
