//! The memory that CUPTI writes samples to.

use std::{ptr, slice};

use cupti_sys::{CUpti_PCSamplingData, CUpti_PCSamplingPCData, CUpti_PCSamplingStallReason};

/// How many instructions a buffer holds. CUPTI keeps the others until it is asked again.
const INSTRUCTIONS: usize = 1024;

/// A header, which points to instructions, which point to counts. CUPTI's threads
/// may write to them at any time, so they are held by raw pointers alone.
#[derive(Debug)]
pub(super) struct Buffer {
    header: *mut CUpti_PCSamplingData,
    instructions: *mut [CUpti_PCSamplingPCData],
    counts: *mut [CUpti_PCSamplingStallReason],
}

impl Buffer {
    pub fn new(reasons: usize) -> Self {
        let counts = Box::into_raw(vec![Default::default(); INSTRUCTIONS * reasons].into());
        let instruction = |at| CUpti_PCSamplingPCData {
            size: size_of::<CUpti_PCSamplingPCData>(),
            stallReason: <*mut [_]>::cast::<CUpti_PCSamplingStallReason>(counts)
                .wrapping_add(at * reasons),
            ..Default::default()
        };
        let instructions: *mut [_] = Box::into_raw((0..INSTRUCTIONS).map(instruction).collect());
        let header = Box::into_raw(Box::new(CUpti_PCSamplingData {
            size: size_of::<CUpti_PCSamplingData>(),
            collectNumPcs: INSTRUCTIONS,
            pPcData: instructions.cast(),
            ..Default::default()
        }));
        Self {
            header,
            instructions,
            counts,
        }
    }

    pub fn as_ptr(&self) -> *mut CUpti_PCSamplingData {
        self.header
    }

    /// # Safety
    ///
    /// CUPTI does not write to the buffer while the result is in use.
    pub unsafe fn header(&self) -> CUpti_PCSamplingData {
        // SAFETY: the caller keeps the contract above.
        unsafe { ptr::read(self.header) }
    }

    /// # Safety
    ///
    /// CUPTI does not write to the buffer while the result is in use.
    pub unsafe fn instructions(
        &self,
    ) -> impl Iterator<Item = (&CUpti_PCSamplingPCData, &[CUpti_PCSamplingStallReason])> {
        // SAFETY: the caller keeps the contract above, and CUPTI keeps within the room that it was
        // given.
        unsafe {
            let header = self.header();
            let instructions = slice::from_raw_parts(header.pPcData, header.totalNumPcs).iter();
            instructions.map(|instruction| {
                (
                    instruction,
                    slice::from_raw_parts(instruction.stallReason, instruction.stallReasonCount),
                )
            })
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: each came from a `Box`, and a buffer that CUPTI has is not dropped.
        unsafe {
            drop(Box::from_raw(self.header));
            drop(Box::from_raw(self.instructions));
            drop(Box::from_raw(self.counts));
        }
    }
}
