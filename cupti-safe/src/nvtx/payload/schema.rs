//! Registers a schema with CUPTI, and sends payloads that follow it.

use std::ffi::CString;

use cupti_sys::*;

use super::value::Value;
use crate::nvtx::client::{self, tool};
use crate::nvtx::domain::{Domain, Range, c_string};
use crate::{Error, Library, Result, Version};

/// The type of a field of a [`Schema`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldType {
    /// A signed integer of 32 bits.
    I32,
    /// A signed integer of 64 bits.
    I64,
    /// An unsigned integer of 32 bits.
    U32,
    /// An unsigned integer of 64 bits.
    U64,
    /// A `float`. A value is rounded to that precision.
    F32,
    /// A `double`.
    F64,
    /// UTF-8 text of at most this many bytes.
    Text(u8),
}

impl FieldType {
    /// Returns NVTX's number for the type, and the type's size.
    fn describe(self) -> (u32, usize) {
        match self {
            Self::I32 => (NVTX_PAYLOAD_ENTRY_TYPE_INT32, 4),
            Self::I64 => (NVTX_PAYLOAD_ENTRY_TYPE_INT64, 8),
            Self::U32 => (NVTX_PAYLOAD_ENTRY_TYPE_UINT32, 4),
            Self::U64 => (NVTX_PAYLOAD_ENTRY_TYPE_UINT64, 8),
            Self::F32 => (NVTX_PAYLOAD_ENTRY_TYPE_FLOAT, 4),
            Self::F64 => (NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, 8),
            // A zero always follows the text.
            Self::Text(bytes) => (NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8, usize::from(bytes) + 1),
        }
    }

    /// Returns `None` if `value` does not fit this type.
    fn bytes_of(self, value: &Value) -> Option<Vec<u8>> {
        let integer = || match *value {
            Value::Signed(number) => Some(i128::from(number)),
            Value::Unsigned(number) => Some(i128::from(number)),
            _ => None,
        };
        Some(match (self, value) {
            (Self::I32, _) => i32::try_from(integer()?).ok()?.to_ne_bytes().into(),
            (Self::I64, _) => i64::try_from(integer()?).ok()?.to_ne_bytes().into(),
            (Self::U32, _) => u32::try_from(integer()?).ok()?.to_ne_bytes().into(),
            (Self::U64, _) => u64::try_from(integer()?).ok()?.to_ne_bytes().into(),
            (Self::F32, &Value::Float(number)) => (number as f32).to_ne_bytes().into(),
            (Self::F64, Value::Float(number)) => number.to_ne_bytes().into(),
            (Self::Text(room), Value::Text(text)) if text.len() <= room.into() => {
                CString::new(text.as_str()).ok()?.into_bytes()
            }
            _ => return None,
        })
    }
}

/// The names and types of the values that a mark or a range carries.
///
/// ```no_run
/// use cupti_safe::nvtx::{Domain, FieldType, Schema};
///
/// let fields = [("index", FieldType::U32), ("loss", FieldType::F64)];
/// let schema = Schema::new(Domain::new("trainer"), "batch", fields)?;
/// let step = schema.range("step", &[7.into(), 0.25.into()])?;
/// drop(step);
/// # Ok::<(), cupti_safe::Error>(())
/// ```
///
/// A trace of [`Kind::MarkerData`](crate::activity::Kind::MarkerData) gets the values back as a
/// [`Payload`](super::value::Payload). A schema lasts as long as the process, so make it once.
#[derive(Clone, Debug)]
pub struct Schema {
    domain: Domain,
    id: u64,
    layout: Struct,
}

impl Schema {
    /// Registers a schema in `domain`. This needs CUPTI 13.0 or later.
    #[doc(alias = "nvtxPayloadSchemaRegister")]
    pub fn new<'a>(
        domain: Domain,
        name: &str,
        fields: impl IntoIterator<Item = (&'a str, FieldType)>,
    ) -> Result<Self> {
        Library::load()?.require(Version::new(13, 0), || "an NVTX payload".into())?;
        let layout = Struct::new(fields);
        let refused = |reason: &str| bad_payload(format!("the schema {name:?} {reason}"));
        if layout.fields.is_empty() {
            return Err(refused("has no fields"));
        }
        let register =
            client::schema_registration().ok_or_else(|| refused("has no CUPTI to go to"))?;
        // SAFETY: the domain is null or the tool's own, and CUPTI copies the schema.
        match layout.as_schema(name, |schema| unsafe { register(domain.0, schema) }) {
            0 => Err(refused("was refused by CUPTI")),
            id => Ok(Self { domain, id, layout }),
        }
    }

    /// Marks this moment, with a value for each field.
    pub fn mark(&self, message: &str, values: &[Value]) -> Result<()> {
        self.with_payload(values, |payload| {
            self.domain.send(&tool().mark, message, Some(payload));
        })
    }

    /// Begins a range within this thread's current one, with a value for each field.
    pub fn range(&self, message: &str, values: &[Value]) -> Result<Range> {
        self.with_payload(values, |payload| self.domain.push(message, Some(payload)))
    }

