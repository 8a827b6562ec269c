use anyhow::Result;
use fixtures::Case;
use serde_json::Value;

use crate::example::{Example, run_json};

const NAME: &str = "sass_source_map";
const WARPS: u64 = 8;

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["sass_source_map": the_loop_runs_trips_times_warps_and_odd_lanes_are_half]
}

fn the_loop_runs_trips_times_warps_and_odd_lanes_are_half() -> Result<()> {
    for trips in [7, 1000] {
        let report = run_json(NAME, &["--trips", &trips.to_string()])?;
        let function = &report["functions"][0];
        assert_eq!(function["name"], "smooth");
        let on_line = |text: &str| {
            let all = function["instructions"].as_array().unwrap().iter();
            all.filter(|instruction| instruction["source"].as_str().map(str::trim) == Some(text))
                .collect::<Vec<_>>()
        };
        let counts = |instruction: &&Value| {
            (
                instruction["executed"].as_u64(),
                instruction["threads"].as_f64(),
            )
        };
        let busiest = on_line("value = fmaf(value, 0.5f, 1.0f);")
            .iter()
            .map(counts)
            .max_by_key(|(executed, _)| *executed);
        assert_eq!(busiest, Some((Some(trips * WARPS), Some(32.0))));

        // The last instruction of each line is its store.
        let store = |text| on_line(text).last().map(counts);
        assert_eq!(
            store("odd_squares[i / 2] = value * value;"),
            Some((Some(WARPS), Some(16.0)))
        );
        assert_eq!(store("values[i] = value;"), Some((Some(WARPS), Some(32.0))));
    }
    Ok(())
}
