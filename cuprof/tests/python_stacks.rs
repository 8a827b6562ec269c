//! The stacks of each version of CPython, with the fake CUPTI.

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cuprof_format::{EventKind, Recording, Task};
use fixtures::{
    Case, Cuprof, Fake, Report, assert_contains, cases, compile_library, python, stdout_of,
};
use serde_json::{Value, json};

const PROGRAM: &str = include_str!("programs/stacks.py");
const EMBEDDING: &str = include_str!("programs/embedding.cpp");
const VERSIONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];
/// What does not depend on the interpreter is tested with this one.
const USUAL: &str = "3.12";

type TestOfVersion = fn(&str) -> Result<()>;

fn main() -> ExitCode {
    let for_each_version: [(&str, TestOfVersion); 5] = [
        (
            "each_stack_is_the_one_that_python_gives",
            each_stack_is_the_one_that_python_gives,
        ),
        (
            "a_deep_stack_keeps_its_inner_frames",
            a_deep_stack_keeps_its_inner_frames,
        ),
        (
            "python_shuts_down_as_it_would_alone",
            python_shuts_down_as_it_would_alone,
        ),
        (
            "a_thread_may_launch_after_its_state_was_deleted",
            a_thread_may_launch_after_its_state_was_deleted,
        ),
        (
            "a_gap_is_charged_to_where_the_host_was",
            a_gap_is_charged_to_where_the_host_was,
        ),
    ];
    let mut all = cases![
        an_unknown_python_gets_a_warning_and_no_stacks,
        a_node_is_charged_to_the_line_that_captured_it,
        memory_is_charged_to_the_lines_that_held_it_at_the_peak,
        a_lines_text_is_shown_only_while_it_is_true,
        a_backward_kernel_is_charged_to_its_forward_line,
        the_thread_that_started_cuda_may_end,
        native_frames_go_inside_pythons,
        stacks_can_be_turned_off,
        an_old_python_names_a_method_after_the_class_of_self,
    ];
    all.extend(
        cases![endless_new_code_takes_bounded_memory]
            .into_iter()
            .map(Case::exhaustive),
    );
    for version in VERSIONS {
        for (name, test) in for_each_version {
            let case = Case::new(format!("{name} {version}"), move || test(version));
            all.push(case.with_freed_memory_spoiled());
        }
    }
    fixtures::run_cases(all)
}

/// Records one of the program's functions, and returns what it printed too.
fn record(version: &str, flags: &[&str], arguments: &str) -> Result<(Cuprof, String)> {
    let cuprof = Cuprof::new()?;
    let output = record_with(&cuprof, version, flags, arguments)?;
    Ok((cuprof, output))
}

fn record_with(cuprof: &Cuprof, version: &str, flags: &[&str], arguments: &str) -> Result<String> {
    fs::write(cuprof.folder().join("stacks.py"), PROGRAM)?;
    let mut command = cuprof.record(flags)?;
    Fake::select_for_injection(&mut command)?;
    command
        .arg(python(version)?)
        .arg("stacks.py")
        .args(arguments.split(' '));
    stdout_of(&mut command)
}

/// Records a function that calls a library, which is compiled from `source`.
fn report_with_library(version: &str, source: &str, arguments: &str) -> Result<Report> {
    let cuprof = Cuprof::new()?;
    // The agent knows PyTorch by this name.
    let flags = ["-Wl,-soname,libtorch_cpu.so".into()];
    compile_library(source, &flags, &cuprof.folder().join("library.so"))?;
    record_with(&cuprof, version, &[], arguments)?;
    cuprof.report(&[])
}

fn report_of(version: &str, flags: &[&str], arguments: &str) -> Result<Report> {
    record(version, flags, arguments)?.0.report(&[])
}

fn marked(name: &str) -> Value {
    json!(fixtures::marked_line(PROGRAM, &format!("# mark: {name}")))
}

/// Returns each kernel's name, and the frames of its launch from the outermost.
fn launches(cuprof: &Cuprof) -> Result<Vec<(String, Vec<cuprof_format::Frame>)>> {
    let recording = Recording::open(cuprof.file())?;
    let process = &recording.processes[&1];
    let (mut stacks, mut launches) = (std::collections::HashMap::new(), Vec::new());
    for event in recording.events(process) {
        match event.kind {
            EventKind::Call(_) => drop(stacks.insert(event.correlation_id, event.stack)),
            EventKind::Gpu(activity) => {
                let Task::Kernel(kernel) = activity.task else {
                    continue;
                };
                let stack = stacks[&event.correlation_id].context("a launch has no stack")?;
                let mut frames: Vec<_> = process.stacks.frames(stack).cloned().collect();
                frames.reverse();
                launches.push((process.name(kernel.name).to_owned(), frames));
            }
            _ => {}
        }
    }
    Ok(launches)
}

