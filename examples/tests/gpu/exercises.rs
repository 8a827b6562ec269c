//! The solutions of the book's exercises. `tests/without_gpu.rs` and `tests/exercises.rs` check
//! those that need no GPU.

use anyhow::Result;

use crate::example::{Example, run};

macro_rules! solution {
    ($name:literal $(: $($test:tt)+)?) => {
        Example {
            name: $name,
            cases: || fixtures::cases!["exercises": $($($test)+)?],
            captures: &[($name, &[])],
        }
    };
}

pub const PROGRAMS: &[Example] = &[
    solution!("which_chips"),
    solution!("single_passes"),
    solution!("longest_line"),
    solution!("pinned_copies": #[shared] each_copy_names_its_memory),
    solution!("find_leak": #[shared] the_planted_leak_is_found),
    solution!("partial_warps": warps_and_their_threads_are_exact),
];

fn words(program: &str, columns: &[usize]) -> Result<Vec<String>> {
    let pick = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        columns
            .iter()
            .map(|&at| words[at])
            .collect::<Vec<_>>()
            .join(" ")
    };
    Ok(run(program, &[])?.lines().map(pick).collect())
}

fn each_copy_names_its_memory() -> Result<()> {
    let expected = ["67108864 pageable", "67108864 pinned"];
    assert_eq!(words("pinned_copies", &[0, 6])?, expected);
    Ok(())
}

fn the_planted_leak_is_found() -> Result<()> {
    assert_eq!(run("find_leak", &[])?, "56000 bytes were never freed\n");
    Ok(())
}

fn warps_and_their_threads_are_exact() -> Result<()> {
    let expected = ["8 480 8.0", "40 192 20.0", "48 160 24.0", "64 120 32.0"];
    assert_eq!(words("partial_warps", &[0, 1, 3])?[1..], expected);
    Ok(())
}
