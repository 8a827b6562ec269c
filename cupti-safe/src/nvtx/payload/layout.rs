//! Where a schema's fields lie in a payload, and how to read them.

use std::ffi::c_char;
use std::slice;

use cupti_sys::*;

use super::value::{Payload, Value};

/// No more of a string is read, since a program's message can be of any length.
pub const MAX_TEXT_BYTES: usize = 4 << 10;

/// NCCL has this older version of NVTX's payload extension.
pub const NCCLS_VERSION: u32 = 0x0103;

/// Of an entry's flags, these bits hold its meaning for the event, and these its kind of array.
const MEANING: u32 = 0b11 << 10;
const ARRAY: u32 = 0b111 << 4;
/// With `OFFSET_FROM_BASE` or `OFFSET_FROM_HERE`, the field holds an offset.
const OFFSET: u32 = 0b11 << 2;
const DEEP_COPY: u32 = 1 << 8;

/// A copy of what a schema says.
#[derive(Debug, Default)]
pub struct Layout {
    pub name: Vec<u8>,
    fields: Vec<Field>,
    /// The index of the field that names the mark or the range.
    message: Option<usize>,
}

#[derive(Debug)]
struct Field {
    name: String,
    /// This is `None` if the field follows one whose size is unknown.
    offset: Option<usize>,
    form: Form,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Number(Number),
    Array(Number, usize),
    /// The characters are in the payload, and there are at most so many.
    InlineText(usize),
    /// The payload points to the characters, and there are at most so many.
    TextPointer(usize),
    /// The payload has the handle of a registered string.
    RegisteredText,
    Unknown,
}

/// A type of number, with its size in bytes.
#[derive(Clone, Copy, Debug)]
enum Number {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}

/// A string as a payload has it.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    Bytes(&'a [u8]),
    Registered(usize),
}

impl Layout {
    /// # Safety
    ///
    /// `schema` is valid by NVTX's rules.
    pub unsafe fn new(schema: &nvtxPayloadSchemaAttr_t) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::of_version(schema, NVTX_EXT_PAYLOAD_COMPATID) }
    }

    /// # Safety
    ///
    /// `schema` is valid by the rules of that version of the payload extension.
    pub unsafe fn of_version(schema: &nvtxPayloadSchemaAttr_t, version: u32) -> Self {
        let has = |field: u32| schema.fieldMask & u64::from(field) != 0;
        let mut layout = Self::default();
        if has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME) {
            // SAFETY: the mask says that the name is set.
            layout.name = unsafe { bytes_of(schema.name, usize::MAX) }.to_vec();
        }
        // A union's schema does not say which of its entries a payload holds.
        let struct_types = [
            NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
            NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
        ];
        let is_struct = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE)
            && struct_types.map(u64::from).contains(&schema.type_);
        if !is_struct || !has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) || schema.entries.is_null() {
            return layout;
        }
        let limit_of = |field, value| if has(field) { value } else { usize::MAX };
        let count = limit_of(
            NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
            schema.numEntries,
        );
        let packing = limit_of(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT, schema.packAlign);
        let packing = if packing == 0 { usize::MAX } else { packing };
        // SAFETY: a list of entries has a count, or ends with an entry of type 0.
        let entries = (0..count).map(|index| unsafe { &*schema.entries.add(index) });

        let mut end_of_previous = Some(0usize);
        for entry in entries.take_while(|entry| entry.type_ != 0) {
            // Some headers of the older version give a category's number to a type of another size.
            let form = if version == NCCLS_VERSION
                && entry.type_ == u64::from(NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY)
            {
                Form::Unknown
            } else {
                Form::of(entry)
            };
            // An offset of 0 leaves it to the tool to place the field as a C compiler would.
            let offset = match entry.offset as usize {
                0 => end_of_previous
                    .and_then(|end| end.checked_next_multiple_of(form.alignment().min(packing))),
                offset => Some(offset),
            };
            end_of_previous = offset
                .zip(form.size())
                .and_then(|(offset, size)| offset.checked_add(size));
            let is_message = entry.flags as u32 & MEANING == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
            layout.message = layout.message.or(is_message.then_some(layout.fields.len()));
            // SAFETY: an entry's name is null or a C string.
            let name = String::from_utf8_lossy(unsafe { bytes_of(entry.name, usize::MAX) }).into();
            layout.fields.push(Field { name, offset, form });
        }
        layout
    }

    /// Returns the field that names the mark or the range, if the schema has one.
    ///
    /// # Safety
    ///
    /// `payload` follows this layout, and its pointers are valid for `'a`.
    pub unsafe fn message<'a>(&self, payload: &'a [u8]) -> Option<Text<'a>> {
        let field = &self.fields[self.message?];
        // SAFETY: the caller's promise.
        unsafe { field.form.text(payload.get(field.offset?..)?) }
    }

    /// Reads a copy of a payload, whose pointers and handles can no longer be followed.
    pub fn read_copy(&self, payload: &[u8]) -> Payload {
        self.read_with(payload, |form, bytes| match form {
            Form::InlineText(length) => Some(lossy(inline_text(bytes, length))),
            _ => None,
        })
    }

    /// Reads a payload during the NVTX call that was given it.
    ///
    /// # Safety
    ///
    /// `payload` follows this layout, and its pointers are valid.
    pub unsafe fn read_live(
        &self,
        payload: &[u8],
        registered: impl Fn(usize) -> String,
    ) -> Payload {
        // SAFETY: the caller's promise.
        self.read_with(payload, |form, bytes| match unsafe { form.text(bytes) }? {
            Text::Bytes(bytes) => Some(lossy(bytes)),
            Text::Registered(handle) => Some(registered(handle)),
        })
    }

    fn read_with(&self, payload: &[u8], text: impl Fn(Form, &[u8]) -> Option<String>) -> Payload {
        let read = |field: &Field| {
            let bytes = payload.get(field.offset?..)?;
            match field.form {
                Form::Number(number) => Some(number.read(bytes.get(..number.size())?)),
                Form::Array(number, _) => {
                    let elements = bytes.get(..field.form.size()?)?.chunks(number.size());
                    Some(Value::Array(
                        elements.map(|bytes| number.read(bytes)).collect(),
                    ))
                }
                form => text(form, bytes).map(Value::Text),
            }
        };
        let fields = self.fields.iter();
        let fields =
            fields.map(|field| (field.name.clone(), read(field).unwrap_or(Value::Unknown)));
        Payload {
            schema: lossy(&self.name),
            fields: fields.collect(),
        }
    }
}

