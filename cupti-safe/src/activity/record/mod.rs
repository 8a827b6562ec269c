//! Typed views of CUPTI's records.
//!
//! To add a kind, describe its accessors with `view!`, and give it a line in
//! `records!` below and a [`Kind`](super::Kind). The layout test, `Debug` and
//! [`OwnedRecord`] follow from those.

#[macro_use]
mod view;

mod api_call;
mod kernel;
#[cfg(test)]
mod layout_test;
mod owned;
mod raw;
mod transfer;

use std::fmt;
use std::time::Duration;

use crate::{CorrelationId, StreamId, Timestamp};
use raw::Field;

pub use api_call::{Api, ApiCall};
pub use kernel::{Dim3, Kernel};
pub use owned::OwnedRecord;
pub(super) use raw::RawRecord;
pub use transfer::{CopyDirection, Memcpy, MemoryKind, Memset};

macro_rules! records {
    ($($(#[$doc:meta])* $view:ident = $($kind:ident)|+,)*) => {
        /// One thing that happened, borrowed from the buffer that CUPTI wrote it
        /// to. [`OwnedRecord::from`] makes a copy to keep.
        #[derive(Clone, Copy, Debug)]
        #[doc(alias = "CUpti_Activity")]
        #[non_exhaustive]
        pub enum Record<'a> {
            $($(#[$doc])* $view($view<'a>),)*
            /// A kind that has no type here.
            Unknown(Unknown<'a>),
        }

        impl<'a> Record<'a> {
            /// The C struct behind each view, and the fields that it reads.
            #[cfg(test)]
            const LAYOUTS: &'static [(&'static str, &'static [Field])] =
                &[$(($view::LAYOUT, $view::FIELDS)),*];

            #[inline]
            pub(super) fn decode(raw: RawRecord<'a>) -> Self {
                let typed = match raw.kind() {
                    // SAFETY: these are the kinds that have the view's layout.
                    $($(cupti_sys::$kind)|+ => unsafe { $view::new(raw) }.map(Self::$view),)*
                    _ => None,
                };
                typed.unwrap_or(Self::Unknown(Unknown(raw)))
            }

            fn parts(self) -> (RawRecord<'a>, &'static [Field]) {
                match self {
                    $(Self::$view(view) => (view.0, $view::FIELDS),)*
                    Self::Unknown(unknown) => (unknown.0, &[]),
                }
            }
        }
    };
}

records! {
    /// A kernel ran.
    Kernel = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | CUPTI_ACTIVITY_KIND_KERNEL,
    /// Memory was copied.
    Memcpy = CUPTI_ACTIVITY_KIND_MEMCPY,
    /// Memory was filled.
    Memset = CUPTI_ACTIVITY_KIND_MEMSET,
    /// The host called CUDA.
    ApiCall = CUPTI_ACTIVITY_KIND_DRIVER | CUPTI_ACTIVITY_KIND_RUNTIME,
}

/// Calls `$method` on a record that is one of the views listed, or gives `None`.
macro_rules! if_one_of {
    ($record:expr, [$($view:ident),*].$method:ident()) => {
        match $record {
            $(Record::$view(view) => Some(view.$method()),)*
            _ => None,
        }
    };
}

/// What several kinds of record have in common. Each is `None` for the others.
impl Record<'_> {
    /// When it started.
    pub fn start(&self) -> Option<Timestamp> {
        if_one_of!(self, [Kernel, Memcpy, Memset, ApiCall].start()).flatten()
    }

    /// When it ended.
    pub fn end(&self) -> Option<Timestamp> {
        if_one_of!(self, [Kernel, Memcpy, Memset, ApiCall].end()).flatten()
    }

    /// How long it took.
    pub fn duration(&self) -> Option<Duration> {
        self.end()?.duration_since(self.start()?)
    }

    /// What ties GPU work to the call that started it.
    pub fn correlation_id(&self) -> Option<CorrelationId> {
        if_one_of!(self, [Kernel, Memcpy, Memset, ApiCall].correlation_id())
    }

    /// The stream that GPU work was queued on.
    pub fn stream_id(&self) -> Option<StreamId> {
        if_one_of!(self, [Kernel, Memcpy, Memset].stream_id())
    }

    /// Whether it should have a duration, and has none.
    pub(super) fn is_untimed(&self) -> bool {
        if_one_of!(self, [Kernel, Memcpy, Memset, ApiCall].duration()) == Some(None)
    }
}

/// A record that has no type here, or that is too short for its type.
#[derive(Clone, Copy)]
pub struct Unknown<'a>(RawRecord<'a>);

impl<'a> Unknown<'a> {
    /// Its `CUpti_ActivityKind`, as a number.
    pub fn raw_kind(&self) -> u32 {
        self.0.kind().0
    }

    /// The whole record, to be read with a struct from [`sys`](crate::sys).
    pub fn bytes(&self) -> &'a [u8] {
        self.0.bytes()
    }
}

impl fmt::Debug for Unknown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Unknown"))
            .field("raw_kind", &self.raw_kind())
            .field("len", &self.bytes().len())
            .finish()
    }
}
