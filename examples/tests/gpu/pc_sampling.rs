use std::fs;
use std::process::Command;

use anyhow::Result;
use fixtures::{Case, assert_contains};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::device::gpu;
use crate::example::{Example, error_of, run_json};

const NAME: &str = "pc_sampling";
const PTX: &str = include_str!("../../../kernels/pc_sampling.ptx");

pub const EXAMPLE: Example = Example {
    name: NAME,
    cases,
    captures: &[(NAME, &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["pc_sampling":
        the_load_is_hottest_and_waits_for_memory_and_the_arithmetic_does_not,
        a_kernel_too_short_to_be_sampled_says_so,
        no_line_information_names_the_flag,
        a_missing_source_file_leaves_line_numbers,
    ]
}

/// Returns the hottest line's text, its share of the samples, and the share of those in
/// which the line waits for memory.
fn hottest(kernel: &Value) -> (&str, f64, f64) {
    let lines = kernel["lines"].as_array().unwrap().iter();
    let line = lines.max_by_key(|line| line["samples"].as_u64()).unwrap();
    let number = |value: &Value| value.as_f64().unwrap_or(0.0);
    let samples = number(&line["samples"]);
    let (share, for_memory) = (
        samples / number(&kernel["samples"]),
        number(&line["stalls"]["long_scoreboard"]) / samples,
    );
    (line["source"].as_str().unwrap().trim(), share, for_memory)
}

fn the_load_is_hottest_and_waits_for_memory_and_the_arithmetic_does_not() -> Result<()> {
    for mode in [&[][..], &["--serialized"]] {
        let report = run_json(NAME, mode)?;
        let (text, share, for_memory) = hottest(&report["kernels"][0]);
        assert_eq!(text, "place = next[place];");
        assert!(share > 0.9 && for_memory > 0.7, "{report:#}");

        // The compiler shares the chain's instructions out between its line and the loop's.
        let lines = report["kernels"][1]["lines"].as_array().unwrap();
        let is_chain = |line: &&Value| line["source"].to_string().contains("1664525u");
        let chain = lines.iter().find(is_chain).unwrap();
        assert!(chain["samples"].as_u64() > Some(500), "{report:#}");
        assert!(chain["stalls"]["long_scoreboard"].is_null(), "{report:#}");
        assert_eq!(hottest(&report["kernels"][1]).2, 0.0);
    }
    Ok(())
}

fn a_kernel_too_short_to_be_sampled_says_so() -> Result<()> {
    let error = error_of(NAME, &["--steps", "0", "--period-cycles", "1073741824"])?;
    assert_contains(&error, "too short for the period");
    assert_contains(
        &error_of(NAME, &["--period-cycles", "1000"])?,
        "a power of two",
    );
    Ok(())
}

fn module_of(ptx: &str) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    fs::write(&file, ptx)?;
    Ok(file)
}

fn no_line_information_names_the_flag() -> Result<()> {
    let is_about_lines = |line: &&str| {
        ["\t.loc", "\t.file"]
            .iter()
            .any(|directive| line.starts_with(directive))
    };
    let file = module_of(
        &PTX.lines()
            .filter(|line| !is_about_lines(line))
            .collect::<Vec<_>>()
            .join("\n"),
    )?;
    assert_contains(
        &error_of(NAME, &["--module", file.path().to_str().unwrap()])?,
        "-lineinfo",
    );

    let file = module_of("no kernel")?;
    assert_contains(
        &error_of(NAME, &["--module", file.path().to_str().unwrap()])?,
        "is not PTX or a cubin",
    );
    Ok(())
}

fn a_missing_source_file_leaves_line_numbers() -> Result<()> {
    gpu()?;
    let file = module_of(&PTX.replace("pc_sampling.cu", "no/such/file.cu"))?;
    let output = Command::new(fixtures::example(NAME)?)
        .arg("--module")
        .arg(file.path())
        .output()?;
    assert!(output.status.success(), "{output:?}");
    assert_contains(
        &String::from_utf8(output.stderr)?,
        "Cannot read \"/no/such/file.cu\"",
    );
    let table = String::from_utf8(output.stdout)?;
    assert!(
        table
            .lines()
            .any(|line| line.contains("waits for memory") && line.ends_with(" 9")),
        "{table}"
    );
    Ok(())
}