impl Form {
    fn of(entry: &nvtxPayloadSchemaEntry_t) -> Self {
        let flags = entry.flags as u32;
        let (array, length) = (flags & ARRAY, entry.arrayOrUnionDetail as usize);
        let is_pointer = flags & (NVTX_PAYLOAD_ENTRY_FLAG_POINTER | DEEP_COPY) != 0;
        let text = if is_pointer {
            Self::TextPointer
        } else {
            Self::InlineText
        };
        match u32::try_from(entry.type_).unwrap_or_default() {
            _ if flags & OFFSET != 0 => Self::Unknown,
            NVTX_PAYLOAD_ENTRY_TYPE_CSTRING | NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 => {
                match (array, length) {
                    // By NVTX's header, a string of length 0 is a pointer to a C string.
                    (0, 0) => Self::TextPointer(usize::MAX),
                    (0 | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, 1..) => text(length),
                    (NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED, _) => text(usize::MAX),
                    _ => Self::Unknown,
                }
            }
            _ if is_pointer => Self::Unknown,
            NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE if array == 0 => {
                Self::RegisteredText
            }
            other => match (Number::of(other), array) {
                (Some(number), 0) => Self::Number(number),
                (Some(number), NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE) => {
                    Self::Array(number, length)
                }
                _ => Self::Unknown,
            },
        }
    }

    fn size(self) -> Option<usize> {
        match self {
            Self::Number(number) => Some(number.size()),
            Self::Array(number, length) => number.size().checked_mul(length),
            Self::InlineText(usize::MAX) | Self::Unknown => None,
            Self::InlineText(length) => Some(length),
            Self::TextPointer(_) | Self::RegisteredText => Some(size_of::<usize>()),
        }
    }

    fn alignment(self) -> usize {
        match self {
            Self::Number(number) | Self::Array(number, _) => number.size(),
            Self::InlineText(_) | Self::Unknown => 1,
            Self::TextPointer(_) | Self::RegisteredText => align_of::<usize>(),
        }
    }

    /// Reads the string that `bytes` begin with, if this form is a string's.
    ///
    /// # Safety
    ///
    /// If the form is a pointer, that pointer is null or valid for `'a`.
    unsafe fn text<'a>(self, bytes: &'a [u8]) -> Option<Text<'a>> {
        let word = || Some(usize::from_ne_bytes(*bytes.first_chunk()?));
        match self {
            Self::InlineText(length) => Some(Text::Bytes(inline_text(bytes, length))),
            Self::TextPointer(length) => {
                let pointer = std::ptr::with_exposed_provenance(word().filter(|&word| word != 0)?);
                // SAFETY: the caller's promise.
                Some(Text::Bytes(unsafe { bytes_of(pointer, length) }))
            }
            Self::RegisteredText => word().map(Text::Registered),
            _ => None,
        }
    }
}

