//! A real Python under cuprof, with the fake CUPTI.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use fixtures::{Cuprof, Fake, NotRun, cases, stdout_of};
use nix::libc::{SIGINT, SIGTERM};
use serde_json::json;

fn main() -> ExitCode {
    fixtures::run_cases(cases![python_ends_as_it_would_have_and_loses_nothing])
}

fn python_ends_as_it_would_have_and_loses_nothing() -> Result<()> {
    if stdout_of(Command::new("python3").arg("--version")).is_err() {
        return Err(NotRun::because("needs python3"));
    }
    for (ending, signal) in [
        ("normally", None),
        ("underscore_exit", None),
        ("terminated", Some(SIGTERM)),
        ("keyboard_interrupt", Some(SIGINT)),
        ("handler_passes_it_on", Some(SIGTERM)),
        ("handler_is_taken_back", Some(SIGTERM)),
        ("another_thread_exits_meanwhile", Some(SIGTERM)),
        ("signal_is_ignored", None),
    ] {
        let cuprof = Cuprof::new()?;
        let mut command = cuprof.record(&[])?;
        Fake::select_for_injection(&mut command)?;
        let program = include_str!("programs/ending.py");
        let output = command.args(["python3", "-c", program, ending]).output()?;
        let expected = (signal.is_none(), signal);
        let status = (output.status.success(), output.status.signal());
        assert_eq!(status, expected, "{ending}: {output:?}");
        let counts = cuprof.report(&[])?.column("kernels", "count");
        assert_eq!(counts, json!([80]), "{ending}");
    }
    Ok(())
}
