//! Python's frameworks, which bring their own CUPTI.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs, ptr};

use anyhow::Result;
use cupti_safe::Library;
use fixtures::{Case, Cuprof, NotRun, Report, stdout_of};
use serde_json::{Value, json};

use super::json::number;
use crate::device::gpu;
use crate::tolerance::assert_near;

pub const PYTORCH: &str = include_str!("../../../../cuprof/tests/programs/pytorch_work.py");
const JAX: &str = include_str!("../../../../cuprof/tests/programs/jax_work.py");
const CUPY: &str = include_str!("../../../../cuprof/tests/programs/cupy_work.py");
const TRITON: &str = include_str!("../../../../cuprof/tests/programs/triton_work.py");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_python":
        pytorchs_kernels_are_those_that_its_own_profiler_sees,
        an_import_of_pytorchs_trace_agrees_with_a_recording,
        #[shared, slow] torch_compile,
        #[shared, slow] pytorchs_graphs,
        #[shared, slow] data_loader_workers_are_left_alone,
        #[shared, slow] a_launchers_workers_have_their_ranks,
        #[shared, slow] multiprocessings_workers_lose_nothing,
        #[shared, slow] pytorchs_profiler_sees_all_that_it_would_alone,
        #[shared, slow] tritons_profiler_runs,
        #[shared, slow, with_freed_buffers_unmapped] windows_open_and_end_while_pytorch_trains,
        #[shared, slow] ranges_around_nccl_get_their_own_work,
        #[shared, slow] two_trainers_ranges_get_what_they_would_in_turn,
        most_of_two_trainers_gpu_time_is_the_autograd_threads,
        #[shared, slow] jax,
        #[shared, slow] jaxs_profiler_sees_its_kernels,
        #[shared, slow] cupy,
        #[shared, slow] triton,
        #[shared, slow] a_keyboard_interrupt_loses_nothing,
    ]
}

/// Returns a folder with `source` as `work.py`, if Python has `module`.
pub fn prepare(module: &str, source: &str) -> Result<Cuprof> {
    gpu()?;
    let ask = |code: &str| stdout_of(Command::new("python3").args(["-c", code]));
    if ask(&format!(
        "import importlib.util as util; assert util.find_spec('{module}')"
    ))
    .is_err()
    {
        return Err(NotRun::because(format!("needs Python's {module}")));
    }
    // CUPTI_PATH has no say here, so a matrix runs these tests in the one column that is true.
    let version_of = |package| {
        ask(&format!(
            "from importlib.metadata import version; print(version('{package}'))"
        ))
    };
    if let Ok(own) =
        version_of("nvidia-cuda-cupti").or_else(|_| version_of("nvidia-cuda-cupti-cu12"))
        && env::var_os("CUPTI_PATH").is_some()
        && !own.starts_with(&format!("{}.", Library::load()?.version()))
    {
        return Err(NotRun::because(format!(
            "Python brings its own CUPTI, {}",
            own.trim()
        )));
    }
    let cuprof = Cuprof::new()?;
    fs::write(cuprof.folder().join("work.py"), source)?;
    Ok(cuprof)
}

/// Returns a command that records `python3`, and lacks only Python's arguments.
pub fn python_under(cuprof: &Cuprof, flags: &[&str]) -> Result<Command> {
    let mut command = cuprof.record(flags)?;
    // JAX would take most of the GPU's memory, which other tests share.
    command.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    command.arg("python3");
    Ok(command)
}

fn record(module: &str, source: &str, arguments: &[&str]) -> Result<Cuprof> {
    let cuprof = prepare(module, source)?;
    stdout_of(python_under(&cuprof, &[])?.args(arguments))?;
    Ok(cuprof)
}

/// Reports on the range `measured` of one of the PyTorch program's functions.
fn measured(function: &str) -> Result<Report> {
    let cuprof = record("torch", PYTORCH, &["work.py", function])?;
    cuprof.report(&[])?.assert_whole();
    cuprof.report(&["--range", "measured"])
}

