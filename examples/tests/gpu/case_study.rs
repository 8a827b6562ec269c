//! The book's case study. Its times are a benchmark's business: these tests check what
//! each look finds, and that the fixes change no result.

use anyhow::Result;
use fixtures::{Case, assert_contains};

use crate::example::{Example, run};
use crate::tolerance::assert_near;

const NAME: &str = "case_study";

pub const PROGRAM: Example = Example {
    name: NAME,
    cases,
    captures: &[
        (NAME, &[]),
        ("case_study-trace", &["--look", "trace"]),
        (
            "case_study-counters-1",
            &["--look", "counters", "--fixes", "1"],
        ),
        (
            "case_study-counters-2",
            &["--look", "counters", "--fixes", "2"],
        ),
        ("case_study-lines", &["--look", "lines", "--fixes", "2"]),
        (
            "case_study-counters-3",
            &["--look", "counters", "--fixes", "3"],
        ),
    ],
};

// ANCHOR: cases
fn cases() -> Vec<Case> {
    fixtures::cases!["case_study":
        #[shared, slow] every_version_reads_what_the_host_works_out,
        #[shared] the_trace_finds_the_copies,
        the_counters_find_the_stride_and_the_doubles,
        the_samples_find_the_code_behind_the_closing_brace,
    ]
}
// ANCHOR_END: cases

fn look(how: &str, fixes: &str) -> Result<String> {
    run(NAME, &["--look", how, "--fixes", fixes])
}

/// Returns the first number after `label`.
fn number_after(label: &str, output: &str) -> f64 {
    let (_, rest) = output.split_once(label).expect(output);
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

/// The thermometer is so far from the patch's corners that one row tells all.
fn reading_on_the_host() -> f64 {
    let mut row = vec![300.0f64; 4096];
    row[1000..2000].fill(1000.0);
    for _ in 0..100 {
        let next = |at: usize| {
            let (left, t, right) = (row[(at + 4095) % 4096], row[at], row[(at + 1) % 4096]);
            t + 0.2 * (left + right - 2.0 * t) - 1e-12 * t.powi(4)
        };
        row = (0..4096).map(next).collect();
    }
    row[2002]
}

fn every_version_reads_what_the_host_works_out() -> Result<()> {
    let output = run(NAME, &[])?;
    assert_eq!(output.lines().count(), 5, "{output}");
    for line in output.lines().skip(1) {
        let reading = line.split_whitespace().last().unwrap().parse()?;
        assert_near(reading, reading_on_the_host(), 0.01);
    }
    Ok(())
}

fn the_trace_finds_the_copies() -> Result<()> {
    for (fixes, copy) in [("0", "copy of 67108864 bytes"), ("1", "copy of 4 bytes")] {
        let output = look("trace", fixes)?;
        assert_eq!(number_after(copy, &output), 10.0);
        assert_eq!(number_after("kernel cool_by_column", &output), 100.0);
        assert_contains(&output, "Lost: nothing.");
    }
    Ok(())
}

fn the_counters_find_the_stride_and_the_doubles() -> Result<()> {
    // Of a cell's five loads, the left and the right one each reach into a fifth sector.
    for (fixes, sectors, has_doubles) in [("1", 32.0, true), ("2", 4.4, true), ("3", 4.4, false)] {
        let output = look("counters", fixes)?;
        assert_eq!(number_after("loads", &output), sectors);
        let doubles = number_after("double precision", &output);
        let expected = if has_doubles { 50.0..200.0 } else { 0.0..0.05 };
        assert!(expected.contains(&doubles), "{output}");
    }
    Ok(())
}

fn the_samples_find_the_code_behind_the_closing_brace() -> Result<()> {
    for (fixes, hottest) in [("2", " }"), ("3", " return above + below + left + right;")] {
        let output = look("lines", fixes)?;
        assert!(
            output.lines().nth(1).unwrap().ends_with(hottest),
            "{output}"
        );
    }
    Ok(())
}
