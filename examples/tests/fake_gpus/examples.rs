use std::process::Command;

use anyhow::Result;
use fixtures::{Case, Fake, Release, assert_contains, error_of, stdout_of};
use serde_json::{Value, json};

const FORBIDDEN: (&str, &str) = ("FAKE_FAIL", "cuptiProfilerInitialize 35");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["examples":
        every_gpu_counts_its_own_work_with_all_sessions_running,
        nvlink_between_two_of_three_gpus_in_both_layouts,
        nvlink_through_a_switch_in_both_layouts,
        links_and_routes_are_fields_in_json,
        a_replay_of_several_gpus_prints_what_the_run_printed,
        gpus_with_no_nvlink_are_measured_against_the_host,
        without_permission_the_bandwidth_is_still_measured,
        without_permission_the_query_says_why_and_the_others_fail,
    ]
}

pub fn example(name: &str, release: Release, variables: &[(&str, &str)]) -> Result<Command> {
    let mut command = Command::new(fixtures::example(name)?);
    command
        .envs(variables.iter().copied())
        .env("RUST_BACKTRACE", "0");
    Fake::select_with_gpus(release, &mut command)?;
    Ok(command)
}

pub fn json_of(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&stdout_of(command.arg("--json"))?)?)
}

fn every_gpu_counts_its_own_work_with_all_sessions_running() -> Result<()> {
    let mut command = example("event_multi_gpu", Release::DEFAULT, &[("FAKE_GPUS", "3")])?;
    let report = json_of(command.args(["--metrics", "sm_cta_launched,fake__profilers_started"]))?;
    let values = report["gpus"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gpu| gpu["values"].clone());
    let expected = [1000.0, 2000.0, 3000.0]
        .map(|blocks| json!({"sm_cta_launched": blocks, "fake__profilers_started.sum": 3.0}));
    assert_eq!(values.collect::<Vec<_>>(), expected);
    Ok(())
}

/// Returns what `nvlink_bandwidth` prints, which is the same for both layouts of the record.
fn bandwidth(gpus: &str, nvlink: &str) -> Result<String> {
    let variables = [("FAKE_GPUS", gpus), ("FAKE_NVLINK", nvlink)];
    let output = |release| stdout_of(&mut example("nvlink_bandwidth", release, &variables)?);
    let with_arrays = output(Release::DEFAULT)?;
    assert_eq!(output(Release::newest())?, with_arrays);
    Ok(with_arrays)
}

fn nvlink_between_two_of_three_gpus_in_both_layouts() -> Result<()> {
    let output = bandwidth("3", "pair")?;
    assert_contains(&output, "GPU 0 - GPU 1: NVLink 4 x12, 300 GB/s\n");
    let matrix = "\
GB/s from/to     host    GPU 0    GPU 1    GPU 2
host                -     16.0     16.0     16.0
GPU 0             8.0        -     64.0        -
GPU 1             8.0    128.0        -        -
GPU 2             8.0        -        -        -
";
    assert_contains(&output, matrix);
    let copy = "\
GPU 1 to GPU 0: 268435456 bytes traced, 128.0 GB/s by CUDA events
        268435456  nvltx__bytes.sum
                0  pcie__read_bytes.sum
";
    assert_contains(&output, copy);
    Ok(())
}

fn nvlink_through_a_switch_in_both_layouts() -> Result<()> {
    let output = bandwidth("3", "switch")?;
    assert_contains(&output, "GPU 2 - switch: NVLink 4 x12, 300 GB/s\n");
    let matrix = "\
GPU 0             8.0        -     64.0     64.0
GPU 1             8.0    128.0        -    128.0
GPU 2             8.0    256.0    256.0        -
";
    assert_contains(&output, matrix);
    Ok(())
}

