//! The accessors of [`Record`](super::Record) that work on any kind.

use std::time::Duration;

use crate::{CorrelationId, StreamId, Timestamp};

/// Default answers for the views that lack an accessor. A view's own method of the same name comes
/// first, so no list has to say which view has which.
pub(super) trait DefaultAccessors {
    fn start(&self) -> Option<Timestamp> {
        None
    }
    fn timestamp(&self) -> Option<Timestamp> {
        None
    }
    fn end(&self) -> Option<Timestamp> {
        None
    }
    /// A view with no duration of its own is not missing one.
    fn duration(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
    fn correlation_id(&self) -> Option<CorrelationId> {
        None
    }
    fn stream_id(&self) -> Option<StreamId> {
        None
    }
}

macro_rules! accessors {
    ($($view:ident)*) => {
        $(impl common::DefaultAccessors for $view<'_> {})*

        /// These methods read what many kinds of record have in common. Each returns `None` for the
        /// other kinds.
        impl Record<'_> {
            /// Returns when the activity started, or when it happened if it takes no time.
            pub fn start(&self) -> Option<$crate::Timestamp> {
                use common::DefaultAccessors;
                match self {
                    $(Self::$view(view) => view.start().or(view.timestamp()),)*
                    Self::Unknown(_) => None,
                }
            }

            /// Returns when the activity ended.
            pub fn end(&self) -> Option<$crate::Timestamp> {
                common::accessors!(@forward self.end() to $($view)*)
            }

            /// Returns how long the activity took.
            pub fn duration(&self) -> Option<::std::time::Duration> {
                self.end()?.duration_since(self.start()?)
            }

            /// Returns the id of the API call that the record describes, or that caused the
            /// activity.
            pub fn correlation_id(&self) -> Option<$crate::CorrelationId> {
                common::accessors!(@forward self.correlation_id() to $($view)*)
            }

            /// Returns the stream that the record concerns.
            pub fn stream_id(&self) -> Option<$crate::StreamId> {
                common::accessors!(@forward self.stream_id() to $($view)*)
            }

            /// Returns whether the record should have a duration, and has none.
            #[inline]
            pub(super) fn is_untimed(&self) -> bool {
                use common::DefaultAccessors;
                match self {
                    $(Self::$view(view) => view.duration().is_none(),)*
                    Self::Unknown(_) => false,
                }
            }
        }
    };

    (@forward $record:ident.$method:ident() to $($view:ident)*) => {{
        use common::DefaultAccessors;
        match $record {
            $(Record::$view(view) => view.$method().into(),)*
            Record::Unknown(_) => None,
        }
    }};
}

pub(super) use accessors;
