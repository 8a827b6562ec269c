//! The three programs that open the book.

use anyhow::Result;

use crate::example::{Example, run};

pub const TRACE: Example = Example {
    name: "first_trace",
    cases: || fixtures::cases!["first_trace": #[shared] each_launch_has_a_line],
    captures: &[("first_trace", &[])],
};

pub const CALLBACK: Example = Example {
    name: "first_callback",
    cases: || fixtures::cases!["first_callback": #[shared] the_handler_runs_inside_each_launch],
    captures: &[("first_callback", &[])],
};

pub const COUNTER: Example = Example {
    name: "first_counter",
    cases: || fixtures::cases!["first_counter": each_block_has_32_warps],
    captures: &[("first_counter", &[])],
};

const BLOCKS: [u32; 3] = [1, 1_000, 1_000_000];

fn each_launch_has_a_line() -> Result<()> {
    let output = run(TRACE.name, &[])?;
    let launches = output.lines().filter_map(|line| line.split_once(" took "));
    let launches: Vec<_> = launches.map(|(launch, _)| launch).collect();
    let expected = BLOCKS.map(|blocks| format!("hello: {blocks:>7} blocks"));
    assert_eq!(launches, expected, "{output}");
    Ok(())
}

fn the_handler_runs_inside_each_launch() -> Result<()> {
    let expected = BLOCKS.map(|blocks| {
        format!("main is about to launch\n  in cuLaunchKernel: hello, {blocks} blocks\n")
    });
    assert_eq!(run(CALLBACK.name, &[])?, expected.concat());
    Ok(())
}

fn each_block_has_32_warps() -> Result<()> {
    let expected = BLOCKS.map(|blocks| format!("{blocks:>7} blocks had {} warps\n", 32 * blocks));
    assert_eq!(run(COUNTER.name, &[])?, expected.concat());
    Ok(())
}
