//! Traces of `torch.profiler`, in place of recordings.

use std::fs;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, Report, assert_contains, error_of, stdout_of};
use serde_json::{Value, json};

use crate::traces::{BASE_NS, MAIN, Trace, save_ranks, training};
use crate::{json_of, scripted, typed};

/// Returns a folder with the trace as `a.json`, in which `script` has run.
fn after_script(trace: &Trace, script: &str) -> Result<Cuprof> {
    let cuprof = Cuprof::new()?;
    trace.save(cuprof.folder().join("a.json"))?;
    let mut shell = Command::new("sh");
    stdout_of(shell.args(["-ec", script]).current_dir(cuprof.folder()))?;
    Ok(cuprof)
}

fn report_of(trace: &Trace) -> Result<Report> {
    json_of(&after_script(trace, "")?, "a.json --json")
}

/// Returns all of a report but what it says of its file.
fn contents(mut report: Report) -> Value {
    report.0["recordings"].take();
    report.0
}

#[test]
fn its_work_ranges_and_steps_come_along() -> Result<()> {
    let report = report_of(&training())?;
    let relu = report.row("kernels", "relu<")?;
    assert_eq!(relu["name"], "relu<float>");
    assert_eq!([&relu["count"], &relu["total_ns"]], [3, 30_000_000]);
    assert_eq!(relu["occupancy"]["percent"], 25.0);
    let copies = report.row("copies", "host_to_device")?;
    assert_eq!(
        json!([copies["pageable"], copies["bytes"]]),
        json!([true, 3 * 4096])
    );
    for (range, milliseconds) in [("aten::relu", 30), ("forward", 30), ("backward", 60)] {
        assert_eq!(
            report.row("ranges", range)?["gpu_ns"],
            milliseconds * 1_000_000,
            "{range}"
        );
    }
    let steps = &report.0["steps"][0];
    assert_eq!(
        [&steps["count"], &steps["mean_ns"], &steps["idle_ns"]],
        [3, 100_000_000, 180_030_000]
    );
    assert_eq!(report.0["recordings"][0]["start_unix_ns"], BASE_NS);
    assert_eq!(report.0["loss"]["dropped_records"], Value::Null);
    report.assert_complete_with_warning("does not say whether it lost");
    Ok(())
}

#[test]
fn time_is_charged_to_the_users_functions() -> Result<()> {
    let cuprof = after_script(&training(), "")?;
    let report = json_of(&cuprof, "a.json --json")?;
    let (line, finding) = (&report.0["lines"], &report.0["findings"][0]);
    let line = line
        .as_array()
        .unwrap()
        .iter()
        .find(|line| line["file"] == "model.py")
        .unwrap();
    assert_eq!(
        json!([line["function"], line["gpu_ns"], line["backward_gpu_ns"]]),
        json!(["Net.forward", 90_000_000, 60_000_000])
    );
    assert_eq!(
        json!([finding["file"], finding["function"]]),
        json!(["train.py", "load"])
    );
    let folded = stdout_of(&mut typed(&cuprof, "export a.json -o - --format folded")?)?;
    assert_contains(
        &folded,
        "step (train.py:20);(backward pass);<module> (train.py:30);step (train.py:20);Net.forward (model.py:9);relu (.../site-packages/torch/nn/functional.py:7);relu_grad 60000000",
    );
    Ok(())
}

#[test]
fn a_step_has_the_work_that_it_launched() -> Result<()> {
    // The host is two steps ahead, and launches a kernel after the last step.
    let mut trace = Trace::default();
    for step in 0..2 {
        trace.step(step, (step * 100, step * 100 + 100));
        trace.kernel("k", MAIN, step * 100, (1 + step * 5000, 5001 + step * 5000));
    }
    trace.kernel("evaluate", MAIN, 300, (10_001, 90_000));
    let cuprof = after_script(&trace, "")?;
    let steps = &json_of(&cuprof, "a.json --json")?.0["steps"][0];
    assert_eq!([&steps["count"], &steps["mean_ns"]], [2, 5_000_000]);
    Ok(())
}

#[test]
fn a_graphs_kernels_count_as_a_graphs() -> Result<()> {
    let mut trace = Trace::default();
    for start in [0, 100] {
        trace.call("cudaGraphLaunch", MAIN, start);
        trace.work("kernel", "a", 7, (start + 10, start + 20));
        trace.work("kernel", "b", 7, (start + 20, start + 30));
    }
    let graph = &report_of(&trace)?.0["graphs"][0];
    assert_eq!([&graph["launches"], &graph["kernels"]], [2, 4]);
    Ok(())
}

