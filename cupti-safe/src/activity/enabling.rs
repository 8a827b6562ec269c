//! Switches a kind of activity on and off.

use std::sync::atomic::{AtomicBool, Ordering};

use cupti_sys::*;

use super::{Kind, PageEvent, serial};
use crate::faults::Fault;
use crate::in_use::InUse;
use crate::{Device, Library, Result, counter_access};

static HAS_TRACED_GRAPHS: AtomicBool = AtomicBool::new(false);

/// Returns whether an earlier trace of whole graphs may have left their kernels without records.
pub(crate) fn hides_graph_nodes() -> Result<bool> {
    let is_affected = Fault::GraphNodesHidden.affects(Library::load()?.version());
    Ok(is_affected && HAS_TRACED_GRAPHS.load(Ordering::Relaxed))
}

impl Kind {
    pub(super) fn enable(self) -> Result<()> {
        Library::load()?.require(self.since(), || format!("Kind::{self:?}"))?;
        match self {
            Self::UnifiedMemory => configure_unified_memory()?,
            // The graphs go on writing to CUPTI's memory after the trace.
            Self::Graph => {
                HAS_TRACED_GRAPHS.store(true, Ordering::Relaxed);
                InUse::forever("an earlier trace of whole graphs");
            }
            _ => {}
        }
        // SAFETY: none of these takes a pointer.
        unsafe {
            match self {
                Self::Kernel => serial::trace_kernels(true),
                Self::MarkerData if Fault::MarkerDataRefused.is_present() => Ok(()),
                Self::DeviceGraph => cupti!(cuptiActivityEnableDeviceGraph(1)),
                _ if self.lists_what_exists() => cupti!(cuptiActivityEnableAndDump(self.raw())),
                Self::NvLink | Self::Pcie => {
                    // `Fault::PcieTraceBarsCounters`: up to 13.0, `cuptiActivityEnableAndDump` can
                    // start CUPTI's old counter API here. The new API then works only if it was
                    // started first.
                    let _ = counter_access::initialize();
                    cupti!(cuptiActivityEnableAndDump(self.raw()))
                }
                _ => cupti!(cuptiActivityEnable(self.raw())),
            }
        }
    }

    pub(super) fn lists_what_exists(self) -> bool {
        matches!(
            self,
            Self::DeviceInfo | Self::ContextInfo | Self::StreamInfo
        )
    }

    pub(super) fn disable(self) -> Result<()> {
        // SAFETY: neither call takes a pointer.
        unsafe {
            match self {
                Self::Kernel => serial::trace_kernels(false),
                Self::MarkerData if Fault::MarkerDataRefused.is_present() => Ok(()),
                Self::DeviceGraph => cupti!(cuptiActivityEnableDeviceGraph(0)),
                _ => cupti!(cuptiActivityDisable(self.raw())),
            }
        }
    }
}

/// Tells CUPTI which events of unified memory to record, which it accepts only after `cuInit`.
fn configure_unified_memory() -> Result<()> {
    Device::get(0)?;
    let mut events = PageEvent::ALL.map(|event| CUpti_ActivityUnifiedMemoryCounterConfig {
        scope: CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
        kind: CUpti_ActivityUnifiedMemoryCounterKind(event.get()),
        deviceId: 0,
        enable: 1,
    });
    let (events, count) = (events.as_mut_ptr(), events.len() as u32);
    // SAFETY: the array has that many elements.
    unsafe { cupti!(cuptiActivityConfigureUnifiedMemoryCounter(events, count)) }
}