    fn with_payload<T>(
        &self,
        values: &[Value],
        send: impl FnOnce(&nvtxPayloadData_t) -> T,
    ) -> Result<T> {
        let bytes = self.layout.encode(values)?;
        Ok(send(&nvtxPayloadData_t {
            schemaId: self.id,
            size: bytes.len(),
            payload: bytes.as_ptr().cast(),
        }))
    }
}

/// The C struct that has a schema's fields.
#[derive(Clone, Debug)]
struct Struct {
    fields: Vec<Field>,
    size: usize,
}

#[derive(Clone, Debug)]
struct Field {
    name: CString,
    kind: FieldType,
    offset: usize,
}

impl Struct {
    fn new<'a>(described: impl IntoIterator<Item = (&'a str, FieldType)>) -> Self {
        let (mut fields, mut size) = (Vec::new(), 0usize);
        for (name, kind) in described {
            let (_, bytes) = kind.describe();
            let alignment = if matches!(kind, FieldType::Text(_)) {
                1
            } else {
                bytes
            };
            let (name, offset) = (c_string(name), size.next_multiple_of(alignment));
            fields.push(Field { name, kind, offset });
            size = offset + bytes;
        }
        Self { fields, size }
    }

    /// Gives `work` NVTX's description of the struct.
    fn as_schema<T>(&self, name: &str, work: impl FnOnce(&nvtxPayloadSchemaAttr_t) -> T) -> T {
        let entry_of = |field: &Field| {
            let (entry_type, bytes) = field.kind.describe();
            let is_text = matches!(field.kind, FieldType::Text(_));
            nvtxPayloadSchemaEntry_t {
                type_: entry_type.into(),
                name: field.name.as_ptr(),
                arrayOrUnionDetail: if is_text { bytes as u64 } else { 0 },
                offset: field.offset as u64,
                ..Default::default()
            }
        };
        let (name, entries): (_, Vec<_>) =
            (c_string(name), self.fields.iter().map(entry_of).collect());
        let mask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME
            | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE
            | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES
            | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES
            | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE;
        work(&nvtxPayloadSchemaAttr_t {
            fieldMask: mask.into(),
            name: name.as_ptr(),
            type_: NVTX_PAYLOAD_SCHEMA_TYPE_STATIC.into(),
            entries: entries.as_ptr(),
            numEntries: entries.len(),
            payloadStaticSize: self.size,
            ..Default::default()
        })
    }

    fn encode(&self, values: &[Value]) -> Result<Vec<u8>> {
        let (found, expected) = (values.len(), self.fields.len());
        if found != expected {
            return Err(bad_payload(format!(
                "the number of values is {found}, and that of fields is {expected}"
            )));
        }
        let mut bytes = vec![0; self.size];
        for (Field { name, kind, offset }, value) in self.fields.iter().zip(values) {
            let wrong = || {
                bad_payload(format!(
                    "{value} does not fit the field {name:?} of type {kind:?}"
                ))
            };
            let encoded = kind.bytes_of(value).ok_or_else(wrong)?;
            bytes[*offset..][..encoded.len()].copy_from_slice(&encoded);
        }
        Ok(bytes)
    }
}

fn bad_payload(reason: String) -> Error {
    Error::BadPayload { reason }
}

#[cfg(test)]
mod tests {
    use super::FieldType::*;
    use super::*;
    use crate::nvtx::payload::layout::Layout;

    const TYPES: [FieldType; 7] = [Text(2), I64, I32, F32, U32, F64, U64];

    #[test]
    fn values_are_read_back_exactly() -> Result<()> {
        let layout = Struct::new(TYPES.map(|kind| ("field", kind)));
        // SAFETY: the schema is one that NVTX would take.
        let reader = layout.as_schema("all", |schema| unsafe { Layout::new(schema) });
        let mut random = fastrand::Rng::with_seed(1);
        for text in ["", "é", "ab"].into_iter().cycle().take(100) {
            let values: [Value; 7] = [
                text.into(),
                random.i64(..).into(),
                random.i32(..).into(),
                random.f32().into(),
                random.u32(..).into(),
                random.f64().into(),
                random.u64(..).into(),
            ];
            let payload = reader.read_copy(&layout.encode(&values)?);
            assert_eq!(payload.schema_name(), "all");
            assert!(
                payload.fields().map(|(_, value)| value).eq(&values),
                "{payload:?}"
            );
        }
        let cut = reader.read_copy(&[b'x'; 15]);
        assert!(
            cut.fields()
                .skip(1)
                .all(|(_, value)| *value == Value::Unknown),
            "{cut:?}"
        );
        Ok(())
    }

    #[test]
    fn a_value_that_does_not_fit_is_named() {
        for (kind, value) in [
            (U32, Value::from(-1)),
            (I32, u32::MAX.into()),
            (U64, 1.0.into()),
            (F64, "1".into()),
            (Text(2), "abc".into()),
            (Text(2), "a\0".into()),
        ] {
            let error = Struct::new([("size", kind)]).encode(&[value]).unwrap_err();
            fixtures::assert_contains(&error.to_string(), "does not fit the field \"size\"");
        }
        assert!(Struct::new([("size", U32)]).encode(&[]).is_err());
    }
}
