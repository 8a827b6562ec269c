//! Tests of `run.sh` itself. They need no GPU, and are no part of the bundle's run.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fixtures::{Case, Fake, Libcuda, Outcome, Release, assert_contains, error_of, stdout_of};

use super::place::Place;
use super::results::{self, Results, Test};
use super::run_sh::run_sh;
use super::{capture, junit, schedule, table};
use crate::book_output::shape::Shape;
use crate::book_output::{self, Capture};

pub fn cases() -> Vec<Case> {
    fixtures::cases!["bundle":
        only_shared_cases_overlap,
        slow_cases_start_first_and_results_keep_their_order,
        runs_under_two_cuptis_make_one_table,
        a_group_has_one_verdict_wherever_its_tests_are,
        an_exact_name_leaves_out_longer_ones,
        a_run_in_which_nothing_ran_fails,
        a_wrong_argument_is_named_before_anything_runs,
        odd_text_stays_text,
        an_archive_has_the_names_that_the_import_takes,
        two_captured_runs_have_one_shape,
        a_changed_format_is_another_shape,
    ]
}

fn empty_case(name: &str) -> Case {
    Case::new(name, || Ok(()))
}

fn only_shared_cases_overlap() -> Result<()> {
    const JOBS: usize = 3;
    #[derive(Default)]
    struct Load {
        running: usize,
        peak: usize,
    }

    let shared = || empty_case("shared").shared();
    let alone = || empty_case("alone");
    let cases = [
        alone(),
        shared(),
        shared(),
        alone(),
        shared(),
        shared(),
        shared(),
    ];
    let (load, changed) = (Mutex::new(Load::default()), Condvar::new());
    schedule::run(&cases.each_ref(), JOBS.try_into()?, |case| {
        let mut now = load.lock().unwrap();
        now.running += 1;
        now.peak = now.peak.max(now.running);
        assert!(case.shares_gpu() || now.running == 1);
        changed.notify_all();
        // The first cases wait for each other, however slowly their threads start.
        let timeout = Duration::from_secs(30);
        drop(changed.wait_timeout_while(now, timeout, |now| now.peak < JOBS));
        thread::sleep(Duration::from_millis(20));
        load.lock().unwrap().running -= 1;
    });
    assert_eq!(load.lock().unwrap().peak, JOBS);
    Ok(())
}