fn links_and_routes_are_fields_in_json() -> Result<()> {
    for (nvlink, peer, has_switch) in [("pair", Some(1), false), ("switch", None, true)] {
        let variables = [("FAKE_GPUS", "2"), ("FAKE_NVLINK", nvlink)];
        let mut command = example("nvlink_bandwidth", Release::DEFAULT, &variables)?;
        let report = json_of(&mut command)?;
        let pcie = json!({"kind": "PCIe", "gpu": 0, "generation": 4, "lanes": 16});
        let nvlink = json!({
            "kind": "NVLink", "gpu": 0, "peer_gpu": peer, "has_switch": has_switch,
            "generation": 4, "physical_links": 12, "bytes_per_second": 300_000_000_000u64,
        });
        let links = report["links"].as_array().unwrap();
        assert!(
            links.contains(&pcie) && links.contains(&nvlink),
            "{links:#?}"
        );

        let copies = report["copies"].as_array().unwrap().iter();
        let routes: Value = copies
            .map(|copy| json!([copy["from_gpu"], copy["to_gpu"]]))
            .collect();
        let expected = json!([[null, 0], [null, 1], [0, null], [0, 1], [1, null], [1, 0]]);
        assert_eq!(routes, expected);
    }
    Ok(())
}

fn a_replay_of_several_gpus_prints_what_the_run_printed() -> Result<()> {
    let capture = tempfile::NamedTempFile::new()?;
    let variables = [("FAKE_GPUS", "3"), ("FAKE_NVLINK", "switch")];
    for name in ["nvlink_bandwidth", "event_multi_gpu"] {
        for release in [Release::DEFAULT, Release::newest()] {
            let mut run = example(name, release, &variables)?;
            let printed = json_of(run.env("CUPTI_CAPTURE", capture.path()))?;
            let mut replay = Command::new(fixtures::example(name)?);
            assert_eq!(
                json_of(replay.env("CUPTI_REPLAY", capture.path()))?,
                printed
            );
        }
    }
    Ok(())
}

fn gpus_with_no_nvlink_are_measured_against_the_host() -> Result<()> {
    // In the last two cases, the links lead to no other GPU that can be seen.
    for (gpus, nvlink, copies) in [("2", "", 4), ("1", "pair", 2), ("1", "switch", 2)] {
        let output = bandwidth(gpus, nvlink)?;
        assert_contains(&output, "GPU 0 - host: PCIe 4 x16\n");
        assert_contains(&output, "No NVLink joins two visible GPUs");
        assert_eq!(output.matches("bytes traced").count(), copies);
    }
    Ok(())
}

fn without_permission_the_bandwidth_is_still_measured() -> Result<()> {
    let mut command = example("nvlink_bandwidth", Release::DEFAULT, &[FORBIDDEN])?;
    let copy = &json_of(&mut command)?["copies"][0];
    assert_eq!(
        (copy["bytes_per_second"].as_f64().unwrap() / 1e9).round(),
        16.0
    );
    assert_eq!(copy["values"], json!({}));
    assert_contains(&copy["warnings"].to_string(), "No counters: no permission");

    // Any other failure is an error.
    let failure = [("FAKE_FAIL", "cuptiRangeProfilerDecodeData 999")];
    let error = error_of(&mut example(
        "nvlink_bandwidth",
        Release::DEFAULT,
        &failure,
    )?)?;
    assert_contains(&error, "cuptiRangeProfilerDecodeData");
    Ok(())
}

fn without_permission_the_query_says_why_and_the_others_fail() -> Result<()> {
    let overview = stdout_of(&mut example("cupti_query", Release::DEFAULT, &[FORBIDDEN])?)?;
    assert_contains(
        &overview,
        "Tracing  yes\nCounters no: no permission to read GPU counters",
    );
    assert_contains(
        &overview,
        "NVreg_RestrictProfilingToAdminUsers=0.\nSampling no, as above",
    );

    for name in [
        "userrange_profiling",
        "callback_event",
        "callback_metric",
        "event_multi_gpu",
    ] {
        let error = error_of(&mut example(name, Release::DEFAULT, &[FORBIDDEN])?)?;
        assert_contains(&error, "CAP_SYS_ADMIN");
    }
    Ok(())
}
