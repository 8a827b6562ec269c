//! One event of a trace, as its JSON has it.
//!
//! The types of values differ among PyTorch's releases, so a value of another type counts as absent.

use std::fmt;

use cuprof_format::MICROSECOND;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Debug, Default, Deserialize)]
#[serde(default, expecting = "an event")]
pub struct TraceEvent {
    #[serde(rename = "ph")]
    pub phase: String,
    #[serde(rename = "cat")]
    pub category: String,
    pub name: String,
    pub pid: Value,
    pub tid: Value,
    /// Times stay text, since an `f64` cannot hold the nanoseconds of a time since 1970.
    ts: Option<Box<RawValue>>,
    dur: Option<Box<RawValue>>,
    args: Option<Arguments>,
}

impl TraceEvent {
    /// Returns the start and the end in nanoseconds.
    pub fn times(&self) -> Option<(u64, u64)> {
        let start = nanoseconds(self.ts.as_ref()?.get())?;
        let duration = nanoseconds(self.dur.as_ref()?.get())?;
        Some((start, start.checked_add(duration)?))
    }

    pub fn argument(&self, key: Key) -> &Value {
        let mut arguments = self.args.iter().flat_map(|arguments| &arguments.0);
        let found = arguments.find(|(other, _)| *other == key);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    pub fn number(&self, key: Key) -> Option<u64> {
        whole_number(self.argument(key))
    }
}

/// Returns the number in a value such as `7`, `7.0`, `"7"` or `"stream 7"`.
pub fn whole_number(value: &Value) -> Option<u64> {
    match value {
        Value::String(text) => text.split_whitespace().last()?.parse().ok(),
        _ => value.as_u64().or_else(|| {
            let number = value.as_f64().filter(|&number| number >= 0.0)?;
            Some(number as u64)
        }),
    }
}

/// Converts a decimal number of microseconds.
fn nanoseconds(text: &str) -> Option<u64> {
    let text = text.trim_matches('"');
    let (whole, fraction) = match text.find('.') {
        _ if text.contains(['e', 'E']) => ("0", text),
        Some(point) => text.split_at(point),
        None => (text, "0"),
    };
    let fraction: f64 = fraction.parse().ok().filter(|&number| number >= 0.0)?;
    let whole = whole.parse::<u64>().ok()?.checked_mul(MICROSECOND)?;
    whole.checked_add((fraction * MICROSECOND as f64).round() as u64)
}

/// The keys of the arguments that the import reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
pub enum Key {
    Name,
    Correlation,
    Device,
    Stream,
    Bytes,
    Grid,
    Block,
    #[serde(rename = "registers per thread")]
    Registers,
    #[serde(rename = "shared memory")]
    SharedMemory,
    #[serde(rename = "graph id")]
    Graph,
    #[serde(rename = "Sequence number")]
    SequenceNumber,
    #[serde(rename = "Input Dims", alias = "Input dims")]
    InputSizes,
    #[serde(rename = "Input type")]
    InputTypes,
    #[serde(rename = "Collective name")]
    Collective,
    #[serde(rename = "In msg nelems")]
    InputElements,
    #[serde(rename = "dtype")]
    ElementType,
    #[serde(rename = "Process Group Name")]
    Group,
    #[serde(other)]
    Other,
}

/// Kineto can write a key twice, which a derived `Deserialize` would refuse.
#[derive(Debug, Default)]
struct Arguments(Vec<(Key, Value)>);

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Arguments {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an event's arguments")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(key) = fields.next_key()? {
            if key == Key::Other {
                fields.next_value::<IgnoredAny>()?;
            } else {
                self.0.push((key, fields.next_value()?));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_since_1970_keeps_its_nanoseconds() {
        for (text, expected) in [
            ("1695835542514261.007", Some(1_695_835_542_514_261_007)),
            ("68.0", Some(68_000)),
            ("\"12\"", Some(12_000)),
            ("0.30000000000000004", Some(300)),
            ("1.5e-2", Some(15)),
            ("-0.5", None),
            ("-1e3", None),
            ("99999999999999999999", None),
            ("[]", None),
        ] {
            assert_eq!(nanoseconds(text), expected, "{text}");
        }
    }
}
