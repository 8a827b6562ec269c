//! Captures and made-up records. No test here has a driver or a CUPTI.

use std::fs;

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::range_profiler::Profile;
use cupti_safe::{Api, Error, capture};
use fixtures::assert_contains;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

fn sample_log() -> Result<TraceLog> {
    let records = [
        RecordBuilder::range_start(1, "step \"1\"\n", 50).thread_id(7),
        RecordBuilder::call("cudaLaunchKernel")
            .times(100..900)
            .thread_id(7)
            .correlation_id(3),
        RecordBuilder::kernel("_Z5scaleIfEvPT_i")
            .times(1000..3500)
            .correlation_id(3),
        RecordBuilder::range_end(1, 950).thread_id(7),
        RecordBuilder::kernel("unfinished")
            .field("priority", -2)
            .stream_id(13),
    ];
    Ok(records
        .into_iter()
        .map(RecordBuilder::build)
        .collect::<Result<_, _>>()?)
}

fn described(log: &TraceLog) -> String {
    format!("{:?} {:?}", log.loss(), log.records().collect::<Vec<_>>())
}

fn saved_text() -> Result<String> {
    let file = NamedTempFile::new()?;
    capture::save(&file, &sample_log()?)?;
    Ok(fs::read_to_string(file)?)
}

fn load(text: impl AsRef<[u8]>) -> Result<TraceLog, Error> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Ok(capture::load(&file)?.into_results())
}

fn record_from(fields: Value) -> Result<OwnedRecord, String> {
    serde_json::from_value(fields).map_err(|error| error.to_string())
}

#[test]
fn made_up_records_read_as_real_ones_do() -> Result<()> {
    let log = sample_log()?;
    let records: Vec<_> = log.records().collect();
    let [
        Record::Marker(start),
        Record::ApiCall(call),
        Record::Kernel(kernel),
        Record::Marker(end),
        Record::Kernel(unfinished),
    ] = records[..]
    else {
        panic!("{records:#?}");
    };
    assert_eq!(
        (start.edge(), end.edge()),
        (MarkerEdge::START, MarkerEdge::END)
    );
    assert_eq!(start.id(), end.id());
    assert_eq!(start.object(), Some(Object::Thread(call.thread_id())));
    assert_eq!(
        (call.name(), call.api()),
        (Some("cudaLaunchKernel"), Api::Runtime)
    );
    assert_eq!(kernel.correlation_id(), call.correlation_id());
    assert_eq!(kernel.name().short(), "scale<float>");
    assert_eq!(kernel.duration().map(|time| time.as_nanos()), Some(2500));
    assert_eq!((kernel.priority(), unfinished.priority()), (None, Some(-2)));
    assert_eq!(unfinished.stream_id().get(), 13);
    assert_eq!(log.loss().to_string(), "untimed records: 1");
    Ok(())
}

#[test]
fn a_record_of_every_kind_can_be_made_up() -> Result<()> {
    for &kind in Kind::ALL {
        let record = RecordBuilder::new(kind).build()?;
        assert!(!matches!(record.record(), Record::Unknown(_)), "{kind:?}");
    }
    Ok(())
}

#[test]
fn a_record_that_cannot_exist_is_refused() {
    let kernel = || RecordBuilder::kernel("k");
    for (builder, reason) in [
        (
            kernel().field("bytes", 1),
            "has no field \"bytes\", only {\"blockX\",",
        ),
        (kernel().times(0..5), "a \"start\" of 0 is an unknown time"),
        (
            kernel().field("registersPerThread", 65_536),
            "65536 does not fit",
        ),
        (
            kernel().field("name", 0x1000),
            "4096 does not fit the field \"name\"",
        ),
        (
            kernel().text("name", "a\0b"),
            "does not fit the field \"name\"",
        ),
        (
            kernel().text("gridX", "1"),
            "does not fit the field \"gridX\"",
        ),
        (kernel().field("kind", 1), "\"kind\" is wrong"),
    ] {
        assert_contains(&builder.build().unwrap_err().to_string(), reason);
    }
}

#[test]
fn a_file_cannot_supply_a_pointer() {
    let kernel_bytes = format!("0a000000{}", "41".repeat(300));
    let error = record_from(json!({"unknown": kernel_bytes})).unwrap_err();
    assert_contains(&error, "CONCURRENT_KERNEL has to be given by its fields");

    for kind in [6, 0x7fff_0001] {
        let data = json!({"kind": "MARKER_DATA", "payloadKind": kind, "payload": 4096});
        assert_contains(
            &record_from(data).unwrap_err(),
            "needs a \"structured_payload\"",
        );
    }

    let link = json!({"kind": "NVLINK", "physicalNvLinkCount": u32::MAX});
    assert_contains(&record_from(link).unwrap_err(), "has 4294967295 links");

    // The record claims more ports than the file lists.
    let link = json!({"kind": "NVLINK", "physicalNvLinkCount": 900, "ports": [[4], []]});
    let link = record_from(link).unwrap();
    let Record::NvLink(link) = link.record() else {
        panic!("{link:?}");
    };
    assert_eq!(link.ports(), Some([vec![4], vec![]]));
}

