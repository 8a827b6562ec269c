//! The metadata about untraced work and stream names.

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
        let metadata = vec![Metadata::Untraced { work }; 2];
        let mut story = Story {
            metadata,
            ..Story::default()
        };
        let file = saved(&story.kernel("a", (0, 10)).file());
        let report = crate::report::read(
            &[Input::recording(file.path())],
            &Filter::default(),
            Options::default(),
        )?;
        assert!(report.complete);
        assert_eq!(json!(report)["untraced_work"], json!([kind]));
        assert_eq!(report.warnings.len(), 1);
        assert_contains(&report.warnings[0], words);
        assert!(
            !crate::report::text::render(&report, Screen::plain(3)).contains("Nothing was lost")
        );
    }
    Ok(())
}

fn stream_name(stream: u32, text: &str) -> Metadata {
    let text = text.into();
    Metadata::StreamName { stream, text }
}

#[test]
fn a_streams_last_name_is_in_the_exports() -> Result<()> {
    let metadata = vec![stream_name(7, "first"), stream_name(7, "loader")];
    let mut story = Story {
        metadata,
        ..Story::default()
    };
    story.range(MAIN, "step", (0, 5));
    let files = [story.launch(MAIN, 1).kernel("a", (2, 10)).file()];
    assert_eq!(exported_column(&files, "stream_name")?, ["", "", "loader"]);
    let timeline = export_of(&files, Format::Chrome)?;
    assert_contains(&timeline, r#""GPU 0 stream 7 loader""#);
    assert_contains(&timeline, r#""GPU 0 stream 7 loader NVTX""#);
    Ok(())
}