fn an_import_of_pytorchs_trace_agrees_with_a_recording() -> Result<()> {
    let cuprof = record("torch", PYTORCH, &["work.py", "products"])?;
    let mut python = Command::new("python3");
    python.args(["work.py", "products_under_torch_profiler"]);
    stdout_of(python.current_dir(cuprof.folder()))?;
    let mut import = cuprof.command()?;
    import.args(["report", "--json", "trace.json.gz"]);
    let theirs = Report(serde_json::from_str(&stdout_of(&mut import)?)?);
    let ours = cuprof.report(&[])?;
    assert_eq!(theirs.0["complete"], true, "{theirs}");

    let per_step = |report: &Report, table: &str, key: &str, field: &str| {
        let (steps, mut totals) = (number(&report.0["steps"][0]["count"])?, BTreeMap::new());
        for row in report.0["steady"][table].as_array().unwrap() {
            *totals.entry(row[key].to_string()).or_insert(0.0) += number(&row[field])?;
        }
        totals.values_mut().for_each(|total| *total /= steps);
        anyhow::Ok(totals)
    };
    let launches = |report| per_step(report, "kernels", "label", "count");
    assert_eq!(launches(&theirs)?, launches(&ours)?);
    let linear = |report| anyhow::Ok(per_step(report, "modules", "name", "kernels")?["\"Linear\""]);
    assert_eq!(linear(&theirs)?, linear(&ours)?);
    let step = |report: &Report| number(&report.0["steps"][0]["mean_ns"]);
    assert_near(step(&theirs)?, step(&ours)?, 5.0);
    Ok(())
}

fn pytorchs_kernels_are_those_that_its_own_profiler_sees() -> Result<()> {
    let cuprof = record("torch", PYTORCH, &["work.py", "eager"])?;
    let mut python = Command::new("python3");
    python
        .current_dir(cuprof.folder())
        .args(["work.py", "eager_under_torch_profiler"]);
    let launches: Vec<(String, f64)> = serde_json::from_str(&stdout_of(&mut python)?)?;
    let mut theirs = BTreeMap::new();
    for (name, _) in &launches {
        *theirs
            .entry(demangled_as_pytorch_does(name)?)
            .or_insert(0.0) += 1.0;
    }

    let report = cuprof.report(&["--range", "measured"])?;
    report.assert_whole();
    let (mut ours, mut total) = (BTreeMap::new(), 0.0);
    for row in report.rows("kernels") {
        assert!(!row["name"].as_str().unwrap().starts_with("_Z"), "{row}");
        let name = demangled_as_pytorch_does(row["symbol"].as_str().unwrap())?;
        *ours.entry(name).or_insert(0.0) += number(&row["count"])?;
        total += number(&row["total_ns"])?;
    }
    assert!(launches.len() > 5000);
    assert_eq!(ours, theirs);
    let their_total: f64 = launches
        .iter()
        .map(|(_, microseconds)| microseconds * 1e3)
        .sum();
    assert_near(total, their_total, 5.0);
    // That includes the backward pass, which another thread launches.
    assert_eq!(report.column("ranges", "kernels"), json!([launches.len()]));

    let whole = cuprof.report(&[])?.0;
    let bytes = number(&whole["recordings"][0]["bytes"])? / number(&whole["gpus"][0]["kernels"])?;
    assert!(bytes <= 16.0, "{bytes} bytes for each kernel");
    let (names, apart) = (ours.len(), 100.0 * (total / their_total - 1.0));
    println!(
        "{} kernels of {names} names, {apart:+.1}% in time, {bytes:.1} bytes each",
        launches.len()
    );
    Ok(())
}

fn demangled_as_pytorch_does(name: &str) -> Result<String> {
    type Demangle =
        unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let (mangled, mut status) = (CString::new(name)?, 0);
    // SAFETY: the C++ ABI gives the function this type. Its result is null or a string, which is leaked.
    unsafe {
        let library = libloading::Library::new("libstdc++.so.6")?;
        let demangle = library.get::<Demangle>("__cxa_demangle")?;
        let text = demangle(
            mangled.as_ptr(),
            ptr::null_mut(),
            ptr::null_mut(),
            &mut status,
        );
        Ok(if text.is_null() {
            name.to_owned()
        } else {
            CStr::from_ptr(text).to_str()?.to_owned()
        })
    }
}

fn torch_compile() -> Result<()> {
    let report = measured("compiled")?;
    assert_eq!(report.column("kernels", "count"), json!([12]));
    report.row("kernels", "triton_poi_fused").map(drop)
}

