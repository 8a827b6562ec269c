//! A field of a record, and the types that its value can have.

use std::marker::PhantomData;

use cupti_sys::*;
use serde::{Deserialize, Serialize};

use super::table::Texts;
use crate::activity::{CopyDirection, MemoryKind};
use crate::{Api, ContextId, DeviceId, GraphId, GraphNodeId, Name, StreamId, Timestamp, ids};

/// A kind of record whose fields can be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RecordKind {
    /// A kernel's run, with the fields of [`kernel`](super::kernel).
    Kernel,
    /// A copy to, from or within a GPU, with the fields of [`memcpy`](super::memcpy).
    Memcpy,
    /// A call to the driver, with the fields of [`driver_api`](super::driver_api).
    DriverApi,
    /// A call to the runtime, with the fields of [`runtime_api`](super::runtime_api).
    RuntimeApi,
}

impl RecordKind {
    pub(super) fn raw(self) -> CUpti_ActivityKind {
        match self {
            Self::Kernel => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            Self::Memcpy => CUPTI_ACTIVITY_KIND_MEMCPY,
            Self::DriverApi => CUPTI_ACTIVITY_KIND_DRIVER,
            Self::RuntimeApi => CUPTI_ACTIVITY_KIND_RUNTIME,
        }
    }

    pub(super) fn api(self) -> Option<Api> {
        match self {
            Self::DriverApi => Some(Api::Driver),
            Self::RuntimeApi => Some(Api::Runtime),
            Self::Kernel | Self::Memcpy => None,
        }
    }

    /// Returns the ids of the fields with the start and the end.
    pub(super) fn time_ids(self) -> [u32; 2] {
        match self {
            Self::Kernel => [KERNEL_FIELD_START.0, KERNEL_FIELD_END.0],
            Self::Memcpy => [MEMCPY_FIELD_START.0, MEMCPY_FIELD_END.0],
            Self::DriverApi | Self::RuntimeApi => [API_FIELD_START.0, API_FIELD_END.0],
        }
    }

    /// Returns whether the field with this id points to a C string.
    pub(super) fn is_string(self, id: u32) -> bool {
        self == Self::Kernel && id == KERNEL_FIELD_NAME.0
    }
}

/// One field of one kind of record. Its value is a `T`.
#[derive(Clone, Copy, Debug)]
pub struct Field<T> {
    pub(super) kind: RecordKind,
    pub(super) id: u32,
    value: PhantomData<T>,
}

impl<T> Field<T> {
    pub(super) const fn new(kind: RecordKind, id: u32) -> Self {
        let value = PhantomData;
        Self { kind, id, value }
    }
}

/// A type that a [`Field`] can have. Only this crate can implement it.
pub trait FieldValue<'log>: Sized {
    /// Converts a stored number, or returns `None` if the number means "unknown".
    #[doc(hidden)]
    fn from_stored(number: u64, texts: &'log Texts) -> Option<Self>;
}

impl<'log> FieldValue<'log> for Name<'log> {
    fn from_stored(number: u64, texts: &'log Texts) -> Option<Self> {
        texts.get(number)
    }
}

macro_rules! numbers {
    ($($type:ty = |$number:ident| $value:expr;)*) => {$(
        impl FieldValue<'_> for $type {
            fn from_stored($number: u64, _: &Texts) -> Option<Self> {
                $value
            }
        }
    )*};
}

numbers! {
    u64 = |number| Some(number);
    u32 = |number| narrow(number);
    Timestamp = |number| Timestamp::if_known(number);
    DeviceId = |number| narrow(number).map(DeviceId);
    ContextId = |number| narrow(number).map(ContextId);
    StreamId = |number| narrow(number).map(StreamId);
    GraphId = |number| narrow(number).and_then(ids::if_known).map(GraphId);
    GraphNodeId = |number| (number != 0).then_some(GraphNodeId(number));
    CopyDirection = |number| narrow(number).map(CopyDirection);
    MemoryKind = |number| narrow(number).map(MemoryKind);
}

fn narrow(number: u64) -> Option<u32> {
    number.try_into().ok()
}
