//! `cuprof export --format kineto`. `../readers/test_kineto.py` has Holistic Trace Analysis read it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, error_of, stdout_of, workspace};
use serde_json::{Value, json};

use crate::text;

/// Each word of `arguments` that ends in `.cuprof` is a sample.
fn command(cuprof: &Cuprof, arguments: &str) -> Result<Command> {
    let mut command = cuprof.command()?;
    for word in arguments.split(' ') {
        if word.ends_with(".cuprof") {
            command.arg(workspace().join("cuprof/samples").join(word));
        } else {
            command.arg(word);
        }
    }
    Ok(command)
}

fn export(cuprof: &Cuprof, arguments: &str) -> Result<Command> {
    command(cuprof, &format!("export --format kineto {arguments}"))
}

/// Returns the messages of an export that succeeds.
fn messages_of(cuprof: &Cuprof, arguments: &str) -> Result<String> {
    let output = export(cuprof, arguments)?.output()?;
    assert!(output.status.success(), "{}", text(&output.stderr));
    Ok(text(&output.stderr).into())
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

fn events_of<'a>(trace: &'a Value, category: &str) -> Vec<&'a Value> {
    let events = trace["traceEvents"].as_array().unwrap();
    (events.iter().filter(|event| event["cat"] == category)).collect()
}

fn report_of(cuprof: &Cuprof, sample: &str) -> Result<Value> {
    let json = stdout_of(&mut command(cuprof, &format!("report --json {sample}"))?)?;
    Ok(serde_json::from_str(&json)?)
}

#[test]
fn a_folder_gets_a_trace_for_each_rank_and_none_for_the_launcher() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let messages = messages_of(&cuprof, "ranks.cuprof -o traces/")?;
    assert_contains(&messages, "to 2 traces in \"traces/\"");
    assert!(!messages.contains("warning"), "{messages}");
    assert_eq!(names_in(cuprof.folder())?, ["traces"]);
    let folder = cuprof.folder().join("traces");
    assert_eq!(names_in(&folder)?, ["rank-0.json", "rank-1.json"]);

    let report = report_of(&cuprof, "ranks.cuprof")?;
    for gpu in report["gpus"].as_array().unwrap() {
        let rank = &report["processes"][gpu["process"].as_u64().unwrap() as usize]["rank"];
        let json = fs::read_to_string(folder.join(format!("rank-{rank}.json")))?;
        assert_contains(&json, &format!("\"distributedInfo\": {{\"rank\": {rank}"));
        let trace: Value = serde_json::from_str(&json)?;
        assert_eq!(gpu["kernels"], events_of(&trace, "kernel").len());
        assert_eq!(trace["deviceProperties"][0]["name"], gpu["name"]);
        assert_eq!(trace["deviceProperties"][0]["numSms"], 132);
    }
    Ok(())
}

#[test]
fn events_have_kinetos_names_and_arguments() -> Result<()> {
    let cuprof = Cuprof::new()?;
    messages_of(&cuprof, "train.cuprof -o train.json")?;
    let trace: Value = serde_json::from_slice(&fs::read(cuprof.folder().join("train.json"))?)?;
    let report = report_of(&cuprof, "train.cuprof")?;

    let launches: Vec<Value> = (events_of(&trace, "kernel").iter())
        .map(|kernel| {
            let size = ["grid", "block", "registers per thread", "shared memory"];
            json!([kernel["name"], size.map(|name| &kernel["args"][name])])
        })
        .collect();
    for kernel in report["kernels"].as_array().unwrap() {
        let size = ["grid", "block", "registers", "shared_bytes"].map(|name| &kernel[name]);
        assert!(launches.contains(&json!([kernel["declaration"], size])));
    }

    let copies = ["gpu_memcpy", "gpu_memset"].map(|category| events_of(&trace, category));
    let bytes = |fields: &Value| fields["bytes"].as_u64().unwrap();
    let exported: u64 = (copies.concat().iter().map(|copy| bytes(&copy["args"]))).sum();
    let reported: u64 = report["copies"].as_array().unwrap().iter().map(bytes).sum();
    assert_eq!(exported, reported);

    let count = |category, name| {
        let events = events_of(&trace, category);
        events.iter().filter(|event| event["name"] == name).count()
    };
    assert_eq!(count("cuda_runtime", "cudaLaunchKernel"), 3645);
    assert_eq!(count("cuda_driver", "cuLaunchKernel"), 132);
    assert_eq!(count("user_annotation", "step"), 30);
    assert_eq!(count("user_annotation", "ProfilerStep#32"), 1);
    Ok(())
}

