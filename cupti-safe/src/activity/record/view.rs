//! The macro that makes a typed view of a record from a list of its accessors.

/// Defines a view of the C struct `$layout`. An accessor names the C fields that
/// it needs where a function has parameters, and gets their values:
///
/// ```text
/// pub fn grid(gridX, gridY, gridZ) -> Dim3 { Dim3::new(gridX, gridY, gridZ) }
/// ```
///
/// A name after a `;` there gets what the `RawRecord`'s method of that name returns, such as the
/// `version` of the CUPTI that wrote the record.
///
/// Under `since (13, 1) { ... }`, accessors return an `Option`, which is `None` for an older
/// release's record. The names also make up the view's `FIELDS`, which a test checks against every
/// release's headers.
///
/// Shared accessors come with `+ instant`, or with `+ timed`, `+ on_stream` or
/// `+ gpu_work`, each of which includes the one before.
macro_rules! view {
    (
        $(#[$attribute:meta])*
        pub struct $view:ident: $layout:ident + gpu_work { $($own:tt)* } $($later:tt)*
    ) => {
        view! {
            $(#[$attribute])*
            pub struct $view: $layout + on_stream {
                $($own)*
                /// Returns the graph that the work is part of, if any.
                pub fn graph_id(graphId) -> Option<$crate::GraphId> {
                    (graphId != 0).then_some($crate::GraphId(graphId))
                }
            }
            $($later)*
        }
    };

    (
        $(#[$attribute:meta])*
        pub struct $view:ident: $layout:ident + on_stream { $($own:tt)* } $($later:tt)*
    ) => {
        view! {
            $(#[$attribute])*
            pub struct $view: $layout + timed {
                $($own)*
                /// Returns the GPU that the stream belongs to.
                pub fn device_id(deviceId) -> $crate::DeviceId { $crate::DeviceId(deviceId) }
                /// Returns the context that the stream belongs to.
                pub fn context_id(contextId) -> $crate::ContextId { $crate::ContextId(contextId) }
                /// Returns the stream that the work was queued on.
                pub fn stream_id(streamId) -> $crate::StreamId { $crate::StreamId(streamId) }
                /// Returns the API call that started the work. A graph's work shares the id of the
                /// graph's launch.
                pub fn correlation_id(correlationId) -> $crate::CorrelationId {
                    $crate::CorrelationId(correlationId)
                }
            }
            $($later)*
        }
    };

    (
        $(#[$attribute:meta])*
        pub struct $view:ident: $layout:ident + instant { $($own:tt)* } $($later:tt)*
    ) => {
        view! {
            $(#[$attribute])*
            pub struct $view: $layout {
                $($own)*
                /// Returns when the activity happened, or `None` if CUPTI does not know.
                pub fn timestamp(timestamp) -> Option<$crate::Timestamp> {
                    $crate::Timestamp::if_known(timestamp)
                }
            }
            $($later)*
        }
    };

    (
        $(#[$attribute:meta])*
        pub struct $view:ident: $layout:ident + timed { $($own:tt)* } $($later:tt)*
    ) => {
        view! {
            $(#[$attribute])*
            pub struct $view: $layout {
                $($own)*
                /// Returns when the activity started, or `None` if CUPTI does not know.
                pub fn start(start) -> Option<$crate::Timestamp> {
                    $crate::Timestamp::if_known(start)
                }
                /// Returns when the activity ended, or `None` if it had not when the trace did.
                pub fn end(end) -> Option<$crate::Timestamp> {
                    $crate::Timestamp::if_known(end)
                }
                /// Returns how long the activity took, or `None` if a time is missing, or they are
                /// reversed.
                pub fn duration(start, end) -> Option<::std::time::Duration> {
                    let known = $crate::Timestamp::if_known;
                    known(end)?.duration_since(known(start)?)
                }
            }
            $($later)*
        }
    };

    (
        $(#[$attribute:meta])*
        pub struct $view:ident: $layout:ident {$(
            $(#[$doc:meta])*
            pub fn $method:ident($($field:ident),+ $(; $extra:ident)?) -> $type:ty $body:block
        )*}
        $(since ($major:literal, $minor:literal) {$(
            $(#[$later_doc:meta])*
            pub fn $later_method:ident($($later_field:ident),+) -> $later_type:ty $later_body:block
        )*})*
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        pub struct $view<'a>(pub(super) super::RawRecord<'a>);

        #[allow(non_snake_case, reason = "the variables have the C fields' names")]
        impl<'a> $view<'a> {
            #[cfg(test)]
            pub(super) const LAYOUT: &'static str = stringify!($layout);

            pub(super) const STRINGS: [Option<super::Field>; super::MAX_STRINGS] =
                super::Field::strings_among(Self::FIELDS);

            pub(super) const FIELDS: &'static [super::Field] = &[
                $($(view!(@field $layout.$field, $crate::Version::OLDEST),)+)*
                $($($(view!(@field $layout.$later_field, $crate::Version::new($major, $minor)),)+)*)*
            ];

            /// Wraps a record. Returns `None` if the record is too short for the fields that every
            /// release has.
            ///
            /// # Safety
            ///
            /// The record's kind is one that has this layout.
            #[inline]
            pub(super) unsafe fn new(raw: super::RawRecord<'a>) -> Option<Self> {
                const SIZE: usize = super::Field::end_of_all(&[
                    $($(view!(@field $layout.$field, $crate::Version::OLDEST),)+)*
                ]);
                (raw.bytes().len() >= SIZE).then_some(Self(raw))
            }

            $(
                $(#[$doc])*
                #[inline]
                pub fn $method(&self) -> $type {
                    // SAFETY: `new` has checked that the field is there.
                    $(let $field = unsafe { view!(@read self.0, $layout.$field) };)+
                    $(let $extra = self.0.$extra();)?
                    $body
                }
            )*

            $($(
                $(#[$later_doc])*
                ///
                #[doc = concat!("`None` before CUPTI ", $major, ".", $minor, ".")]
                #[inline]
                pub fn $later_method(&self) -> $later_type {
                    let since = $crate::Version::new($major, $minor);
                    $(
                        if !self.0.has(&view!(@field $layout.$later_field, since)) {
                            return None;
                        }
                        // SAFETY: `has` has just found the field.
                        let $later_field = unsafe { view!(@read self.0, $layout.$later_field) };
                    )+
                    $later_body
                }
            )*)*
        }

        impl ::std::fmt::Debug for $view<'_> {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($view))
                    $(.field(stringify!($method), &self.$method()))*
                    $($(.field(stringify!($later_method), &self.$later_method()))*)*
                    .finish()
            }
        }
    };

    (@field $layout:ident.$field:ident, $since:expr) => {
        super::Field::new(
            stringify!($field),
            ::std::mem::offset_of!(cupti_sys::$layout, $field),
            $since,
            |record: &cupti_sys::$layout| record.$field,
        )
    };

    (@read $raw:expr, $layout:ident.$field:ident) => {
        $raw.read(
            ::std::mem::offset_of!(cupti_sys::$layout, $field),
            |record: &cupti_sys::$layout| record.$field,
        )
    };
}
