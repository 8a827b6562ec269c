//! The notes of untraced work and of stream names.

use fixtures::assert_contains;

use super::*;

#[test]
fn untraced_work_is_named_and_leaves_the_recording_complete() -> Result<()> {
    use UntracedWork::*;
    for (work, kind, words) in [
        (ChildKernels, "child_kernels", "dynamic parallelism"),
        (DeviceGraphLaunches, "device_graph_launches", "graphs"),
        (HostFunctions, "host_functions", "host functions"),
        (PageMigrations, "page_migrations", "managed memory"),
    ] {
        let mut story = Story::default();
        story.notes = vec![Note::Untraced { work }; 2];
        let file = saved(&story.kernel("a", (0, 10)).file());
        let report = crate::report::report(&[file.path().into()], &Filter::default())?;
        assert!(report.complete);
        assert_eq!(json!(report.untraced_work), json!([kind]));
        assert_eq!(report.warnings.len(), 1);
        assert_contains(&report.warnings[0], words);
        assert!(!crate::report::text::render(&report, 3).contains("Nothing was lost"));
    }
    Ok(())
}

fn stream_name(stream: u32, text: &str) -> Note {
    let text = text.into();
    Note::StreamName { stream, text }
}

#[test]
fn a_streams_last_name_is_in_the_exports() -> Result<()> {
    let mut story = Story::default();
    story.notes = vec![stream_name(7, "first"), stream_name(7, "loader")];
    story.range(MAIN, "step", (0, 5));
    let files = [story.launch(MAIN, 1).kernel("a", (2, 10)).file()];
    assert_eq!(exported_column(&files, "stream_name")?, ["", "", "loader"]);
    let timeline = export_of(&files, Format::Chrome)?;
    assert_contains(&timeline, r#""GPU 0 stream 7 loader""#);
    assert_contains(&timeline, r#""GPU 0 stream 7 loader NVTX""#);
    Ok(())
}

#[test]
fn renaming_a_stream_meets_no_limit_and_endless_streams_are_mentioned() -> Result<()> {
    let name = "x".repeat((1 << 20) - 1);
    let report_with = |streams: [u32; 17]| {
        let mut story = Story::default();
        story.notes = streams.map(|stream| stream_name(stream, &name)).into();
        story.kernel("a", (0, 10)).report(&Filter::default())
    };
    report_with([7; 17])?.assert_whole();
    let report = report_with(std::array::from_fn(|stream| stream as u32))?;
    assert_contains(&report.0["warnings"].to_string(), "2 of them are left out");
    Ok(())
}