impl Number {
    fn of(entry_type: u32) -> Option<Self> {
        macro_rules! by_type {
            ($($number:expr => $($name:ident)|+,)*) => {
                match entry_type {
                    $($($name)|+ => Some($number),)*
                    _ => None,
                }
            };
        }
        by_type! {
            Self::Signed(1) => NVTX_PAYLOAD_ENTRY_TYPE_INT8 | NVTX_PAYLOAD_ENTRY_TYPE_CHAR,
            Self::Signed(2) => NVTX_PAYLOAD_ENTRY_TYPE_INT16 | NVTX_PAYLOAD_ENTRY_TYPE_SHORT,
            Self::Signed(4) => NVTX_PAYLOAD_ENTRY_TYPE_INT32 | NVTX_PAYLOAD_ENTRY_TYPE_INT,
            Self::Signed(8) => NVTX_PAYLOAD_ENTRY_TYPE_INT64 | NVTX_PAYLOAD_ENTRY_TYPE_LONG
                | NVTX_PAYLOAD_ENTRY_TYPE_LONGLONG,
            Self::Unsigned(1) => NVTX_PAYLOAD_ENTRY_TYPE_UINT8 | NVTX_PAYLOAD_ENTRY_TYPE_UCHAR
                | NVTX_PAYLOAD_ENTRY_TYPE_BYTE,
            Self::Unsigned(2) => NVTX_PAYLOAD_ENTRY_TYPE_UINT16 | NVTX_PAYLOAD_ENTRY_TYPE_USHORT,
            Self::Unsigned(4) => NVTX_PAYLOAD_ENTRY_TYPE_UINT32 | NVTX_PAYLOAD_ENTRY_TYPE_UINT
                | NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY | NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB
                | NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT32 | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32,
            Self::Unsigned(8) => NVTX_PAYLOAD_ENTRY_TYPE_UINT64 | NVTX_PAYLOAD_ENTRY_TYPE_ULONG
                | NVTX_PAYLOAD_ENTRY_TYPE_ULONGLONG | NVTX_PAYLOAD_ENTRY_TYPE_SIZE
                | NVTX_PAYLOAD_ENTRY_TYPE_ADDRESS | NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID
                | NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64 | NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64,
            Self::Float(4) => NVTX_PAYLOAD_ENTRY_TYPE_FLOAT32 | NVTX_PAYLOAD_ENTRY_TYPE_FLOAT,
            Self::Float(8) => NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64 | NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE,
        }
    }

    fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Float(size)) = self;
        size
    }

    /// Reads a number from as many bytes as its type has.
    fn read(self, bytes: &[u8]) -> Value {
        let mut whole = [0; 8];
        whole[..bytes.len()].copy_from_slice(bytes);
        let (bits, unused) = (u64::from_le_bytes(whole), 64 - 8 * bytes.len());
        match self {
            Self::Signed(_) => Value::Signed((bits << unused) as i64 >> unused),
            Self::Unsigned(_) => Value::Unsigned(bits),
            Self::Float(4) => Value::Float(f32::from_bits(bits as u32).into()),
            Self::Float(_) => Value::Float(f64::from_bits(bits)),
        }
    }
}

/// Returns the bytes of a payload.
///
/// # Safety
///
/// `payload` is valid by NVTX's rules.
pub unsafe fn bytes_in(payload: &nvtxPayloadData_t) -> &[u8] {
    // A size of -1 leaves it to the tool to find the payload's end. Such a payload is not read.
    if payload.payload.is_null() || payload.size > isize::MAX as usize {
        return &[];
    }
    // SAFETY: the caller's promise. C has written the bytes, so none is undefined to Rust.
    unsafe { slice::from_raw_parts(payload.payload.cast(), payload.size) }
}

/// Returns the bytes of a C string, but no more than `max_bytes` or [`MAX_TEXT_BYTES`].
///
/// # Safety
///
/// `string` is null, or is valid for `'a` up to its zero or for `max_bytes`.
#[inline]
pub unsafe fn bytes_of<'a>(string: *const c_char, max_bytes: usize) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe {
        let length = libc::strnlen(string, max_bytes.min(MAX_TEXT_BYTES));
        slice::from_raw_parts(string.cast(), length)
    }
}

fn inline_text(bytes: &[u8], max_bytes: usize) -> &[u8] {
    let bytes = &bytes[..bytes.len().min(max_bytes).min(MAX_TEXT_BYTES)];
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
