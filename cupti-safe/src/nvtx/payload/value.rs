//! A structured payload that has been read.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The named values of a mark or a range, as
/// [`MarkerData::structured_payload`](crate::activity::MarkerData::structured_payload) gives them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[doc(alias = "nvtxPayloadData_t")]
pub struct Payload {
    pub(super) schema: String,
    pub(super) fields: Vec<(String, Value)>,
}

impl Payload {
    /// Returns the name of the payload's schema, which may be empty.
    pub fn schema_name(&self) -> &str {
        &self.schema
    }

    /// Returns each field's name and value, in the schema's order. A payload has no fields if its
    /// schema is unknown, or describes a union or an enum.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        (self.fields.iter()).map(|(name, value)| (name.as_str(), value))
    }

    /// Returns the value of the field with this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields()
            .find_map(|(field, value)| (field == name).then_some(value))
    }
}

/// The value of one field of a [`Payload`]. `Display` escapes control characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Value {
    /// A signed integer of any width.
    Signed(i64),
    /// An unsigned integer of any width, a size or an address.
    Unsigned(u64),
    /// A `float` or a `double`.
    Float(#[serde(with = "float_as_text")] f64),
    /// A string, with U+FFFD for any invalid UTF-8.
    Text(String),
    /// An array of numbers, whose length the schema gives.
    Array(Vec<Value>),
    /// A field that cannot be read: a nested struct, an enum, an array of varying length, or a
    /// pointer whose target is gone.
    Unknown,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(number) => number.fmt(f),
            Self::Unsigned(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Text(text) => f.pad(&format!("{text:?}")),
            Self::Array(values) => {
                let values: Vec<_> = values.iter().map(Self::to_string).collect();
                f.pad(&format!("[{}]", values.join(", ")))
            }
            Self::Unknown => f.pad("unknown"),
        }
    }
}

macro_rules! conversions {
    ($($variant:ident: $($type:ty),+;)*) => {$($(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}

conversions! {
    Signed: i32, i64;
    Unsigned: u32, u64;
    Float: f32, f64;
    Text: &str, String;
}

/// JSON has no NaN and no infinity, and a loss can be either.
mod float_as_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format!("{number:?}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(D::Error::custom)
    }
}