fn each_stack_is_the_one_that_python_gives(version: &str) -> Result<()> {
    for (function, count) in [
        ("kinds_of_code", 416),
        ("reused_code", 300),
        ("many_threads", 2000),
    ] {
        let (cuprof, _) = record(version, &[], function)?;
        cuprof.report(&[])?.assert_whole();
        let launches = launches(&cuprof)?;
        assert_eq!(launches.len(), count, "{function}");
        for (expected, frames) in &launches {
            // The last two frames are those of `launch` and `enqueue`.
            let places = frames[..frames.len() - 2].iter();
            let places = places
                .map(|frame| format!("{}:{}", frame.file.as_ref().unwrap(), frame.line.unwrap()));
            assert_eq!(&places.collect::<Vec<_>>().join("|"), expected);
        }
        if function == "kinds_of_code" {
            let functions: Vec<_> = launches[0].1.iter().map(|frame| &*frame.function).collect();
            assert_eq!(
                functions,
                [
                    "<module>",
                    "kinds_of_code",
                    "Block.forward",
                    "launch",
                    "enqueue"
                ]
            );
        }
    }
    Ok(())
}

fn an_old_python_names_a_method_after_the_class_of_self() -> Result<()> {
    for version in ["3.9", "3.10"] {
        let launches = launches(&record(version, &[], "subclasses")?.0)?;
        let methods: Vec<_> = launches
            .iter()
            .map(|(_, frames)| &*frames[2].function)
            .collect();
        assert_eq!(methods, ["First.forward", "Second.forward"]);
    }
    Ok(())
}

fn a_deep_stack_keeps_its_inner_frames(version: &str) -> Result<()> {
    let (cuprof, _) = record(version, &[], "deep_recursion")?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    let launching = report
        .rows("lines")
        .iter()
        .find(|line| line["kernels"] == 100);
    assert_eq!(
        launching.context("no line launches")?["line"],
        marked("enqueue")
    );
    let (_, deepest) = launches(&cuprof)?.pop().context("there is no launch")?;
    assert_eq!(
        (&*deepest[0].function, deepest.len()),
        ("(outer frames)", 513)
    );
    assert_eq!(json!(deepest[512].line), marked("enqueue"));
    Ok(())
}

fn python_shuts_down_as_it_would_alone(version: &str) -> Result<()> {
    for _ in 0..3 {
        let report = report_of(version, &[], "shutting_down")?;
        assert_eq!(report.row("kernels", "at exit")?["count"], 1);
    }
    Ok(())
}

fn a_thread_may_launch_after_its_state_was_deleted(version: &str) -> Result<()> {
    let report = report_with_library(version, EMBEDDING, "deleted_states")?;
    assert_eq!(report.row("kernels", "stateless")?["count"], 4);
    Ok(())
}

fn a_backward_kernel_is_charged_to_its_forward_line() -> Result<()> {
    let source = include_str!("programs/autograd_nodes.cpp");
    let report = report_with_library(USUAL, source, "backward_pass")?;
    let field_at = |mark, field| {
        let mut lines = report.rows("lines").iter();
        let line = lines.find(|line| line["line"] == marked(mark));
        line.and_then(|line| line[field].as_u64())
    };
    let kernels = ["shared node", "intrusive node"].map(|mark| field_at(mark, "backward_kernels"));
    assert_eq!(kernels, [Some(1); 2], "{report}");
    assert_eq!(field_at("backward", "backward_call_gpu_ns"), Some(2000));
    Ok(())
}

fn the_thread_that_started_cuda_may_end() -> Result<()> {
    let report = report_with_library(USUAL, EMBEDDING, "other_thread --start-on-a-thread")?;
    let mut lines = report.rows("lines").iter();
    let line = lines.find(|line| line["line"] == marked("join"));
    assert_eq!(line.context("no line joins")?["kernels"], 1, "{report}");
    Ok(())
}

fn a_gap_is_charged_to_where_the_host_was(version: &str) -> Result<()> {
    let report = report_of(version, &[], "training")?;
    let finding = &report.rows("findings")[0];
    assert_eq!(
        [&finding["kind"], &finding["line"]],
        [&json!("starved"), &marked("load")],
        "{report}"
    );
    assert_eq!(finding["text"], "time.sleep(0.03)  # mark: load");
    let waiting = report.rows("lines").iter().find(|line| line["waits"] == 29);
    assert_eq!(waiting.context("no line waits")?["line"], marked("wait"));
    let idle = report
        .rows("idle")
        .iter()
        .flat_map(|row| row["idle_ns"].as_u64());
    assert_eq!(report.0["gpus"][0]["idle_ns"], idle.sum::<u64>());
    Ok(())
}