#[test]
fn a_wrong_request_replaces_nothing_and_leaves_nothing() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let old = cuprof.folder().join("old");
    fs::create_dir(&old)?;
    // Rank 0 is the second process, so one trace is whole by the time that this file is in the way.
    fs::write(old.join("rank-0.json"), "precious")?;
    for (arguments, why) in [
        (
            "ranks.cuprof -o old",
            "rank-0.json\": it exists. Add --force",
        ),
        ("ranks.cuprof -o both.json", "2 processes used a GPU"),
        ("ranks.cuprof -o -", "Give -o a folder"),
        ("tour.cuprof -o old/rank-0.json", "it exists. Add --force"),
        ("tour.cuprof -o old/rank-0.json/ -f", "cannot create"),
        ("tour.cuprof -o /dev/null", "it is not a folder"),
        ("tour.cuprof -o no/folder", "its folder does not exist"),
        ("tour.cuprof -o new --to 1ms", "no GPU work"),
        ("tour.cuprof -o old -f --range tuor", "no NVTX range is"),
    ] {
        assert_contains(&error_of(&mut export(&cuprof, arguments)?)?, why);
    }
    assert_eq!(names_in(cuprof.folder())?, ["old"]);
    assert_eq!(names_in(&old)?, ["rank-0.json"]);
    assert_eq!(fs::read_to_string(old.join("rank-0.json"))?, "precious");
    Ok(())
}

#[test]
fn force_replaces_only_its_own_ranks_and_names_a_trace_that_stays() -> Result<()> {
    let cuprof = Cuprof::new()?;
    for name in ["rank-0.json", "rank-1.json"] {
        fs::write(cuprof.folder().join(name), "old")?;
    }
    let messages = messages_of(&cuprof, "tour.cuprof -o . --force")?;
    assert_contains(&messages, "other traces, such as \"./rank-1.json\"");
    let read = |name| fs::read_to_string(cuprof.folder().join(name));
    assert_contains(&read("rank-0.json")?, "traceEvents");
    assert_eq!(read("rank-1.json")?, "old");
    Ok(())
}

#[test]
fn a_process_with_no_rank_gets_a_spare_one() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let messages = messages_of(&cuprof, "graph.cuprof ranks.cuprof -o traces")?;
    let warning = "graph.cuprof\" has no rank of its own, and is exported as rank 2";
    assert_contains(&messages, warning);
    assert_contains(&messages, "only 2 of the 3 processes have steps");
    let spare = fs::read_to_string(cuprof.folder().join("traces/rank-2.json"))?;
    assert_contains(&spare, "cudaGraphLaunch");
    Ok(())
}

#[test]
fn it_warns_of_what_holistic_trace_analysis_will_get_wrong() -> Result<()> {
    for (sample, warning) in [
        ("duty.cuprof", "counts the pauses as idle time"),
        ("graph.cuprof", "HTA_DISABLE_NS_ROUNDING=1"),
    ] {
        let messages = messages_of(&Cuprof::new()?, &format!("{sample} -o trace.json"))?;
        assert_contains(&messages, warning);
    }
    Ok(())
}

#[test]
fn an_export_reads_back_as_the_recording_and_is_never_written_over_itself() -> Result<()> {
    let cuprof = Cuprof::new()?;
    messages_of(&cuprof, "ranks.cuprof -o traces")?;
    let report = |file| -> Result<Value> {
        let json = stdout_of(&mut command(&cuprof, &format!("report --json {file}"))?)?;
        let mut report: Value = serde_json::from_str(&json)?;
        let columns = |rows: &Value, fields: &[&str]| -> Vec<Vec<Value>> {
            let row = |row: &Value| fields.iter().map(|&field| row[field].clone()).collect();
            rows.as_array().unwrap().iter().map(row).collect()
        };
        let kernels = columns(
            &report["kernels"],
            &["name", "label", "count", "total_ns", "occupancy"],
        );
        Ok(json!([
            kernels,
            report["ranks"].take(),
            report["copies"].take()
        ]))
    };
    assert_eq!(report("traces")?, report("ranks.cuprof")?);
    let error = error_of(&mut export(&cuprof, "traces -fo traces")?)?;
    assert_contains(&error, "is being exported");
    Ok(())
}