#[test]
fn a_graph_keeps_the_id_that_the_trace_gives_it() -> Result<()> {
    let mut trace = Trace::default();
    trace.span(
        "python_function",
        "serve.py(7): replay",
        MAIN,
        (0, 300),
        json!({}),
    );
    for (start, graph) in [(10, 5), (100, 5), (200, 8)] {
        trace.call("cudaGraphLaunch", MAIN, start);
        trace.work("kernel", "a", 7, (start + 10, start + 20));
        trace.events.last_mut().unwrap()["args"]["graph id"] = graph.into();
    }
    let report = report_of(&trace)?;
    assert_eq!(report.column("graphs", "id"), json!([5, 8]));
    assert_eq!(report.column("graphs", "line"), json!([7, 7]));
    Ok(())
}

#[test]
fn steps_beyond_the_limit_get_a_warning() -> Result<()> {
    let mut trace = Trace::default();
    trace.kernel("k", MAIN, 0, (1, 2));
    let step = |time| {
        format!(r#"{{"ph":"X","cat":"cpu_op","name":"ProfilerStep#","ts":{time},"dur":1}},"#)
    };
    let steps: String = (0..=500_000).map(step).collect();
    let text = json!(trace.events)
        .to_string()
        .replacen('[', &format!("[{steps}"), 1);
    let cuprof = Cuprof::new()?;
    fs::write(cuprof.folder().join("a.json"), text)?;
    let warnings = json_of(&cuprof, "a.json --json")?.0["warnings"].to_string();
    assert_contains(&warnings, "over 500000 steps");
    Ok(())
}

#[test]
fn the_order_of_its_events_does_not_matter() -> Result<()> {
    let mut trace = training();
    // Of spans with the same times, the one that is listed first is the outer one.
    trace.events.retain(|event| event["name"] != "forward");
    let expected = contents(report_of(&trace)?);
    fastrand::Rng::with_seed(7).shuffle(&mut trace.events);
    assert_eq!(contents(report_of(&trace)?), expected);
    Ok(())
}

#[test]
fn a_trace_of_pytorch_1_gives_the_same() -> Result<()> {
    let (mut trace, cuprof) = (training(), Cuprof::new()?);
    let expected = report_of(&trace)?;
    for event in &mut trace.events {
        let (category, thread) = match event["cat"].as_str().unwrap() {
            "kernel" => ("Kernel", "stream "),
            "gpu_memcpy" => ("Memcpy", "stream "),
            "cuda_runtime" => ("Runtime", ""),
            "python_function" => continue,
            _ => ("Operator", ""),
        };
        event["cat"] = category.into();
        event["tid"] = format!("{thread}{}", event["tid"]).into();
    }
    for event in &mut trace.events {
        event["ts"] = (BASE_NS / 1000 + event["ts"].as_u64().unwrap()).into();
    }
    fs::write(
        cuprof.folder().join("old.json"),
        json!(trace.events).to_string(),
    )?;
    let report = json_of(&cuprof, "old.json --json")?;
    for table in ["steps", "copies", "calls", "lines", "idle"] {
        assert_eq!(report.0[table], expected.0[table], "{table}");
    }
    assert_eq!(report.0["recordings"][0]["start_unix_ns"], BASE_NS);
    Ok(())
}

#[test]
fn it_can_be_saved_in_any_usual_way() -> Result<()> {
    let cuprof = after_script(
        &training(),
        r#"gzip -k a.json; (printf '\357\273\277'; sed 's/$/\r/' a.json) >windows.json
           iconv -f UTF-8 -t UTF-16 a.json >wide.json; cp a.json.gz no-ending
           sed 's/"device": 0,/&&/; s/of type object/\xff/' a.json >odd.json"#,
    )?;
    let expected = contents(json_of(&cuprof, "a.json --json")?);
    for file in [
        "a.json.gz",
        "windows.json",
        "wide.json",
        "no-ending",
        "odd.json",
    ] {
        let report = json_of(&cuprof, &format!("report {file} --json"))?;
        assert_eq!(contents(report), expected, "{file}");
    }
    Ok(())
}

#[test]
fn a_cut_or_damaged_one_gives_what_is_intact() -> Result<()> {
    let cuprof = after_script(
        &training(),
        r#"sed '/ProfilerStep#553/,$d' a.json >cut.json
           gzip <a.json | head -c -40 >cut.json.gz
           sed 's/"ProfilerStep#553"/inf/' a.json >damaged.json"#,
    )?;
    for (file, why) in [("cut.json", "cut short"), ("damaged.json", "at line")] {
        let report = json_of(&cuprof, &format!("{file} --json"))?;
        report.assert_incomplete(why);
        assert_eq!(report.0["findings"], json!([]));
        assert_eq!(report.row("kernels", "relu_grad")?["count"], 2);
    }
    json_of(&cuprof, "cut.json.gz --json")?.assert_incomplete("cut short");
    Ok(())
}

#[test]
fn an_event_without_valid_times_is_counted_and_left_out() -> Result<()> {
    let (mut trace, day) = (Trace::default(), 86_400_000_000);
    trace.span(
        "Trace",
        "PyTorch Profiler (0)",
        0,
        (day, day + 99),
        json!({}),
    );
    trace.kernel("whole", MAIN, day, (day + 5, day + 9));
    trace.kernel("unfinished", MAIN, day + 10, (0, 0));
    trace.kernel("reversed", MAIN, day + 20, (day + 25, day + 29));
    trace.events.last_mut().unwrap()["dur"] = (-4).into();
    let report = report_of(&trace)?;
    report.assert_incomplete("2 events have no valid times");
    assert_eq!(report.column("kernels", "name"), json!(["whole"]));
    Ok(())
}

#[test]
fn what_cannot_be_read_is_explained() -> Result<()> {
    let cuprof = after_script(
        &training(),
        r#"echo '{"lr": 0.1}' >config.json; echo '[1, 2]' >list.json; echo x >text.json
           head -c 500 a.json >early.json
           sed 's/"kernel"\|"gpu_memcpy"/"other"/' a.json >cpu.json
           (echo '{"a": "'; head -c 17M /dev/zero | tr '\0' a) | tr -d '\n' | gzip >long.json.gz"#,
    )?;
    let mut merged = training();
    merged.call("cudaLaunchKernel", MAIN, 5);
    merged.events.last_mut().unwrap()["pid"] = 5.into();
    merged.save(cuprof.folder().join("merged.json"))?;
    stdout_of(&mut typed(&cuprof, "export a.json -o chrome.json")?)?;
    for (arguments, why) in [
        ("config.json", "no trace of torch.profiler"),
        ("text.json", "invalid at line 1"),
        ("list.json", "expected an event"),
        ("early.json", "is cut short, and has no GPU events"),
        ("cpu.json", "ProfilerActivity.CUDA"),
        ("long.json.gz", "over 16 MiB"),
        ("merged.json", "several processes"),
        ("chrome.json", "give the recording instead"),
        ("a.json a.json", "given twice"),
        ("export a.json -fo ./a.json", "is being exported"),
    ] {
        assert_contains(&error_of(&mut typed(&cuprof, arguments)?)?, why);
    }
    let error = error_of(typed(&cuprof, "a.json")?.env("TMPDIR", "/no/such/folder"))?;
    assert_contains(&error, "TMPDIR");
    Ok(())
}

#[test]
fn folders_of_ranks_can_be_compared() -> Result<()> {
    let cuprof = after_script(
        &Trace::default(),
        r#"mkdir a b; echo '{"lr": 0.1}' >a/config.json"#,
    )?;
    save_ranks(&cuprof.folder().join("a"))?;
    save_ranks(&cuprof.folder().join("b"))?;
    assert_eq!(
        json_of(&cuprof, "a --json")?.column("processes", "rank"),
        json!([0, 1, 2])
    );
    let diff = json_of(&cuprof, "diff a b --json --fail-above 1")?;
    assert_eq!(diff.0["fails"], false);
    assert_eq!(diff.rows("kernels").len(), 2);
    Ok(())
}

#[test]
fn no_values_in_a_trace_crash_the_report() -> Result<()> {
    let (mut random, cuprof) = (fastrand::Rng::with_seed(3), Cuprof::new()?);
    let values = json!([
        0,
        1,
        -1,
        0.5,
        1e300,
        u64::MAX,
        u64::MAX / 1000 - 9,
        u32::MAX,
        "",
        null,
        [],
        {}
    ]);
    let fields = [
        "/ts",
        "/dur",
        "/tid",
        "/args/correlation",
        "/args/stream",
        "/args/device",
        "/args/grid",
        "/args/bytes",
    ];
    for _ in 0..40 {
        let mut trace = training();
        trace.all_reduce("0", 5, (9, 99));
        for rank in 0..2 {
            for _ in 0..8 {
                let index = random.usize(..trace.events.len());
                if let Some(field) = trace.events[index].pointer_mut(random.choice(fields).unwrap())
                {
                    *field = random.choice(values.as_array().unwrap()).unwrap().clone();
                }
            }
            trace.rank = Some((rank, 2));
            trace.save(cuprof.folder().join(format!("{rank}.json")))?;
        }
        stdout_of(&mut typed(&cuprof, "report .")?)?;
    }
    Ok(())
}

#[test]
fn a_kernel_is_the_same_in_a_trace_and_in_a_recording() -> Result<()> {
    let (mut trace, cuprof) = (Trace::default(), Cuprof::new()?);
    trace.kernel("void a::k<3ul>(float*)", MAIN, 0, (5, 9));
    trace.save(cuprof.folder().join("a.json"))?;
    stdout_of(&mut scripted(
        &cuprof,
        &[],
        "init launch 1 _ZN1a1kILm3EEEvPf 9",
    )?)?;
    let diff = json_of(&cuprof, "diff a.json test.cuprof --json")?;
    assert_eq!(
        diff.column("kernels", "name"),
        json!(["k<(unsigned long)3>"])
    );
    Ok(())
}
