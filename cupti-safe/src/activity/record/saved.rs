//! A record's form in a capture: its fields by their C names, and its strings as text.
//!
//! A record's bytes hold pointers, so they are never taken from a file as they are. Loading starts
//! from zeroes, and writes only the fields that a view reads.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::mem::offset_of;
use std::sync::{Arc, Mutex};

use cupti_sys::*;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::field::Field;
use super::marker::DECODED_PAYLOAD;
use super::owned_strings::{PORTS, point, set_payload};
use super::{NvLink, OwnedRecord, RawRecord, Record};
use crate::nvtx::Payload;
use crate::{Version, ffi};

const KIND_PREFIX: &str = "CUPTI_ACTIVITY_KIND_";
/// This is far more physical links than any connection has. It bounds what a file can allocate.
const MAX_LINKS: u32 = 1024;

/// A record's fields by name. `kind` and `cupti` say how the others are laid out.
pub(super) type Fields = Map<String, Value>;

/// Returns the name that a capture has for a kind with a view, and the fields that the view reads.
pub(super) fn layout_of(kind: u32) -> Option<(&'static str, &'static [Field])> {
    let (name, _, fields) = Record::KINDS.iter().find(|(_, raw, _)| raw.0 == kind)?;
    Some((name.trim_start_matches(KIND_PREFIX), fields))
}

/// Returns the size of the shortest record that a view takes, which has the oldest release's fields.
fn shortest_size(fields: &[Field]) -> usize {
    let oldest = fields.iter().filter(|field| field.since == Version::OLDEST);
    oldest.map(Field::end).max().unwrap_or(0)
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(entries(*self))
    }
}

impl Serialize for OwnedRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.record().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OwnedRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        assemble(Fields::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn entries(record: Record) -> Vec<(&'static str, Value)> {
    let raw = record.raw();
    let cupti = ("cupti", raw.version().to_string().into());
    let (kind, fields) = match layout_of(raw.kind().0) {
        Some(layout) if !matches!(record, Record::Unknown(_)) => layout,
        _ => return vec![cupti, ("unknown", hex::encode(raw.bytes()).into())],
    };

    let mut entries = vec![("kind", kind.into()), cupti];
    match record {
        Record::ApiCall(call) => entries.extend(call.name().map(|name| ("function", name.into()))),
        Record::NvLink(link) => entries.extend(link_entries(link)),
        Record::MarkerData(data) if data.raw_payload().0 == DECODED_PAYLOAD => entries.extend([
            (
                "payloadKind",
                CUPTI_METRIC_VALUE_KIND_NVTX_EXTENDED_PAYLOAD.0.into(),
            ),
            ("payload", 0.into()),
            ("structured_payload", json!(data.structured_payload())),
        ]),
        _ => {}
    }
    for field in fields.iter().filter(|field| raw.has(field)) {
        let bytes = &raw.bytes()[field.offset..field.end()];
        // A later release's field is saved even as zero, since its absence means `None`.
        let is_default = field.since == Version::OLDEST && bytes.iter().all(|&byte| byte == 0);
        if !is_default && entries.iter().all(|(name, _)| *name != field.name) {
            entries.push((field.name, value_of(raw, field)));
        }
    }
    entries
}

fn value_of(raw: RawRecord, field: &Field) -> Value {
    let bytes = &raw.bytes()[field.offset..field.end()];
    if field.is_string {
        // SAFETY: the record has the field, which is a string of the record's own layout.
        let name = unsafe { raw.read(field.offset, |string: &*const c_char| *string) };
        let bytes = name.mangled().to_bytes();
        str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from)
    } else if bytes.len() <= size_of::<u64>() {
        number_in(bytes).into()
    } else {
        bytes.chunks(size_of::<u32>()).map(number_in).collect()
    }
}

