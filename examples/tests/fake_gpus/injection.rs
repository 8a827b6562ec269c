//! `trace_injection`, loaded as the driver would load it.

use std::env;
use std::ffi::c_int;
use std::process::{self, Command};

use anyhow::Result;
use cudarc::driver::CudaContext;
use fixtures::{Case, Fake, Release, cases, no_loss};
use serde_json::{Value, json};

use crate::work::launch;

/// This flag makes this program the one that is traced.
pub const PROGRAM_FLAG: &str = "--injected";

pub fn cases() -> Vec<Case> {
    cases!["injection":
        it_reports_once_at_exit_and_the_status_is_the_programs,
        a_profiler_that_took_over_is_not_called_at_exit,
    ]
}

pub fn program() -> Result<()> {
    unsafe extern "C" {
        fn fork() -> c_int;
        fn wait(status: *mut c_int) -> c_int;
    }
    // SAFETY: the library is the example, whose function has this type. It stays loaded.
    unsafe {
        let library = libloading::Library::new(fixtures::example("libtrace_injection.so")?)?;
        assert_eq!(
            library.get::<extern "C" fn() -> c_int>("InitializeInjection")?(),
            1
        );
        std::mem::forget(library);
    }
    let context = CudaContext::new(0)?;
    (0..1000).try_for_each(|_| launch(&context, 1000))?;

    if env::args().any(|argument| argument == "with another profiler") {
        Fake::controls()?.call("fakeTakeOver");
        launch(&context, 1000)?;
    }

    let mut status = -1;
    // SAFETY: the child only exits, and `status` is a place for how it did.
    unsafe {
        if fork() == 0 {
            process::exit(0);
        }
        wait(&mut status);
    }
    assert_eq!(status, 0);
    process::exit(7)
}

fn it_reports_once_at_exit_and_the_status_is_the_programs() -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(PROGRAM_FLAG).env("TRACE_INJECTION_JSON", "1");
    Fake::select_for_measuring(Release::DEFAULT, &mut command)?;
    let output = command.output()?;
    assert_eq!(
        (output.status.code(), output.stdout.len()),
        (Some(7), 0),
        "{output:?}"
    );
    let report: Value = serde_json::from_slice(&output.stderr)?;
    assert_eq!(
        report["kernels"],
        json!([{"name": "", "count": 1000, "gpu_ns": 1_000_000}])
    );
    assert_eq!(report["loss"], no_loss());
    Ok(())
}

fn a_profiler_that_took_over_is_not_called_at_exit() -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    Fake::select_for_measuring(Release::DEFAULT, &mut command)?;
    let output = command
        .args([PROGRAM_FLAG, "with another profiler"])
        .output()?;
    assert_eq!(output.status.code(), Some(7), "{output:?}");
    Ok(())
}
