//! CUPTI's SASS metrics API, call for call.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use cupti_sys::*;

use crate::activity::SerialKernels;
use crate::attached::Close;
use crate::context::in_context;
use crate::counter_access::{Claim, lock_counter_api};
use crate::cubin::Address;
use crate::{CubinCrc, DeviceId, Error, Result, ffi};

/// `cuptiSassMetricsSetConfig` refuses a second configuration, even after the first is unset, and
/// reports that as being out of memory.
static HAS_BEEN_CONFIGURED: AtomicBool = AtomicBool::new(false);

/// Counting that is enabled in one context, until it is closed.
#[derive(Debug)]
pub(super) struct Object {
    open: Option<(CUcontext, Claim, SerialKernels)>,
    is_enabled: bool,
    device: DeviceId,
    metric_ids: Vec<u64>,
    /// Each instruction has a count for each metric. The map is filled as the object is closed.
    pub counts: BTreeMap<Address, Vec<u64>>,
}

// SAFETY: the calls need no particular thread. Those that need the context to be
// current make it so.
unsafe impl Send for Object {}

impl Object {
    /// # Safety
    ///
    /// `context` is on `device`, and lives until the result is closed or dropped.
    pub unsafe fn new(context: CUcontext, device: DeviceId, metric_ids: Vec<u64>) -> Result<Self> {
        let (claim, serial) = (Claim::new(device)?, SerialKernels::hold()?);
        let mut ids = metric_ids.clone();
        ids.sort();
        ids.dedup();
        let mut configs: Vec<_> = ids
            .into_iter()
            .map(|id| CUpti_SassMetrics_Config {
                metricId: id,
                outputGranularity: CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU.0 as u8,
            })
            .collect();
        let mut set = params!(CUpti_SassMetricsSetConfig_Params through deviceIndex {
            numOfMetricConfig: configs.len(),
            pConfigs: configs.as_mut_ptr(),
            deviceIndex: device.get(),
        });
        let api_lock = lock_counter_api();
        if HAS_BEEN_CONFIGURED.load(Ordering::Relaxed) {
            return Err(Error::SassMetricsUsedUp);
        }
        // SAFETY: the caller keeps the contract above, and CUPTI copies the configs.
        unsafe { in_context(context, || cupti!(cuptiSassMetricsSetConfig(&mut set))) }?;
        HAS_BEEN_CONFIGURED.store(true, Ordering::Relaxed);
        drop(api_lock);

        let mut object = Self {
            open: Some((context, claim, serial)),
            is_enabled: false,
            device,
            metric_ids,
            counts: BTreeMap::new(),
        };
        let mut enable = params!(CUpti_SassMetricsEnable_Params through enableLazyPatching {
            ctx: context,
            enableLazyPatching: 1,
        });
        // SAFETY: the caller keeps the contract above.
        unsafe { in_context(context, || cupti!(cuptiSassMetricsEnable(&mut enable))) }?;
        object.is_enabled = true;
        Ok(object)
    }

    /// Reads the counts. This is done only once, since CUPTI 13.0 counts nothing more after
    /// `cuptiSassMetricsFlushData`.
    ///
    /// # Safety
    ///
    /// `context` is the object's, and is live.
    unsafe fn flush(&mut self, context: CUcontext) -> Result<()> {
        let mut sizes = params!(CUpti_SassMetricsGetDataProperties_Params through numOfInstances {
            ctx: context,
        });
        // SAFETY: the caller keeps the contract above.
        unsafe { cupti!(cuptiSassMetricsGetDataProperties(&mut sizes)) }?;
        let (count, instances) = (sizes.numOfPatchedInstructionRecords, sizes.numOfInstances);
        if count == 0 || instances == 0 {
            return Ok(());
        }

        // There is a record for each instruction and metric.
        let mut values = vec![CUpti_SassMetrics_InstanceValue::default(); count * instances];
        let mut records: Vec<_> = values.chunks_mut(instances).map(|values| {
            params!(CUpti_SassMetrics_Data through pInstanceValues { pInstanceValues: values.as_mut_ptr(), })
        }).collect();
        // The header ends this struct's size before its last field, and so do we.
        let mut flush = params!(CUpti_SassMetricsFlushData_Params through numOfInstances {
            ctx: context,
            numOfPatchedInstructionRecords: count,
            numOfInstances: instances,
            pMetricsData: records.as_mut_ptr(),
        });
        // SAFETY: the caller keeps the contract above, and there is a place for each record and
        // value.
        unsafe { cupti!(cuptiSassMetricsFlushData(&mut flush)) }?;

        for (record, values) in records.iter().zip(values.chunks(instances)) {
            let address = Address {
                cubin: CubinCrc(record.cubinCrc.into()),
                // SAFETY: the name is a string of CUPTI's. Nothing says that we may free it.
                function: unsafe { ffi::string(record.functionName) },
                offset: record.pcOffset.into(),
            };
            let counts = self
                .counts
                .entry(address)
                .or_insert_with(|| vec![0; self.metric_ids.len()]);
            for (count, id) in counts.iter_mut().zip(&self.metric_ids) {
                let values = values.iter().filter(|value| value.metricId == *id);
                *count += values.map(|value| value.value).sum::<u64>();
            }
        }
        Ok(())
    }
}

impl Close for Object {
    fn close(&mut self) -> Result<()> {
        let Some((context, _claim, _serial)) = self.open.take() else {
            return Ok(());
        };
        let mut disable = params!(CUpti_SassMetricsDisable_Params through numOfDroppedRecords {
            ctx: context,
        });
        let mut unset = params!(CUpti_SassMetricsUnsetConfig_Params through deviceIndex {
            deviceIndex: self.device.get(),
        });
        // SAFETY: the context is live. Each step is taken, whatever became of the last.
        unsafe {
            in_context(context, || {
                let mut result = Ok(());
                if self.is_enabled {
                    result = self
                        .flush(context)
                        .and(cupti!(cuptiSassMetricsDisable(&mut disable)));
                }
                let _api_lock = lock_counter_api();
                result.and(cupti!(cuptiSassMetricsUnsetConfig(&mut unset)))
            })
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