fn pytorchs_graphs() -> Result<()> {
    let report = measured("graphs")?;
    assert_eq!(report.column("graphs", "launches"), json!([20]));
    assert_eq!(report.column("graphs", "kernels"), json!([60]));
    assert_eq!(report.row("kernels", "_add<float>")?["count"], 60);
    Ok(())
}

fn data_loader_workers_are_left_alone() -> Result<()> {
    let report = measured("data_loader")?;
    assert_eq!(report.rows("processes").len(), 1);
    assert_eq!(report.column("kernels", "count"), json!([16]));
    let uploads = report.row("copies", "host_to_device")?;
    assert_eq!(
        json!([uploads["count"], uploads["bytes"], uploads["pageable"]]),
        json!([16, 64 << 10, false])
    );
    Ok(())
}

fn a_launchers_workers_have_their_ranks() -> Result<()> {
    let launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ];
    let cuprof = record(
        "torch",
        PYTORCH,
        &[&launcher[..], &["work.py", "one_rank"]].concat(),
    )?;
    let report = cuprof.report(&["--range", "measured"])?;
    report.assert_whole();
    assert_eq!(report.column("ranks", "rank"), json!([0, 1]));
    for gpu in report.rows("gpus") {
        let process = &report.rows("processes")[number(&gpu["process"])? as usize];
        assert_eq!(
            number(&gpu["kernels"])?,
            10.0 * (1.0 + number(&process["rank"])?)
        );
    }
    Ok(())
}

fn multiprocessings_workers_lose_nothing() -> Result<()> {
    let kernels = measured("pool")?.column("gpus", "kernels");
    assert!(
        kernels == json!([10, 20]) || kernels == json!([20, 10]),
        "{kernels}"
    );
    Ok(())
}

/// Runs a function that launches five additions and then profiles itself. Returns what it printed.
fn record_until_it_profiles_itself(flags: &[&str], function: &str) -> Result<String> {
    let cuprof = prepare("torch", PYTORCH)?;
    let printed = stdout_of(python_under(&cuprof, flags)?.args(["work.py", function]))?;
    let report = cuprof.report(&[])?;
    report.assert_incomplete("the program started a profiler of its own");
    if flags.is_empty() {
        assert_eq!(report.row("kernels", "_add<float>")?["count"], 5);
    }
    Ok(printed.trim().to_owned())
}

fn pytorchs_profiler_sees_all_that_it_would_alone() -> Result<()> {
    for flags in [&[][..], &["--duty", "50%"]] {
        let printed = record_until_it_profiles_itself(flags, "profiles_itself")?;
        assert_eq!(printed, "[20, 20]", "{flags:?}");
    }
    Ok(())
}

fn tritons_profiler_runs() -> Result<()> {
    prepare("triton", "")?;
    for function in ["proton_imported_first", "proton_after_launches"] {
        assert_eq!(record_until_it_profiles_itself(&[], function)?, "7");
    }
    Ok(())
}

/// `--duty` would take minutes to open this many windows, so the program opens them itself.
fn windows_open_and_end_while_pytorch_trains() -> Result<()> {
    let cuprof = prepare("torch", PYTORCH)?;
    let mut python = python_under(&cuprof, &["--profiler-api"])?;
    stdout_of(python.args(["work.py", "windows_under_training", "300"]))?;
    let report = cuprof.report(&[])?;
    assert_eq!(report.column("processes", "windows"), json!([300]));
    assert!(number(&report.0["gpus"][0]["kernels"])? > 300.0, "{report}");
    Ok(())
}

fn ranges_around_nccl_get_their_own_work() -> Result<()> {
    let cuprof = record("torch", PYTORCH, &["work.py", "data_parallel"])?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    let kernels = |range| number(&report.row("ranges", range)?["kernels"]);
    assert_eq!(kernels("NCCL:ncclCommInitRank")?, 0.0, "{report}");
    assert_eq!(kernels("main waits")?, 0.0, "{report}");
    assert_eq!(kernels("hook")?, 10.0, "{report}");
    assert_eq!(kernels("average")?, 10.0, "{report}");
    // The filter goes by time alone, so it has the work of every thread.
    let backward = cuprof.report(&["--range", "backward"])?;
    assert_eq!(
        kernels("backward")?,
        number(&backward.0["gpus"][0]["kernels"])?
    );
    assert!(kernels("backward")? > 100.0, "{report}");
    report.row("kernels", "oneRankReduce<")?;
    let is_average = |row: &&Value| row["bytes"] == 64 * 256 * 4 && row["count"] == 10;
    let average = report.rows("collectives").iter().find(is_average);
    assert_eq!(
        average.map(|row| &row["operation"]),
        Some(&json!("all_reduce")),
        "{report}"
    );
    let names = report.column("kernels", "name").to_string();
    assert!(!names.contains("__nv_static"), "{names}");
    Ok(())
}

