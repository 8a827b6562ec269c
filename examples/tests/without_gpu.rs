//! What the examples do on a machine with no GPU, and with bad input.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use fixtures::{Libcuda, Machine, Release, assert_contains, error_of, stdout_of, workspace};
use serde_json::{Value, json};

fn main() -> ExitCode {
    fixtures::run_cases(fixtures::cases![
        the_overview_says_why_there_is_no_gpu_and_fits_a_screen,
        search_lists_real_metrics,
        a_metric_is_described,
        chips_are_listed,
        wrong_input_is_named,
        with_no_cupti_the_error_names_the_installer,
        a_closed_pipe_ends_quietly,
        a_full_stdout_is_an_error_and_no_panic,
        no_example_prints_with_a_macro_that_panics,
        an_example_that_needs_a_gpu_names_its_replay_or_its_output,
        the_exercises_that_need_no_gpu_are_solved,
    ])
}

fn example(name: &str, libcuda: Libcuda, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(fixtures::example(name)?);
    command.args(arguments).env("RUST_BACKTRACE", "0");
    libcuda.select(command.env("CUPTI_PATH", Release::DEFAULT.folder()?))?;
    Ok(command)
}

fn query(arguments: &[&str]) -> Result<Command> {
    example("cupti_query", Libcuda::Absent, arguments)
}

fn query_json(arguments: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&stdout_of(
        query(arguments)?.arg("--json"),
    )?)?)
}

fn the_overview_says_why_there_is_no_gpu_and_fits_a_screen() -> Result<()> {
    for (libcuda, reason) in [
        (Libcuda::Absent, "there is no NVIDIA driver"),
        (Libcuda::Stub(13000), "the NVIDIA driver sees no GPU"),
    ] {
        let overview = stdout_of(&mut example("cupti_query", libcuda, &[])?)?;
        assert_contains(&overview, &format!("Tracing  no: {reason}"));
        assert_contains(
            &overview,
            "\nCounters no, as above\nSampling no, as above\n",
        );
        assert_contains(&overview, "GH100 has 3650 metrics");
        assert!(overview.lines().count() < 24);
        assert!(overview.lines().all(|line| line.len() <= 80), "{overview}");
    }

    let report = query_json(&[])?;
    assert_eq!(
        [&report["machine"]["driver"], &report["machine"]["gpus"]],
        [&json!(null), &json!([])]
    );
    assert_eq!(report["machine"]["cupti"]["origin"], "CuptiPath");
    assert_eq!(report["machine"]["tracing"]["works"], false);
    let units = report["hardware_units"].as_array().unwrap();
    let counts = units.iter().map(|unit| unit["metrics"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 3650);
    Ok(())
}

fn search_lists_real_metrics() -> Result<()> {
    let arguments = ["--chip", "GH100", "--search", "dram__bytes"];
    let listing = stdout_of(&mut query(&arguments)?)?;
    assert_contains(&listing, "  dram__bytes_read (counter)\n");
    let report = query_json(&arguments)?;
    let names = report["metrics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|metric| &metric["name"]);
    assert!(names.eq(&["dram__bytes", "dram__bytes_read", "dram__bytes_write"]));

    // Blackwell spells the name differently.
    let listing = stdout_of(&mut query(&["--chip", "gb202", "--search", "dram__bytes"])?)?;
    assert_contains(&listing, "dram__bytes_op_read");

    let listing = stdout_of(&mut query(&["--search", "\x1b[2J"])?)?;
    assert_eq!(listing, "Metrics of GH100 that match \"\\u{1b}[2J\": 0\n");
    Ok(())
}

fn a_metric_is_described() -> Result<()> {
    let text = stdout_of(&mut query(&["--metric", "sm__throughput"])?)?;
    assert_contains(&text, "  Unit         percent\n  Passes       8\n");

    let unschedulable = query_json(&["--metric", "CTC.TriageCompute.ctc__throughput"])?;
    assert_eq!(unschedulable["chosen"]["passes"], json!(null));

    let name = "dram__bytes_read.sum.per_second";
    let report = query_json(&["--metric", name])?;
    assert_eq!(
        report["chosen"],
        json!({"name": name, "unit": "byte/second", "passes": 1})
    );
    assert_eq!(report["sub_metrics"].as_array().unwrap().len(), 44);
    Ok(())
}

fn chips_are_listed() -> Result<()> {
    let text = stdout_of(&mut query(&["--chips"])?)?;
    assert_contains(&text, "\nGH100\nAD102  AD103");
    assert_eq!(
        query_json(&["--chips"])?["chips"],
        text.split_whitespace().collect::<Value>()
    );
    Ok(())
}

fn wrong_input_is_named() -> Result<()> {
    let error = error_of(&mut query(&["--chip", "H100"])?)?;
    assert_contains(
        &error,
        "no metrics for a chip called \"H100\"\n  It knows GV100, ",
    );
    let error = error_of(&mut query(&["--metric", "sm__thruput"])?)?;
    assert_contains(&error, "The nearest are sm__throughput, ");
    let error = error_of(query(&[])?.env("CUPTI_PATH", "/no/such/folder"))?;
    assert_contains(&error, "\"/no/such/folder\" does not exist");
    Ok(())
}

fn with_no_cupti_the_error_names_the_installer() -> Result<()> {
    let machine = Machine::without_cupti(Libcuda::Absent)?;
    let error = error_of(&mut machine.command(fixtures::example("cupti_query")?)?)?;
    assert_contains(&error, "run ./install.sh");
    Ok(())
}

fn a_closed_pipe_ends_quietly() -> Result<()> {
    const SIGPIPE: i32 = 13;
    // This prints far more than a pipe holds.
    let mut command = query(&["--chip", "GH100", "--search", "_"])?;
    let output = fixtures::output_into_closed_pipe(&mut command)?;
    assert_eq!(String::from_utf8(output.stderr)?, "");
    assert_eq!(output.status.signal(), Some(SIGPIPE));
    Ok(())
}

fn a_full_stdout_is_an_error_and_no_panic() -> Result<()> {
    for (name, arguments) in [
        ("cupti_query", &[][..]),
        ("cupti_query", &["--chips", "--json"]),
        ("longest_line", &[]),
        ("single_passes", &[]),
    ] {
        let mut command = example(name, Libcuda::Absent, arguments)?;
        let output = command.stdout(fs::File::create("/dev/full")?).output()?;
        assert_eq!(output.status.code(), Some(1), "{name}");
        let error = String::from_utf8(output.stderr)?;
        assert_contains(&error, "Error: No space left on device");
    }
    Ok(())
}

/// This covers the examples that print nothing without a GPU.
fn no_example_prints_with_a_macro_that_panics() -> Result<()> {
    let panicking = regex_lite::Regex::new(r"\bprint(ln)?!\(")?;
    for folder in ["", "case_study", "exercises", "porting"] {
        for entry in fs::read_dir(workspace().join("examples").join(folder))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                let source = fs::read_to_string(&path)?;
                assert!(!panicking.is_match(&source), "{path:?}");
            }
        }
    }
    Ok(())
}

