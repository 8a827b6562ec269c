use anyhow::Result;
use fixtures::Case;

use crate::example::{Example, run_json};

pub const EXAMPLE: Example = Example {
    name: "checkpoint_replay",
    cases,
    captures: &[("checkpoint_replay", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["checkpoint_replay":
        every_replay_gives_the_first_result,
    ]
}

fn collatz_steps(mut number: u64) -> u64 {
    let mut steps = 0;
    while number > 1 {
        number = if number % 2 == 1 {
            3 * number + 1
        } else {
            number / 2
        };
        steps += 1;
    }
    steps
}

fn every_replay_gives_the_first_result() -> Result<()> {
    let report = run_json("checkpoint_replay", &["--replays", "5"])?;
    let steps = |way: &str| {
        let runs = report[way].as_array().unwrap().iter();
        runs.map(|run| run["steps"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    let total = (1..=1 << 20).map(collatz_steps).sum();
    assert_eq!(steps("plain"), [total, 0, 0, 0, 0]);
    assert_eq!(steps("restored"), [total; 5]);
    Ok(())
}
