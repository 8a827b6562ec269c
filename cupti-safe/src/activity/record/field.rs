//! The C fields that views read: where they lie, and what they become in Rust.

use std::ffi::c_char;
use std::mem;

use cupti_sys::*;

use crate::{Name, Version};

/// The most strings that one record has.
pub(super) const MAX_STRINGS: usize = 3;

/// Where a field that we read lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
    pub since: Version,
    pub is_string: bool,
}

impl Field {
    pub const fn new<S, T: FieldType>(
        name: &'static str,
        offset: usize,
        since: Version,
        _: fn(&S) -> T,
    ) -> Self {
        Self {
            name,
            offset,
            size: size_of::<T>(),
            since,
            is_string: T::IS_STRING,
        }
    }

    pub const fn end(&self) -> usize {
        self.offset + self.size
    }

    /// Returns the size of the shortest record that has all of `fields`.
    pub const fn end_of_all(mut fields: &[Self]) -> usize {
        let mut end = 0;
        while let [field, rest @ ..] = fields {
            if field.end() > end {
                end = field.end();
            }
            fields = rest;
        }
        end
    }

    /// Returns the strings among `fields`.
    pub const fn strings_among(mut fields: &[Self]) -> [Option<Self>; MAX_STRINGS] {
        let (mut strings, mut count) = ([None; MAX_STRINGS], 0);
        while let [field, rest @ ..] = fields {
            if field.is_string {
                strings[count] = Some(*field);
                count += 1;
            }
            fields = rest;
        }
        strings
    }
}

/// The C type of a field, and what accessors see in its place.
///
/// # Safety
///
/// Any bytes are a valid value of the type.
pub(crate) unsafe trait FieldType: Copy {
    type Value<'a>;
    const IS_STRING: bool = false;

    /// # Safety
    ///
    /// If the value is a string, the string is null or lives for `'a`.
    unsafe fn value<'a>(self) -> Self::Value<'a>;
}

// SAFETY: any bytes are a valid raw pointer.
unsafe impl FieldType for *const c_char {
    type Value<'a> = Name<'a>;
    const IS_STRING: bool = true;

    unsafe fn value<'a>(self) -> Name<'a> {
        // SAFETY: the caller keeps the contract above.
        unsafe { Name::from_ptr(self) }
    }
}

/// Each type after the `:` is read as the one before the `:`, which has the same size.
macro_rules! field_types {
    ($($value:ty: $($type:ty),+;)*) => {$($(
        // SAFETY: the type is made of integers and raw pointers.
        unsafe impl FieldType for $type {
            type Value<'a> = $value;

            #[allow(clippy::useless_transmute, reason = "some types are read as themselves")]
            unsafe fn value<'a>(self) -> Self::Value<'a> {
                // SAFETY: both types have this size, and are valid with any bytes.
                unsafe { mem::transmute::<$type, $value>(self) }
            }
        }
    )+)*};
}

field_types! {
    u8: u8, CUpti_ActivityKernel13__bindgen_ty_1;
    u16: u16;
    i32: i32;
    i64: i64;
    u64: u64, usize, CUpti_MetricValue;
    CUpti_ActivityKind: CUpti_ActivityKind;

    // Enums are read as their numbers.
    u32: u32,
        CUpti_ActivityEnvironmentKind,
        CUpti_ActivityFlag,
        CUpti_ActivityJitEntryType,
        CUpti_ActivityJitOperationType,
        CUpti_ActivityMemoryKind,
        CUpti_ActivityMemoryOperationType,
        CUpti_ActivityMemoryPoolOperationType,
        CUpti_ActivityMemoryPoolType,
        CUpti_ActivityObjectKind,
        CUpti_ActivityOverheadKind,
        CUpti_ActivityPreemptionKind,
        CUpti_ActivityStreamFlag,
        CUpti_ActivitySynchronizationType,
        CUpti_ActivityUnifiedMemoryCounterKind,
        CUpti_ComputeEngineCtxSwitchOperationType,
        CUpti_ConfidentialComputeRotationEventType,
        CUpti_DevType,
        CUpti_ExternalCorrelationKind,
        CUpti_MetricValueKind,
        CUpti_OpenAccEventKind,
        CUpti_OpenMpEventKind,
        CUpti_PcieDeviceType,
        CUpti_ActivityPcie__bindgen_ty_1;

    // Accessors take unions and inner structs apart by position.
    [u32; 3]: CUpti_ActivityObjectKindId;
    [u32; 5]: CUpti_ActivityEnvironment__bindgen_ty_1;
    [u64; 5]: CUpti_ActivityMemory4__bindgen_ty_1;
    [u8; 16]: CUuuid, CUpti_ActivityNvLink4__bindgen_ty_1, CUpti_ActivityNvLink4__bindgen_ty_2;
    [u8; 144]: CUpti_ActivityPcie__bindgen_ty_2;

    // `RawRecord::whole` reads these whole records.
    CUpti_ActivityMarkerData2: CUpti_ActivityMarkerData2;
    CUpti_ActivityNvLink4: CUpti_ActivityNvLink4;
    CUpti_ActivityNvLink5: CUpti_ActivityNvLink5;
    CUpti_ActivityOverhead3: CUpti_ActivityOverhead3;
}