fn an_example_that_needs_a_gpu_names_its_replay_or_its_output() -> Result<()> {
    let examples = fixtures::example_names()?;
    // cupti_query needs no GPU, and the other two are libraries.
    let exempt = ["cupti_query", "trace_injection", "pc_sampling_continuous"];
    let examples = (examples.iter()).filter(|name| !exempt.contains(&name.as_str()));
    let others = [
        "case_study",
        "port_after",
        "pinned_copies",
        "find_leak",
        "partial_warps",
    ];
    for name in examples.map(String::as_str).chain(others) {
        for libcuda in [Libcuda::Absent, Libcuda::Stub(13000)] {
            let error = error_of(&mut example(name, libcuda, &[])?)?;
            let captured = format!("book/src/output/cupti-13/{name}.txt");
            let advice = if workspace().join(format!("captures/{name}.json")).exists() {
                format!("try `make replay EXAMPLE={name}`")
            } else if name == "first_callback" {
                "run it under `cupti-host run`".into()
            } else if name == "find_leak" {
                "try `cargo run -p cupti-host -- run cargo run --example find_leak`".into()
            } else {
                format!("see {captured}")
            };
            assert_eq!(
                fixtures::without_cause(name, &error),
                format!("Error: this needs an NVIDIA GPU; {advice}\n")
            );
            assert!(workspace().join(captured).is_file());
        }
    }
    Ok(())
}

fn the_exercises_that_need_no_gpu_are_solved() -> Result<()> {
    let solve = |name: &str| stdout_of(&mut example(name, Libcuda::Absent, &[])?);
    let chips = "dram__bytes_op_read\n  GB202 GB203 GB205 GB206 GB207\ndram__bytes_read\n";
    assert_contains(&solve("which_chips")?, chips);
    let groups = solve("single_passes")?;
    let passes = groups
        .lines()
        .filter_map(|line| line.strip_prefix("passes: "));
    assert!(passes.eq(["1", "1", "8"]), "{groups}");
    assert_contains(&solve("longest_line")?, "  6      for (unsigned trip");

    // The work covers 0 to 30, part of that twice, and then 5 more after a gap.
    let table = tempfile::NamedTempFile::new()?;
    let rows = "1 cuA 0 1 7 50 5 x\n2 cuB 0 1 8 0 20 x\n3 cuC 0 1 7 12 18 x\n4 cuD 0 1 9 13 2 x\n";
    fs::write(&table, rows)?;
    let mut busy_time = example("busy_time", Libcuda::Absent, &[])?;
    let times = stdout_of(busy_time.stdin(table.reopen()?))?;
    let numbers = times.split_whitespace().skip(1).step_by(3);
    assert!(numbers.eq(["45.0", "35.0", "10.0"]), "{times}");

    let one_stream = workspace().join("book/src/output/cupti-13/activity_trace-one-stream.txt");
    let times = stdout_of(busy_time.stdin(fs::File::open(one_stream)?))?;
    assert_contains(&times, "overlapped      0.0 µs");
    Ok(())
}