fn slow_cases_start_first_and_results_keep_their_order() -> Result<()> {
    fn alone() -> Result<()> {
        Ok(())
    }
    let (quick, slow) = (alone, alone);
    let cases = fixtures::cases!["a": alone, #[shared] quick, #[shared, slow] slow];
    let cases: Vec<_> = cases.iter().collect();
    let started = Mutex::new(Vec::new());
    let results = schedule::run(&cases, NonZeroUsize::MIN, |case| {
        started.lock().unwrap().push(case.name().to_owned());
        case.name().to_owned()
    });
    assert_eq!(started.into_inner()?, ["a::slow", "a::quick", "a::alone"]);
    assert_eq!(results, ["a::alone", "a::quick", "a::slow"]);
    Ok(())
}

/// Returns `run.sh` on a fake GPU, and the folder of its CUPTI.
fn on_fake(release: Release) -> Result<(Command, PathBuf)> {
    let mut command = run_sh(None)?;
    Fake::select_with_gpus(release, &mut command)?;
    let (_, path) = (command.get_envs().find(|(name, _)| *name == "CUPTI_PATH")).unwrap();
    let folder = PathBuf::from(path.unwrap()).with_file_name("");
    Ok((command, folder))
}

fn runs_under_two_cuptis_make_one_table() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (good, bad) = (
        scratch.path().join("gpu-matrix.xml"),
        scratch.path().join("bad.xml"),
    );
    let names = ["event_multi_gpu", "two_gpus", "--jobs=2", "--matrix"];

    let (mut command, folder) = on_fake(Release::DEFAULT)?;
    let output = stdout_of(command.current_dir(&scratch).args(names).arg(folder))?;
    assert_contains(
        &output,
        " s  alone   event_multi_gpu::each_gpu_counts_its_own_work\n",
    );
    assert_contains(&output, "event_multi_gpu: passed\n");
    assert_contains(&output, "\n1 of 1 examples passed\n");
    assert_contains(&output, "| event_multi_gpu | passed |\n");

    let (mut command, folder) = on_fake(Release::new(12, 6))?;
    command.env("FAKE_FAIL", "cuptiRangeProfilerEnable 999");
    error_of(command.args(names).arg(folder).arg("--junit").arg(&bad))?;
    let xml = fs::read_to_string(&bad)?;
    assert_contains(&xml, r#"tests="2" skipped="1" failures="1""#);
    assert_contains(&xml, "cuptiRangeProfilerEnable failed with error 999");

    let output = run_sh(None)?.arg("--table").args([good, bad]).output()?;
    assert_eq!(output.status.code(), Some(1));
    let expected = "
| Example         | 12.6       | 13.0   |
| --------------- | ---------- | ------ |
| event_multi_gpu | **failed** | passed |

| Other tests | 12.6        | 13.0        |
| ----------- | ----------- | ----------- |
| two_gpus    | not run (1) | not run (1) |

1. needs two GPUs
";
    assert_contains(&String::from_utf8(output.stdout)?, expected);
    Ok(())
}

fn a_group_has_one_verdict_wherever_its_tests_are() -> Result<()> {
    let run = |cupti: &str, name: &str, outcome| Results {
        place: Place {
            gpu: "H100".into(),
            cupti: cupti.into(),
            driver: "13.0".into(),
        },
        tests: vec![Test {
            name: name.into(),
            outcome,
            time: Duration::ZERO,
        }],
    };
    let table = table::of(&results::joined(vec![
        run("13.0", "a::first", Outcome::Passed),
        run("13.5", "a::first", Outcome::Passed),
        run("13.0", "b::other", Outcome::Passed),
        run("13.0", "a::last", Outcome::Failed("why".into())),
        run("13.0", "a::last", Outcome::Passed),
    ]));
    assert_contains(&table, "| a           | **failed** | passed  |\n");
    assert_contains(&table, "| b           | passed     | not run |\n");
    Ok(())
}

fn an_exact_name_leaves_out_longer_ones() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let rows = |arguments: &[&str]| {
        let (mut command, folder) = on_fake(Release::DEFAULT)?;
        command.current_dir(&scratch).args(arguments);
        let table = String::from_utf8(command.arg("--matrix").arg(folder).output()?.stdout)?;
        anyhow::Ok(table.matches("\n| settings").count())
    };
    assert_eq!(rows(&["settings"])?, 2);
    assert_eq!(rows(&["settings", "--exact"])?, 1);
    Ok(())
}

fn a_run_in_which_nothing_ran_fails() -> Result<()> {
    error_of(on_fake(Release::DEFAULT)?.0.arg("two_gpus"))?;

    let mut command = run_sh(None)?;
    Release::DEFAULT.select(&mut command)?;
    let output = command.arg("pc_sampling").output()?;
    let verdict = "pc_sampling: not run: there is no NVIDIA driver";
    assert_contains(&String::from_utf8(output.stdout)?, verdict);
    assert_eq!(output.status.code(), Some(1));

    let (real, empty) = (Release::DEFAULT.folder()?, tempfile::tempdir()?);
    let with_driver = |driver: u32| {
        let mut command = run_sh(None)?;
        Libcuda::Stub(driver).select(&mut command)?;
        anyhow::Ok(command)
    };
    let matrix = |folder: &Path| error_of(with_driver(13000)?.arg("--matrix").arg(folder));
    assert_contains(&matrix(&real)?, "the NVIDIA driver sees no GPU");
    assert_contains(&matrix(empty.path())?, "has no libcupti");

    let output = with_driver(12060)?.env("CUPTI_PATH", real).output()?;
    let printed = String::from_utf8(output.stdout)?;
    assert_contains(&printed, "CUPTI 13.0, driver for CUDA 12.6\n");
    assert_contains(&printed, "query: not run: this CUPTI needs a newer driver");
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}

fn a_wrong_argument_is_named_before_anything_runs() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("cut.xml"), "<testsuites><testsuite")?;
    let good = on_fake(Release::DEFAULT)?.1.display().to_string();
    let cases: [(&[&str], &str); 7] = [
        (&["--exact", "setting"], "nothing is called \"setting\""),
        (&["--capture", "a/b"], "cannot write \"a/b\""),
        (&["--matrix", &good, "typo"], "\"typo\" does not exist"),
        (&["typo", "--matrix", &good], "nothing is called \"typo\""),
        (
            &["--matrix", &good, "--junit", "a/b"],
            "cannot write \"a/b\"",
        ),
        (
            &["--capture", "--matrix", &good, &good],
            "each major version",
        ),
        (
            &["--table", "cut.xml"],
            "cannot read results from \"cut.xml\"",
        ),
    ];
    for (arguments, error) in cases {
        let mut command = on_fake(Release::DEFAULT)?.0;
        let output = command.current_dir(&scratch).args(arguments).output()?;
        assert_contains(&String::from_utf8(output.stderr)?, error);
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
    }
    Ok(())
}

