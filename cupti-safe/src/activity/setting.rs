//! What a trace can be asked for besides kinds of record.

use std::ptr;

use cupti_sys::*;

use crate::{Error, Library, Result, Version};

/// A change to what records hold, or to how CUPTI makes them. A setting ends with its trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Setting {
    /// Fills in [`Kernel::queued`](super::Kernel::queued) and
    /// [`Kernel::submitted`](super::Kernel::submitted). NVIDIA asks for this setting before CUDA is
    /// initialized. On an H100 the setting works later too.
    #[doc(alias = "cuptiActivityEnableLatencyTimestamps")]
    QueueTimes,
    /// Fills in [`MemoryOperation::library`](super::MemoryOperation::library). CUPTI 13.0 and
    /// earlier may leave that field empty for the first allocation. This setting needs CUPTI 12.6.
    #[doc(alias = "cuptiActivityEnableAllocationSource")]
    AllocatingLibrary,
    /// Fills in [`CudaEvent::reached`](super::CudaEvent::reached). This setting needs CUPTI 13.0.
    #[doc(alias = "cuptiActivityEnableCudaEventDeviceTimestamps")]
    EventTimes,
    /// Leaves out the [`Synchronization`](super::Synchronization) of each query that finds a stream
    /// or an event still busy. This setting needs CUPTI 12.8, before which there are none.
    #[doc(alias = "cuptiActivityEnableAllSyncRecords")]
    SkipBusyQueries,
    /// The size of each buffer in which the GPU notes times, for contexts that have none yet. The
    /// size has to be 1 MiB or more.
    #[doc(
        alias = "cuptiActivitySetAttribute",
        alias = "cuptiActivityGetAttribute"
    )]
    GpuBufferBytes(usize),
    /// The number of such buffers that a context may have: 4 or more. When they are all full, work
    /// gets no times.
    GpuBufferCount(usize),
}

/// A setting that is in force, and the number that it replaced.
#[derive(Debug)]
pub(super) struct Applied {
    setting: Setting,
    old_value: usize,
}

impl Setting {
    pub(super) fn apply(self) -> Result<Applied> {
        // The limit has to be above the three buffers that CUPTI starts with.
        let (value, least, setting) = match self {
            Self::GpuBufferBytes(bytes) => (bytes, 1 << 20, "the size of the GPU's buffers"),
            Self::GpuBufferCount(count) => (count, 4, "the number of the GPU's buffers"),
            _ => (1, 1, "a switch"),
        };
        if self == Self::AllocatingLibrary {
            Library::load()?.require(Version::new(12, 6), || format!("Setting::{self:?}"))?;
        }
        if value < least {
            let allowed = format!("{least} or more, not {value}");
            return Err(Error::OutOfBounds { setting, allowed });
        }
        Ok(Applied {
            setting: self,
            old_value: self.replace(value)?,
        })
    }

    /// Sets the value, and returns the old one. For a switch, 1 is on. CUPTI cannot be asked about
    /// a switch, so its old value counts as off.
    fn replace(self, value: usize) -> Result<usize> {
        let on = value as u8;
        // SAFETY: the switches take no pointers, and both attributes are a `size_t`.
        unsafe {
            match self {
                Self::QueueTimes => cupti!(cuptiActivityEnableLatencyTimestamps(on)),
                Self::AllocatingLibrary => cupti!(cuptiActivityEnableAllocationSource(on)),
                Self::EventTimes => cupti!(cuptiActivityEnableCudaEventDeviceTimestamps(on)),
                Self::SkipBusyQueries => cupti!(cuptiActivityEnableAllSyncRecords(1 - on)),
                Self::GpuBufferBytes(_) => {
                    return replace_attribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, value);
                }
                Self::GpuBufferCount(_) => {
                    return replace_attribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, value);
                }
            }
        }?;
        Ok(0)
    }
}

impl Applied {
    pub fn undo(self) -> Result<()> {
        self.setting.replace(self.old_value).map(drop)
    }
}

/// # Safety
///
/// The attribute's value is a `size_t`.
unsafe fn replace_attribute(attribute: CUpti_ActivityAttribute, mut new: usize) -> Result<usize> {
    let (mut old, mut size) = (0usize, size_of::<usize>());
    let place = |value: &mut usize| ptr::from_mut(value).cast();
    // SAFETY: each value has the size given.
    unsafe {
        cupti!(cuptiActivityGetAttribute(
            attribute,
            &mut size,
            place(&mut old)
        ))?;
        cupti!(cuptiActivitySetAttribute(
            attribute,
            &mut size,
            place(&mut new)
        ))?;
    }
    Ok(old)
}