fn number_in(bytes: &[u8]) -> u64 {
    let mut whole = [0; 8];
    whole[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(whole)
}

/// Returns the fields whose place depends on the release.
fn link_entries(link: NvLink) -> [(&'static str, Value); 3] {
    let kilobytes = link.bytes_per_second().map(|bytes| bytes / 1000);
    [
        ("bandwidth", json!(kilobytes.unwrap_or(0))),
        ("nvswitchConnected", json!(link.has_switch() == Some(true))),
        ("ports", json!(link.ports().unwrap_or_default())),
    ]
}

/// Lays a record out as CUPTI would have. The error is a sentence about the first bad field.
pub(super) fn assemble(mut given: Fields) -> Result<OwnedRecord, String> {
    let mut version = match take::<String>(&mut given, "cupti")? {
        Some(text) => {
            parse_version(&text).ok_or(format!("{text:?} is no supported release of CUPTI"))?
        }
        None => Version::NEWEST,
    };
    if let Some(text) = take::<String>(&mut given, "unknown")? {
        return unknown(&text, version);
    }
    let kind: String = take(&mut given, "kind")?.ok_or("a record has no \"kind\"")?;
    let is_named = |(name, ..): &&(&str, _, _)| name.strip_prefix(KIND_PREFIX) == Some(&kind);
    let Some(&(_, raw_kind, fields)) = Record::KINDS.iter().find(is_named) else {
        return Err(format!("{kind:?} is no kind of record"));
    };
    let function = intern(take(&mut given, "function")?.unwrap_or_default());

    let mut bytes = vec![0; shortest_size(fields)];
    bytes[..4].copy_from_slice(&raw_kind.0.to_le_bytes());
    let mut strings = Vec::new();
    // "kind" has been taken out of `given`, so no field can change the record's layout.
    for field in fields {
        let Some(value) = given.remove(field.name) else {
            continue;
        };
        bytes.resize(bytes.len().max(field.end()), 0);
        let wrong = || format!("{value} does not fit the field {:?} of {kind}", field.name);
        if field.is_string {
            let string = to_string(&value).ok_or_else(wrong)?;
            point(&mut bytes, field.offset, string.as_ptr());
            strings.push(string);
        } else {
            let number = to_bytes(&value, field.size).ok_or_else(wrong)?;
            bytes[field.offset..field.end()].copy_from_slice(&number);
        }
    }
    let mut _ports = Default::default();
    if raw_kind == CUPTI_ACTIVITY_KIND_NVLINK {
        _ports = assemble_link(&mut given, &mut bytes)?;
        version = version.max(Version::new(13, 2));
    }
    let mut _payload = None;
    if raw_kind == CUPTI_ACTIVITY_KIND_MARKER_DATA {
        _payload = assemble_payload(&mut given, &mut bytes)?;
    }
    if let Some(name) = given.keys().next() {
        let names: BTreeSet<_> = fields.iter().map(|field| field.name).collect();
        return Err(format!("{kind} has no field {name:?}, only {names:?}"));
    }
    // SAFETY: the bytes have the layout of their kind. Each pointer is null, or points into
    // `strings`, `_ports` or `_payload`, which outlive the copy that `from` makes.
    let raw = unsafe { RawRecord::new(&bytes, version) };
    Ok(Record::decode(raw.with_function(Some(function))).into())
}

/// Completes a link in the layout of CUPTI 13.2, and returns the arrays that it points to.
fn assemble_link(given: &mut Fields, bytes: &mut Vec<u8>) -> Result<[Vec<u32>; 2], String> {
    bytes.resize(size_of::<CUpti_ActivityNvLink5>(), 0);
    let count = &bytes[offset_of!(CUpti_ActivityNvLink5, physicalNvLinkCount)..][..4];
    let count = number_in(count) as u32;
    if count > MAX_LINKS {
        return Err(format!("no NVLink connection has {count} links"));
    }
    let bandwidth: u64 = take(given, "bandwidth")?.unwrap_or(0);
    bytes[offset_of!(CUpti_ActivityNvLink5, bandwidth)..][..8]
        .copy_from_slice(&bandwidth.to_le_bytes());
    bytes[offset_of!(CUpti_ActivityNvLink5, nvswitchConnected)] =
        take(given, "nvswitchConnected")?.unwrap_or(false).into();

    let mut ports: [Vec<u32>; 2] = take(given, "ports")?.unwrap_or_default();
    for (ports, offset) in ports.iter_mut().zip(PORTS) {
        ports.resize(count as usize, u32::MAX);
        point(bytes, offset, ports.as_ptr());
    }
    Ok(ports)
}

/// Gives a `MarkerData` record its structured payload. An address from a file is never followed.
fn assemble_payload(given: &mut Fields, bytes: &mut [u8]) -> Result<Option<Arc<Payload>>, String> {
    let kind = number_in(&bytes[offset_of!(CUpti_ActivityMarkerData2, payloadKind)..][..4]) as u32;
    let is_address = [
        CUPTI_METRIC_VALUE_KIND_NVTX_EXTENDED_PAYLOAD.0,
        DECODED_PAYLOAD.0,
    ]
    .contains(&kind);
    match take(given, "structured_payload")? {
        Some(payload) => Ok(Some(set_payload(bytes, payload))),
        None if is_address => Err(format!(
            "a \"payloadKind\" of {kind} needs a \"structured_payload\""
        )),
        None => Ok(None),
    }
}

/// Takes the bytes of a record that has no view, since no accessor follows such a record's
/// pointers.
fn unknown(text: &str, version: Version) -> Result<OwnedRecord, String> {
    let bytes =
        hex::decode(text).map_err(|error| format!("a record's bytes are wrong: {error}"))?;
    let kind = bytes.first_chunk().copied().map_or(0, u32::from_le_bytes);
    if let Some((name, fields)) = layout_of(kind)
        && bytes.len() >= shortest_size(fields)
    {
        return Err(format!("a record of {name} has to be given by its fields"));
    }
    // SAFETY: the kind has no view, or the bytes are too short for it. So no pointer is read.
    Ok(Record::decode(unsafe { RawRecord::new(&bytes, version) }).into())
}

fn take<T: DeserializeOwned>(given: &mut Fields, name: &str) -> Result<Option<T>, String> {
    let value = given.remove(name).map(serde_json::from_value).transpose();
    value.map_err(|error| format!("a record's {name:?} is wrong: {error}"))
}

fn parse_version(text: &str) -> Option<Version> {
    let (major, minor) = text.split_once('.')?;
    let version = Version::new(major.parse().ok()?, minor.parse().ok()?);
    (version >= Version::OLDEST).then_some(version)
}

/// Takes text, or the bytes of a string that is not UTF-8, and returns a C string's bytes.
fn to_string(value: &Value) -> Option<Vec<u8>> {
    let bytes = match value {
        Value::String(text) => text.clone().into_bytes(),
        other => Vec::deserialize(other).ok()?,
    };
    Some(CString::new(bytes).ok()?.into_bytes_with_nul())
}

/// Takes a signed or unsigned number, or the 32-bit words of a field that is larger than those.
fn to_bytes(value: &Value, size: usize) -> Option<Vec<u8>> {
    if size > size_of::<u64>() {
        let words = Vec::<u32>::deserialize(value).ok()?;
        let bytes: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        return (bytes.len() == size).then_some(bytes);
    }
    let (number, limit) = (value.as_number()?.as_i128()?, 1 << (8 * size));
    let fits = (-limit / 2..limit).contains(&number);
    fits.then(|| number.to_le_bytes()[..size].to_vec())
}

/// Keeps one copy of each function's name for good, since `ApiCall::name` is `'static`.
fn intern(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = ffi::lock(&NAMES);
    let name = match names.get(name.as_str()) {
        Some(known) => *known,
        None => name.leak(),
    };
    names.insert(name);
    name
}
