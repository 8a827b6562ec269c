//! Enums whose values come from CUPTI.

/// Defines an integer newtype with a constant for each known value. A value from
/// a newer CUPTI is kept, and shown as a number.
macro_rules! open_enum {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* $constant:ident = $value:ident => $text:literal,)*
        }
    ) => {
        $(#[$attribute])*
        ///
        /// A newer CUPTI may give a value that has no constant here.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(::serde::Serialize, ::serde::Deserialize)]
        pub struct $name(pub(crate) u32);

        impl $name {
            $(
                $(#[$doc])*
                #[doc = concat!("Shown as “", $text, "”.")]
                pub const $constant: Self = Self(cupti_sys::$value.0);
            )*

            /// Returns the value of the C enum.
            pub const fn get(self) -> u32 {
                self.0
            }
        }

        impl ::std::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                match *self {
                    $(Self::$constant => f.pad(stringify!($constant)),)*
                    Self(value) => write!(f, "{}({value})", stringify!($name)),
                }
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                match *self {
                    $(Self::$constant => f.pad($text),)*
                    Self(value) => f.pad(&format!("unknown ({value})")),
                }
            }
        }
    };
}
