use anyhow::Result;
use fixtures::{Case, Report, marked_line};
use serde_json::json;

use crate::example::{Example, run_json};
use crate::tolerance::assert_near;

pub const EXAMPLE: Example = Example {
    name: "launch_stacks",
    cases,
    captures: &[("launch_stacks", &[])],
};

const SOURCE: &str = include_str!("../../launch_stacks.rs");

fn cases() -> Vec<Case> {
    fixtures::cases!["launch_stacks":
        each_line_has_its_launches_and_their_time,
        #[shared] a_whole_stack_starts_where_the_driver_was_called,
    ]
}

fn each_line_has_its_launches_and_their_time() -> Result<()> {
    let report = Report(run_json("launch_stacks", &[])?);
    let line = |comment| marked_line(SOURCE, comment);
    let (sweep, main) = (line("// One sweep."), line("    solver.solve()?;"));
    let expected = [
        (30, 100.0, json!([sweep, line("// The fine grid."), main])),
        (30, 25.0, json!([sweep, line("// The coarse grid."), main])),
        (10, 50.0, json!([line("// The residual."), main])),
    ];
    assert_eq!(report.rows("stacks").len(), expected.len(), "{report}");
    for (stack, (launches, microseconds, lines)) in report.rows("stacks").iter().zip(expected) {
        assert_eq!(stack["launches"], launches);
        assert_eq!(Report(stack.clone()).column("frames", "line"), lines);
        let mean = stack["gpu_ns"].as_f64().unwrap() / 1e3 / f64::from(launches);
        assert_near(mean, microseconds, 10.0);
    }
    Ok(())
}

fn a_whole_stack_starts_where_the_driver_was_called() -> Result<()> {
    let report = run_json("launch_stacks", &["--whole-stacks"])?;
    let frames = report["stacks"][0]["frames"].as_array().unwrap();
    let functions: Vec<_> = frames
        .iter()
        .flat_map(|frame| frame["function"].as_str())
        .collect();
    assert!(functions[0].contains("cudarc"), "{functions:#?}");
    assert_eq!(functions.last(), Some(&"_start"));
    Ok(())
}
