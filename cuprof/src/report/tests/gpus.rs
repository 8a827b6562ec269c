//! Telling GPUs apart by their UUIDs.

use super::*;

/// Returns a process whose device 0 has a UUID that starts with `digit`.
fn worker(digit: char, visible_devices: Option<Vec<u32>>) -> Story {
    let uuid = format!("{digit}{}", "0".repeat(31));
    let mut story = Story::default();
    story.identity.visible_devices = visible_devices;
    story
        .metadata
        .push(Metadata::Device(with!(h100(); uuid: uuid)));
    story.kernel("a", (0, 10));
    story
}

#[test]
fn workers_that_each_see_one_gpu_are_not_all_on_gpu_0() -> Result<()> {
    let workers = [worker('a', Some(vec![5])), worker('b', Some(vec![2]))];
    let files = [file_of_all(&workers)];
    let report = report_of(&files, &Filter::default())?;
    let uuids = ['a', 'b'].map(|digit| format!("GPU-{digit}0000000-0000-0000-0000-000000000000"));
    assert_eq!(report.column("gpus", "device"), json!([0, 0]));
    assert_eq!(report.column("gpus", "gpu"), json!([5, 2]));
    assert_eq!(report.column("gpus", "uuid"), json!(uuids));

    assert_eq!(exported_column(&files, "gpu")?, ["5", "2"]);
    assert_eq!(exported_column(&files, "gpu_uuid")?, uuids);
    assert_contains(&export_of(&files, Format::Chrome)?, "GPU 5 stream 7");
    Ok(())
}

#[test]
fn a_gpu_has_one_number_on_its_host() -> Result<()> {
    let mut elsewhere = worker('c', None);
    elsewhere.host = "another".into();
    let workers = [
        worker('a', None),
        worker('b', None),
        worker('a', None),
        elsewhere,
    ];
    let report = report_of(&workers.map(|story| story.file()), &Filter::default())?;
    assert_eq!(report.column("gpus", "gpu"), json!([0, 1, 0, 0]));
    Ok(())
}