#[test]
fn unknown_kinds_and_names_that_are_not_utf8_keep_their_bytes() -> Result<()> {
    for fields in [
        json!({"cupti": "13.0", "unknown": "e7030000ff00"}),
        json!({"cupti": "13.0", "unknown": "0a000000ff00"}),
        json!({"cupti": "12.6", "kind": "NAME", "name": [97, 255]}),
    ] {
        let record = record_from(fields.clone()).unwrap();
        assert_eq!(serde_json::to_value(record)?, fields);
    }
    Ok(())
}

#[test]
fn a_capture_loads_as_editors_and_git_save_it() -> Result<()> {
    let text = saved_text()?;
    assert_eq!(
        text.lines()
            .filter(|line| line.starts_with("{\"kind\""))
            .count(),
        5
    );
    for variant in [
        text.clone(),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.replace("step", "\\u0073tep"),
        format!("{:#}", serde_json::from_str::<Value>(&text)?),
        text.trim_end().replace(",\"", ",\n\t\""),
    ] {
        assert_eq!(described(&load(variant)?), described(&sample_log()?));
    }
    Ok(())
}

#[test]
fn a_damaged_capture_is_refused_with_the_cause() -> Result<()> {
    let text = saved_text()?;
    for (damaged, reason) in [
        (
            text.replace("3500", "3600"),
            "its results are damaged, or were edited",
        ),
        (
            text.replace("\"capture_format\": 1", "\"capture_format\": 2"),
            "it has format 2",
        ),
        (text.replace("crc32", "crc33"), "unknown field `crc33`"),
        (text.repeat(2), "trailing characters"),
        ("{}".into(), "it is no capture"),
        ("kernel,ns\n".into(), "is no capture"),
    ] {
        assert_contains(&load(damaged).unwrap_err().to_string(), reason);
    }
    for length in 0..text.trim_end().len() {
        assert_contains(
            &load(&text[..length]).unwrap_err().to_string(),
            "it is empty or cut short",
        );
    }
    assert_contains(
        &load([0x1f, 0x8b]).unwrap_err().to_string(),
        "it is not UTF-8 text",
    );
    let missing = capture::load::<TraceLog>("no-such-file.json").unwrap_err();
    assert_contains(&missing.to_string(), "\"no-such-file.json\": No such file");
    Ok(())
}

#[test]
fn a_capture_with_no_checksum_can_be_edited() -> Result<()> {
    let text = saved_text()?.replace("3500", "3600");
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.contains("crc32"))
        .collect();
    let longest = load(lines.join("\n"))?
        .records()
        .filter_map(|record| record.duration())
        .max();
    assert_eq!(longest.map(|time| time.as_nanos()), Some(2600));
    Ok(())
}

#[test]
fn a_changed_byte_is_refused_or_changes_no_record() -> Result<()> {
    let (text, expected) = (saved_text()?, described(&sample_log()?));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut bytes = text.clone().into_bytes();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        if let Ok(log) = load(&bytes) {
            assert_eq!(
                described(&log),
                expected,
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
    Ok(())
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let error = capture::save("/dev/full", &1).unwrap_err().to_string();
    assert_contains(
        &error,
        "cannot save the capture \"/dev/full\": No space left",
    );
}

#[test]
fn results_that_would_not_load_are_not_saved() -> Result<()> {
    let file = NamedTempFile::new()?;
    fs::write(&file, "older")?;
    let error = capture::save(&file, &f64::NAN).unwrap_err().to_string();
    assert_contains(&error, "it would not load again");
    assert_eq!(fs::read_to_string(file)?, "older");
    Ok(())
}

#[test]
fn a_made_up_slot_does_not_reach_cupti() -> Result<()> {
    let tag = RecordBuilder::new(Kind::ExternalCorrelation)
        .field("externalKind", -1)
        .build()?;
    let Record::ExternalCorrelation(tag) = tag.record() else {
        panic!("{tag:?}");
    };
    let error = ExternalScope::enter(tag.slot(), 1).unwrap_err();
    assert!(matches!(error, Error::OutOfBounds { .. }), "{error}");
    Ok(())
}

#[test]
fn a_profile_loads_with_no_ranges_and_with_values_that_are_not_available() -> Result<()> {
    let quantity =
        json!({"name": "a.sum", "bare_name": "a", "unit": null, "terms": [[1.0, "a.sum"]]});
    let plan = json!({"quantities": [quantity], "skipped": [], "passes": 1});
    let profile = |ranges: Value| json!({"plan": plan, "dropped_ranges": 0, "ranges": ranges});
    let range = |values: Value| json!([{"name": "0", "level": 0, "values": values}]);
    for saved in [
        profile(json!([])),
        profile(range(json!([null]))),
        profile(range(json!([0.1]))),
    ] {
        let loaded: Profile = serde_json::from_value(saved.clone())?;
        assert_eq!(serde_json::to_value(loaded)?, saved);
    }
    let error = serde_json::from_value::<Profile>(profile(range(json!([1, 2])))).unwrap_err();
    assert_contains(&error.to_string(), "there are 2 values for 1 metrics");
    Ok(())
}
