//! Compares every struct, field and enum constant of the bindings with each
//! release's real headers, as the C++ compiler sees them.

use std::mem::offset_of;

use anyhow::Result;
use cupti_sys::*;
use fixtures::{Headers, Release};

struct Struct {
    name: &'static str,
    size: usize,
    alignment: usize,
    /// Each field's name, offset and size.
    fields: &'static [(&'static str, usize, usize)],
}

const fn size_of_field<S, F>(_: fn(&S) -> *const F) -> usize {
    size_of::<F>()
}

macro_rules! structs {
    ($($name:ident { $($field:ident)* })*) => {
        #[allow(unused_unsafe, reason = "older compilers need it for a union's field")]
        const STRUCTS: &[Struct] = &[$(Struct {
            name: stringify!($name),
            size: size_of::<$name>(),
            alignment: align_of::<$name>(),
            fields: &[$((
                stringify!($field),
                offset_of!($name, $field),
                // SAFETY: the call takes an address, and is never called.
                size_of_field(|value: &$name| unsafe { &raw const value.$field }),
            )),*],
        }),*];
    };
}

macro_rules! constants {
    ($($name:ident)*) => {
        const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name.0 as i64)),*];
    };
}

include!("generated.rs");

/// Returns what the bindings say about each thing that `headers` has too. A struct that has gained
/// a field since is compared field by field, but not by its size.
fn checks(headers: &Headers) -> Vec<(String, i64)> {
    let mut checks = Vec::new();
    for ours in STRUCTS.iter().filter(|ours| headers.defines(ours.name)) {
        let name = ours.name;
        let mut has_every_field = true;
        for &(field, offset, size) in ours.fields {
            // bindgen appends an underscore to Rust's keywords.
            let spellings = [field, field.trim_end_matches('_')];
            if let Some(field) = spellings
                .iter()
                .find(|field| headers.has_field(name, field))
            {
                checks.extend(Headers::field_checks(name, field, offset, size));
            } else {
                has_every_field = false;
            }
        }
        if has_every_field {
            checks.push((format!("sizeof({name})"), ours.size as i64));
            checks.push((format!("alignof({name})"), ours.alignment as i64));
        }
    }
    let constants = CONSTANTS.iter().filter(|(name, _)| headers.declares(name));
    checks.extend(constants.map(|&(name, value)| (name.to_owned(), value)));
    checks
}

#[test]
fn the_bindings_match_the_newest_headers_in_everything() -> Result<()> {
    let headers = Headers::of(Release::newest())?;
    let checks = checks(&headers);
    let fields: usize = STRUCTS.iter().map(|ours| ours.fields.len()).sum();
    assert_eq!(checks.len(), 2 * (fields + STRUCTS.len()) + CONSTANTS.len());
    assert_eq!(headers.differences(&checks)?, [""; 0]);
    Ok(())
}

/// Returns whether a check is of something that is known to change, and that no reader of a
/// supported release's data depends on.
fn may_differ(expression: &str) -> bool {
    // These constants count an enum's values, or come after the last one.
    let is_count =
        ["_SIZE", "_COUNT", "_MAX", "CUPTI_PROFILER_UNKNOWN"].map(|end| expression.ends_with(end));
    // 13.0 took a byte of the copy and memset records' padding for a new field, and 12.5 two of the
    // context record's.
    let is_padding = expression.ends_with("pad2)") || expression.ends_with("Context2::padding)");
    // 13.2 shrank these structs, which no supported release writes.
    let is_obsolete = ["NvLink2", "NvLink3"].map(|name| expression.contains(name));
    is_count.contains(&true) || is_padding || is_obsolete.contains(&true)
}

#[test]
#[ignore = "make test-all runs it"]
fn the_bindings_match_every_release_in_what_it_has() -> Result<()> {
    let mut differences = Vec::new();
    for release in Release::all() {
        let headers = Headers::of(release)?;
        let mut checks = checks(&headers);
        checks.retain(|(expression, _)| !may_differ(expression));
        assert!(
            checks.len() > CONSTANTS.len(),
            "too few checks of {release}"
        );
        let found = headers.differences(&checks)?;
        differences.extend(found.iter().map(|line| format!("in {release}, {line}")));
    }
    assert_eq!(differences, [""; 0]);
    Ok(())
}

#[test]
fn a_wrong_layout_would_be_noticed() -> Result<()> {
    let wrong = Headers::field_checks("CUpti_ActivityAPI", "start", 4, 8);
    let differences = Headers::of(Release::DEFAULT)?.differences(&wrong)?;
    assert_eq!(
        differences,
        ["offsetof(CUpti_ActivityAPI, start) is 8, not 4"]
    );
    Ok(())
}