fn odd_text_stays_text() -> Result<()> {
    const ODD: &str = "<b>&amp; | \"_x_\" ]]> a__b";
    let test = |name: &str, outcome| Test {
        name: name.into(),
        outcome,
        time: Duration::from_secs(2),
    };
    let runs = [Results {
        place: Place {
            gpu: ODD.into(),
            cupti: "13.0".into(),
            driver: "13.0".into(),
        },
        tests: vec![
            test("a::b", Outcome::Failed(ODD.into())),
            test("c::d", Outcome::NotRun(ODD.into())),
        ],
    }];
    let file = tempfile::NamedTempFile::new()?;
    junit::write(&runs, file.path())?;
    assert_eq!(junit::read(&[file.path().into()])?, runs);

    let escaped = r#"\<b\>\&amp; \| "\_x_" \]\]\> a__b"#;
    assert_eq!(table::of(&runs).matches(escaped).count(), 2);
    Ok(())
}

fn an_archive_has_the_names_that_the_import_takes() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    fs::create_dir(scratch.path().join("cupti-13"))?;
    fs::write(scratch.path().join("cupti-13/a.txt"), "output")?;
    let mut files = Vec::new();
    for entry in tar::Archive::new(&*capture::archive_of(scratch.path())?).entries()? {
        let entry = entry?;
        if !entry.header().entry_type().is_dir() {
            files.push(entry.path()?.display().to_string());
        }
    }
    assert_eq!(files, ["cupti-13/a.txt"]);
    Ok(())
}

fn shapes(capture: Capture) -> Result<Vec<Shape>> {
    let shown = capture.in_the_book()?.into_iter();
    Ok(shown
        .map(|(_, output)| Shape::of(capture.name, &output))
        .collect())
}

/// This also fails if the book lacks a capture, or has one of another command.
fn two_captured_runs_have_one_shape() -> Result<()> {
    let mut different = Vec::new();
    for capture in book_output::captures() {
        let shapes = shapes(capture)?;
        let differs = shapes.iter().any(|shape| *shape != shapes[0]);
        different.extend(differs.then_some(capture.name));
    }
    // CUPTI 12.6 refuses other metrics than 13.0 does.
    assert_eq!(different, ["autorange_profiling-refused", "event_sampling"]);
    Ok(())
}

fn a_changed_format_is_another_shape() -> Result<()> {
    for capture in book_output::captures() {
        let (_, output) = capture.in_the_book()?.remove(0);
        let (first, rest) = output.split_once('\n').unwrap();
        let changes = [
            String::new(),
            format!("{output}A new line\n"),
            format!("New: {first}\n{rest}"),
            output
                .lines()
                .map(|line| format!("| {line}\n"))
                .collect::<String>(),
        ];
        for changed in changes {
            let shapes = [&output, &changed].map(|text| Shape::of(capture.name, text));
            assert_ne!(shapes[0], shapes[1], "{}:\n{changed}", capture.name);
        }
    }

    // A column is gone from rows whose words vary.
    for (name, whole, cut) in [
        (
            "pc_sampling",
            "1% 8 for\n99% waits 9 a = b;",
            "8 for\n9 a = b;",
        ),
        ("pc_sampling", "1% 8 for\n99% waits 9 a = b;", "1% 8\n99% 9"),
        ("cupti_query", "19 dram memory 4 sys chip", "19 dram 4 sys"),
    ] {
        assert_ne!(Shape::of(name, whole), Shape::of(name, cut), "{cut}");
    }
    let counts = ["not available  nvltx__bytes.sum", "512  nvltx__bytes.sum"];
    let [down, up] = counts.map(|output| Shape::of("nvlink_bandwidth", output));
    assert_eq!(down, up);

    let (old, new) = ("id took\n1 2.5 ms\n", "id took bytes\n7 900 µs 1,024\n");
    assert_eq!(
        Shape::of("", old).difference(&Shape::of("", new)),
        "  gone: id took\n  gone: N N\n  new:  id took bytes\n  new:  N N N\n"
    );
    Ok(())
}