fn an_unknown_python_gets_a_warning_and_no_stacks() -> Result<()> {
    for (version, name) in [("3.14t", "(free-threaded)"), ("3.15", "Python 3.15.")] {
        let report = report_of(version, &[], "kinds_of_code")?;
        report.assert_complete_with_warning(name);
        assert!(report.rows("lines").is_empty());
        assert_eq!(report.column("gpus", "kernels"), json!([416]));
    }
    Ok(())
}

fn endless_new_code_takes_bounded_memory() -> Result<()> {
    let (cuprof, printed) = record(USUAL, &[], "endless_code")?;
    let mib: Vec<i64> = printed.lines().map(str::parse).collect::<Result<_, _>>()?;
    assert!(mib[2] - mib[1] < 16, "{mib:?}");
    let report = cuprof.report(&[])?;
    report.assert_complete_with_warning("too many different stacks");
    assert_eq!(report.rows("lines")[0]["line"], marked("enqueue"));
    assert_eq!(report.rows("lines")[0]["kernels"], 120_000);
    Ok(())
}

fn a_node_is_charged_to_the_line_that_captured_it() -> Result<()> {
    // Under --delay, the graph is captured before tracing starts.
    for (flags, arguments) in [(&[][..], "graph 0"), (&["--delay", "2"], "graph 3")] {
        let report = report_of(USUAL, flags, arguments)?;
        let time_at = |mark| {
            let mut lines = report.rows("lines").iter();
            lines
                .find(|line| line["line"] == marked(mark))
                .map(|line| line["gpu_ns"].clone())
        };
        assert_eq!(
            ["first node", "second node"].map(time_at),
            [10_000, 20_000].map(|time| Some(json!(time))),
            "{report}"
        );
        assert_eq!(
            report.column("graphs", "line"),
            json!([marked("instantiate")])
        );
    }
    Ok(())
}

fn memory_is_charged_to_the_lines_that_held_it_at_the_peak() -> Result<()> {
    let memory = Report(report_of(USUAL, &[], "memory")?.0["memory"][0].clone());
    assert_eq!(
        memory.column("lines", "line"),
        json!([marked("kept"), marked("at the peak")])
    );
    assert_eq!(
        memory.column("lines", "bytes"),
        json!([120 << 20, 10 << 20])
    );
    assert_eq!(
        memory.column("lines", "kind"),
        json!(["allocations", "allocations"])
    );
    Ok(())
}

fn a_lines_text_is_shown_only_while_it_is_true() -> Result<()> {
    let text = "fake.fakeAllocate(address, 30)  # mark: kept";
    let text_in = |cuprof: &Cuprof| {
        anyhow::Ok(cuprof.report(&[])?.0["memory"][0]["lines"][0]["text"].clone())
    };
    let (cuprof, _) = record(USUAL, &[], "memory")?;
    let file = cuprof.folder().join("stacks.py");
    for line_end in [" \r\n", "\r"] {
        fs::write(
            &file,
            format!("\u{feff}{}", PROGRAM.replace('\n', line_end)),
        )?;
        assert_eq!(text_in(&cuprof)?, text);
    }
    fs::write(&file, format!("# This moves each line down.\n{PROGRAM}"))?;
    assert_eq!(text_in(&cuprof)?, Value::Null);

    let (with_source, _) = record(USUAL, &["--source"], "memory")?;
    fs::remove_file(with_source.folder().join("stacks.py"))?;
    assert_eq!(text_in(&with_source)?, text);
    Ok(())
}

fn native_frames_go_inside_pythons() -> Result<()> {
    let (cuprof, _) = record(USUAL, &["--stacks", "native"], "memory")?;
    let (_, frames) = &launches(&cuprof)?[0];
    let functions: Vec<_> = frames.iter().map(|frame| &*frame.function).collect();
    assert_eq!(functions[..3], ["<module>", "memory", "enqueue"]);
    // Python calls the fake through libffi.
    assert_contains(
        frames
            .last()
            .and_then(|frame| frame.module.as_deref())
            .unwrap_or_default(),
        "libffi",
    );
    let line = cuprof.report(&[])?.rows("lines")[0]["line"].clone();
    assert_eq!(line, marked("enqueue"));
    Ok(())
}

fn stacks_can_be_turned_off() -> Result<()> {
    for flags in [["--stacks", "none"], ["--api", "none"]] {
        let (cuprof, _) = record(USUAL, &flags, "memory")?;
        assert!(
            Recording::open(cuprof.file())?.processes[&1]
                .stacks
                .is_empty()
        );
        assert_eq!(
            cuprof.report(&[])?.column("recordings", "stacks"),
            json!(["none"])
        );
    }
    Ok(())
}