fn two_trainers(order: &str) -> Result<Report> {
    record("torch", PYTORCH, &["work.py", "two_trainers", order])?.report(&[])
}

fn two_trainers_ranges_get_what_they_would_in_turn() -> Result<()> {
    let (in_turn, at_once) = (two_trainers("in_turn")?, two_trainers("at_once")?);
    let kernels = |report: &Report, range| number(&report.row("ranges", range)?["kernels"]);
    let cuda_first = "import ctypes, runpy; ctypes.CDLL('libcuda.so.1').cuInit(0); runpy.run_path('work.py', run_name='__main__')";
    let imported_late =
        record("torch", PYTORCH, &["-c", cuda_first, "two_trainers"])?.report(&[])?;
    in_turn.assert_whole();
    at_once.assert_whole();
    // PyTorch may bring a second CUPTI by then, of which the report warns.
    assert_eq!(imported_late.0["complete"], true, "{imported_late}");
    for report in [at_once, imported_late] {
        assert_eq!(kernels(&report, "prepare")?, 10_000.0, "{report}");
        for range in ["shallow", "deep"] {
            assert_eq!(
                kernels(&report, range)?,
                kernels(&in_turn, range)?,
                "{report}"
            );
        }
    }
    Ok(())
}

fn most_of_two_trainers_gpu_time_is_the_autograd_threads() -> Result<()> {
    let at_once = two_trainers("at_once")?;
    for range in ["shallow", "deep"] {
        let row = at_once.row("ranges", range)?;
        let share = number(&row["worker_gpu_ns"])? / number(&row["gpu_ns"])?;
        assert!(share > 0.5, "{at_once}");
    }
    Ok(())
}

fn ran_25_times(module: &str, source: &str, kernel: &str) -> Result<Report> {
    let report = record(module, source, &["work.py"])?.report(&[])?;
    assert_eq!(report.row("kernels", kernel)?["count"], 25, "{report}");
    let path = report.column("processes", "cupti_path").to_string();
    assert!(
        path.contains("-packages/"),
        "it took {path}, and not Python's"
    );
    Ok(report)
}

fn jax() -> Result<()> {
    let report = ran_25_times("jax", JAX, "add_fusion")?;
    // XLA has its streams run host functions, which is all that the report warns of.
    assert_eq!(report.0["untraced_work"], json!(["host_functions"]));
    assert_eq!(report.rows("warnings").len(), 1, "{report}");
    Ok(())
}

fn jaxs_profiler_sees_its_kernels() -> Result<()> {
    let cuprof = prepare("jax", JAX)?;
    assert_eq!(
        stdout_of(python_under(&cuprof, &[])?.args(["work.py", "profile"]))?,
        "7\n"
    );
    let report = cuprof.report(&[])?;
    report.assert_incomplete("the program started a profiler of its own");
    assert_eq!(
        report.row("kernels", "add_fusion")?["count"],
        25,
        "{report}"
    );
    Ok(())
}

fn cupy() -> Result<()> {
    ran_25_times("cupy", CUPY, "add_one")?.assert_whole();
    Ok(())
}

fn triton() -> Result<()> {
    ran_25_times("triton", TRITON, "add_one")?.assert_whole();
    Ok(())
}

fn a_keyboard_interrupt_loses_nothing() -> Result<()> {
    const SIGINT: i32 = 2;
    let cuprof = prepare("cupy", &format!("{CUPY}raise KeyboardInterrupt"))?;
    let output = python_under(&cuprof, &[])?.arg("work.py").output()?;
    assert_eq!(output.status.signal(), Some(SIGINT), "{output:?}");
    let report = cuprof.report(&[])?;
    assert_eq!(report.row("kernels", "add_one")?["count"], 25, "{report}");
    assert_eq!(report.0["loss"]["dropped_records"], 0, "{report}");
    Ok(())
}
