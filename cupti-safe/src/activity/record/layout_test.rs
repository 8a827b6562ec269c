//! Checks each field that a view reads against the struct that each release
//! really writes, as the C++ compiler lays it out.

use fixtures::{Headers, Release};

use super::{Kernel, RawRecord, Record};
use crate::Version;
use crate::activity::Kind;

#[test]
#[ignore = "make test-all runs it"]
fn every_field_is_where_each_release_puts_it() -> anyhow::Result<()> {
    for release in Release::all() {
        let headers = Headers::of(release)?;
        let version = Version::new(release.major, release.minor);
        let mut checks = Vec::new();
        for (layout, fields) in Record::LAYOUTS {
            // `CUpti_ActivityMemory2` and on are not later versions of this struct, but another
            // kind's.
            let written = match *layout {
                "CUpti_ActivityMemory" => layout.to_string(),
                _ => headers.newest_of(layout),
            };
            if !headers.defines(&written) {
                assert!(release < Release::newest(), "no {written}");
                continue;
            }
            // The view needs a field that these releases lack, so `Kind::Jit` is refused there.
            if *layout == "CUpti_ActivityJit2" && version < Kind::Jit.since() {
                continue;
            }
            for field in *fields {
                // bindgen appends an underscore to Rust's keywords.
                let name = field.name.trim_end_matches('_');
                let is_there = headers.has_field(&written, name);
                let since = match name {
                    // This field came one release before the other that its accessor reads.
                    "isGreenContext" => Version::new(12, 4),
                    _ => field.since,
                };
                assert_eq!(is_there, version >= since, "{written}::{name} in {release}");
                if is_there {
                    checks.extend(Headers::field_checks(
                        &written,
                        name,
                        field.offset,
                        field.size,
                    ));
                }
            }
        }
        assert_eq!(headers.differences(&checks)?, [""; 0], "in {release}");
    }
    Ok(())
}

#[test]
fn nothing_is_read_past_the_end_of_a_short_record() {
    let mut bytes = [0; 248];
    bytes[0] = cupti_sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0 as u8;
    let kernel = |len: usize| {
        // SAFETY: the record's one string is null.
        match Record::decode(unsafe { RawRecord::new(&bytes[..len], Version::NEWEST) }) {
            Record::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    };
    // The size of a cluster ends at byte 188, and the priority at 220.
    assert!((0..188).all(|len| kernel(len).is_none()));
    assert_eq!(kernel(188).as_ref().map(Kernel::priority), Some(None));
    assert_eq!(kernel(219).as_ref().map(Kernel::priority), Some(None));
    assert_eq!(kernel(220).as_ref().map(Kernel::priority), Some(Some(0)));
}
