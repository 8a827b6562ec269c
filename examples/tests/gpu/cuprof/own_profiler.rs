//! A C program that uses CUPTI itself.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use cupti_safe::{Library, Version};
use fixtures::{Case, Cuprof, NotRun, stdout_of};

use crate::device::gpu;

const SOURCE: &str = include_str!("../../../../cuprof/tests/programs/own_profiler.c");
/// This is `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`, as the program prints it.
const REFUSED: &str = "39\n";

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof":
        #[shared, slow] the_programs_profiler_works_and_is_given_as_the_reason,
        #[shared] looking_for_a_profiler_leaves_kernels_side_by_side,
        #[shared] a_second_copy_of_cupti_is_refused_and_named,
    ]
}

fn compile(cuprof: &Cuprof) -> Result<PathBuf> {
    gpu()?;
    if Command::new("cc").arg("--version").output().is_err() {
        return Err(NotRun::because("needs a C compiler"));
    }
    fs::write(cuprof.folder().join("program.c"), SOURCE)?;
    let mut compiler = Command::new("cc");
    stdout_of(
        compiler
            .current_dir(cuprof.folder())
            .args(["program.c", "-ldl", "-o", "program"]),
    )?;
    Ok(cuprof.folder().join("program"))
}

fn the_programs_profiler_works_and_is_given_as_the_reason() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (program, cupti) = (compile(&cuprof)?, Library::load()?.path());
    let started = Some("the program started a profiler of its own");
    let was_in_use = Some("had already used CUPTI when CUDA started");
    let cases = [
        ("never", None),
        ("after", started),
        ("stored", started),
        ("traces-before", was_in_use),
        ("copies-before", was_in_use),
        ("waits-before", was_in_use),
        ("enables-before", was_in_use),
        ("ids-before", was_in_use),
        ("before", was_in_use),
    ];
    for (when, reason) in cases {
        let printed = stdout_of(cuprof.record(&[])?.arg(&program).arg(when).arg(cupti))?;
        assert_eq!(printed, "0\n", "{when}");
        let report = cuprof.report(&[])?;
        match reason {
            Some(reason) => report.assert_incomplete(reason),
            None => assert_eq!(report.0["complete"], true, "{report}"),
        }
    }
    Ok(())
}

/// cuprof looks only if CUPTI is loaded already. The first of the two kernels waits for the second.
fn looking_for_a_profiler_leaves_kernels_side_by_side() -> Result<()> {
    let (program, cuprof) = (super::nvcc::program()?, Cuprof::new()?);
    let preload = format!("LD_PRELOAD={}", Library::load()?.path().display());
    let mut command = cuprof.record(&[])?;
    stdout_of(
        command
            .args(["timeout", "20", "env", &preload])
            .arg(program)
            .arg("collective"),
    )?;
    let report = cuprof.report(&[])?;
    report.assert_whole();
    report.row("kernels", "ncclDevKernel_Wait")?;
    report.row("calls", "cudaLaunchKernel").map(drop)
}

/// Alone, the program shows that CUPTI 13.0 never makes way for a second copy.
fn a_second_copy_of_cupti_is_refused_and_named() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let (program, cupti) = (compile(&cuprof)?, Library::load()?.path());
    let copy = cuprof.folder().join("libcupti-copy.so");
    fs::copy(cupti, &copy)?;
    if Library::load()?.version() == Version::new(13, 0) {
        let mut alone = Command::new(&program);
        assert_eq!(
            stdout_of(alone.arg("two-copies").arg(cupti).arg(&copy))?,
            REFUSED
        );
    }

    let printed = stdout_of(cuprof.record(&[])?.arg(&program).arg("after").arg(&copy))?;
    assert_eq!(printed, REFUSED);
    let report = cuprof.report(&[])?;
    report.assert_complete_with_warning("loaded a second CUPTI");
    assert_eq!(report.rows("copies")[0]["bytes"], 4096, "{report}");
    Ok(())
}
