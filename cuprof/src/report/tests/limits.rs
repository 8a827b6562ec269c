//! What a report keeps when it cannot keep all, and that it says so.

use super::*;

/// Returns a report whose tables have room for fewer than a hundred rows.
fn with_small_tables(story: &Story, filter: &Filter) -> Result<fixtures::Report> {
    let file = saved(&story.file());
    let options = Options {
        table_bytes: 10_000,
        ..Options::default()
    };
    let report =
        cuprof_analysis::report(&[Input::recording(file.path())], filter, options, &|_| {})?;
    Ok(fixtures::Report(serde_json::to_value(report)?))
}

/// Returns a process with `count` ranges that each have their own name, and then a loop of ten
/// steps.
fn with_a_long_start_up(count: u64) -> Story {
    let mut story = Story::default();
    for number in 0..count {
        story.range(MAIN, &format!("compile {number}"), (number, number + 1));
    }
    for start in (0..10).map(|step| count + 10 * step) {
        story.range(MAIN, "step", (start, start + 5));
        story
            .launch(MAIN, start + 1)
            .kernel("a", (start + 2, start + 9));
    }
    story
}

fn total(report: &fixtures::Report, table: &str, column: &str) -> u64 {
    let rows = report.rows(table).iter();
    rows.filter_map(|row| row[column].as_u64()).sum()
}

#[test]
fn the_names_of_a_compilers_start_up_meet_no_limit() -> Result<()> {
    let report = with_a_long_start_up(12_000).report(&Filter::default())?;
    report.assert_whole();
    assert_eq!(report.rows("ranges").len(), 12_001);
    assert_eq!(report.column("gaps", "range")[0], "step");
    Ok(())
}

#[test]
fn ranges_outside_the_selection_take_no_room() -> Result<()> {
    let report = with_small_tables(&with_a_long_start_up(500), &between(500, 600))?;
    report.assert_whole();
    assert_eq!(report.column("ranges", "name"), json!(["step"]));
    Ok(())
}

#[test]
fn a_full_table_keeps_the_ranges_that_matter_and_says_so() -> Result<()> {
    let report = with_small_tables(&with_a_long_start_up(500), &Filter::default())?;
    let step = json!({"name": "step", "count": 10, "host_ns": 50_000, "kernels": 10, "worker_gpu_ns": 0, "gpu_ns": 70_000});
    assert_eq!(report.rows("ranges")[0], step);
    assert!(report.row("ranges", "(others)")?["count"].as_u64() > Some(400));
    assert_eq!(total(&report, "ranges", "count"), 510);
    assert_contains(&warnings(&report), "NVTX ranges have too many names");
    Ok(())
}

#[test]
fn a_full_table_keeps_the_kernels_and_graphs_that_matter_and_says_so() -> Result<()> {
    let mut story = Story::default();
    for number in 1..=500 {
        let (start, name) = (2 * u64::from(number), format!("candidate {number}"));
        story
            .launch(MAIN, start)
            .kernel_of(Some(number), &name, (start, start + 1));
    }
    story
        .launch(MAIN, 2000)
        .kernel_of(Some(501), "chosen", (2000, 3000));

    let report = with_small_tables(&story, &Filter::default())?;
    assert_eq!(report.column("kernels", "name")[0], "chosen");
    assert_eq!(report.column("graphs", "id")[0], 501);
    assert_eq!(total(&report, "kernels", "total_ns"), 1_500_000);
    assert_eq!(total(&report, "graphs", "gpu_ns"), 1_500_000);
    assert_contains(&warnings(&report), "kernels have too many names");
    assert_contains(&warnings(&report), "too many graphs");
    Ok(())
}

#[test]
fn ranges_that_nest_too_deeply_are_mentioned() -> Result<()> {
    let mut story = Story::default();
    for depth in 0..1000 {
        story.range(MAIN, &format!("level {depth}"), (depth, 3000 - depth));
    }
    let report = story
        .launch(MAIN, 1500)
        .kernel("a", (1502, 1510))
        .report(&Filter::default())?;
    assert_contains(&warnings(&report), "counts only for the innermost");
    Ok(())
}

/// With the larger count, the explanation has left the history by the time that the gap ends.
#[test]
fn a_gap_is_explained_however_much_happens_in_it() -> Result<()> {
    for count in [10, 20_000] {
        let (mut story, end) = (Story::default(), 400_000);
        story.kernel("a", (0, 10));
        story.call(MAIN, "cudaMalloc", Role::Allocate, (20, 90));
        story.range(MAIN, "step", (15, 2 * end));
        story.range(MAIN, "load", (95, end / 2 + 100));
        for start in (0..count).map(|number| end / 2 + 200 + 5 * number) {
            story.call(MAIN, "cudaGetDevice", Role::Other, (start, start + 1));
            story.range(MAIN, "tiny", (start + 2, start + 3));
        }
        let report = story
            .kernel("a", (end, end + 1))
            .report(&Filter::default())?;
        let gap = &report.rows("gaps")[0];
        assert_eq!(
            [&gap["call"], &gap["range"]],
            ["cudaMalloc", "load"],
            "{count}"
        );
    }
    Ok(())
}
