//! What `top` says about GPUs, and what it says when it cannot know.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use fixtures::{FakeMachine, assert_contains, error_of, output_into_closed_pipe, stdout_of};
use serde_json::{Value, json};

use super::first_line;

#[test]
fn a_line_has_the_figures_of_nvml_and_of_the_counters() -> Result<()> {
    let machine = FakeMachine::new()?;
    let printed = stdout_of(&mut machine.top("--json --count 3")?)?;
    let lines: Vec<Value> = printed
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    assert_eq!(lines.len(), 3);
    let gpu = &lines[2]["gpus"][0];
    for (field, expected) in [
        ("utilization_percent", 100.0),
        ("memory_used_bytes", f64::from(2u32 << 30)),
        ("power_watts", 699.5),
        ("sm_percent", 96.0),
        ("issue_percent", 16.0),
        ("tensor_percent", 0.0),
        ("dram_percent", 80.0),
        ("dram_bytes_per_second", 2.5e12),
        ("pcie_received_bytes_per_second", 2e9),
        ("pcie_percent", 25.0),
        ("nvlink_sent_bytes_per_second", 6e9),
        ("nvlink_percent", 2.0),
    ] {
        let is_near = |value: f64| (value - expected).abs() <= expected * 1e-9;
        assert!(gpu[field].as_f64().is_some_and(is_near), "{field}: {gpu}");
    }
    assert_eq!(gpu["throttling"], json!(["power_limit"]));
    assert_eq!(gpu["verdict"]["kind"], "memory_bound");
    assert_eq!(machine.counter_log(), "+-");
    Ok(())
}

#[test]
fn gpus_are_matched_by_uuid_and_not_by_number() -> Result<()> {
    let machine = FakeMachine::new()?;
    let mut top = machine.top("")?;
    let line = first_line(top.env("FAKE_NVML_GPUS", "3").env("FAKE_GPUS", "2"))?;
    let gpus = line["gpus"].as_array().unwrap();
    let states: Vec<_> = gpus.iter().map(|gpu| &gpu["counters"]["state"]).collect();
    assert_eq!(states, ["unavailable", "held", "held"]);
    assert_contains(&gpus[0]["counters"].to_string(), "CUDA_VISIBLE_DEVICES");
    assert_eq!(gpus[0]["sm_percent"], Value::Null);
    Ok(())
}

#[test]
fn without_counters_it_says_why_and_shows_the_part_of_nvml() -> Result<()> {
    for ((variable, value), state, why) in [
        (
            ("FAKE_FAIL", "cuptiPmSamplingEnable 35"),
            "forbidden",
            "NVreg_RestrictProfiling",
        ),
        (
            ("FAKE_FAIL", "cuptiPmSamplingSetConfig 26"),
            "busy",
            "another tool holds",
        ),
        (
            ("FAKE_FAIL", "cuptiProfilerInitialize 27"),
            "unavailable",
            "cuptiProfilerInitialize",
        ),
        (
            ("FAKE_NO_SAMPLES", "1"),
            "unavailable",
            "delivers no samples",
        ),
    ] {
        let machine = FakeMachine::new()?;
        let line = first_line(machine.top("")?.env(variable, value))?;
        let gpu = &line["gpus"][0];
        assert_eq!(gpu["counters"]["state"], state, "{gpu}");
        assert_contains(&gpu["counters"]["detail"].to_string(), why);
        assert_eq!(gpu["utilization_percent"], 100.0);
        assert_eq!([&gpu["dram_percent"], &gpu["verdict"]], [&Value::Null; 2]);
    }
    Ok(())
}

#[test]
fn what_nvml_does_not_know_is_null() -> Result<()> {
    let machine = FakeMachine::new()?;
    let line = first_line(machine.top("--no-counters")?.env("FAKE_NVML_BARE", "1"))?;
    let fields = line["gpus"][0].as_object().unwrap().iter();
    let known = fields.filter_map(|(name, value)| (!value.is_null()).then_some(name));
    assert_eq!(
        known.collect::<Vec<_>>(),
        ["counters", "gpu", "name", "uuid"]
    );
    assert_eq!(machine.counter_log(), "");
    Ok(())
}

#[test]
fn a_process_has_its_memory_and_a_name_that_stays_text() -> Result<()> {
    let mut job = Command::new("cat");
    job.arg0("\x1b]0;job\x07\u{9b}").args(["-", "hunter2"]);
    let mut job = job.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let machine = FakeMachine::new()?;
    let printed = |flags| {
        stdout_of(
            machine
                .top(flags)?
                .env("FAKE_NVML_PID", job.id().to_string()),
        )
    };
    let (text, json) = (printed("--count 1")?, printed("--count 1 --json")?);
    assert_contains(&text, &format!("pid {:<7}  1.00 GiB", job.id()));
    for printed in [text, json] {
        assert_contains(&printed, "]0;job");
        let is_harmless = !printed.contains(['\x1b', '\x07', '\u{9b}']);
        assert!(is_harmless && !printed.contains("hunter2"), "{printed:?}");
    }
    Ok(job.wait().map(drop)?)
}

#[test]
fn a_pipe_gets_plain_pages_until_it_closes() -> Result<()> {
    let machine = FakeMachine::new()?;
    let pages = stdout_of(&mut machine.top("--count 2")?)?;
    assert_eq!(pages.matches("GPU 0: Fake GPU").count(), 2);
    assert_contains(&pages, "DRAM         80%  2.50 TB/s");
    assert_contains(&pages, "Throttled by the power limit.");

    let output = output_into_closed_pipe(&mut machine.top("")?)?;
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    assert_eq!(machine.counter_log(), "+-+-");
    Ok(())
}

#[test]
fn with_no_nvml_or_no_gpu_the_error_says_so() -> Result<()> {
    let machine = FakeMachine::new()?;
    std::fs::write(machine.cuprof().folder().join("libnvidia-ml.so.1"), "")?;
    let folder = machine.cuprof().folder().to_string_lossy();
    for ((variable, value), why) in [
        (("LD_LIBRARY_PATH", &*folder), "libnvidia-ml.so.1"),
        (("FAKE_NVML_FAIL", "nvmlInit_v2 9"), "driver is not loaded"),
        (("FAKE_NVML_GPUS", "0"), "finds no GPU"),
    ] {
        assert_contains(&error_of(machine.top("")?.env(variable, value))?, why);
    }
    Ok(())
}
