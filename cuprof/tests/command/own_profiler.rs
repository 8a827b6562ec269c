//! A program that starts a profiler of its own.

use std::fs;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, compile, compile_library, stdout_of};
use serde_json::json;

use crate::{run, scripted, text};

const STEPPED_ASIDE: &str = "the program started a profiler of its own";

fn fake_of(command: &Command) -> String {
    let variable = command.get_envs().find(|(name, _)| *name == "CUPTI_PATH");
    variable
        .and_then(|(_, path)| path)
        .unwrap()
        .display()
        .to_string()
}

#[test]
fn it_gets_the_subscription_and_what_came_before_is_kept() -> Result<()> {
    for flags in [&[][..], &["--profiler-api"], &["--duration", "600"]] {
        let (output, report) = run(flags, "init start launch 5 a 9 subscribe launch 1 b 9")?;
        assert_eq!(text(&output.stdout), "0\n", "{flags:?}");
        report.assert_incomplete(STEPPED_ASIDE);
        assert_eq!(report.column("kernels", "count"), json!([5]));
        assert_eq!(report.0["loss"]["dropped_records"], 0);
    }
    Ok(())
}

/// As JAX does, these programs open CUPTI themselves before CUDA starts.
#[test]
fn so_does_a_program_that_has_stored_the_functions_address() -> Result<()> {
    let (output, report) = run(&[], "look-up-subscribe init launch 5 a 9 subscribe")?;
    assert_eq!(text(&output.stdout), "0\n");
    report.assert_incomplete(STEPPED_ASIDE);
    assert_eq!(report.column("kernels", "count"), json!([5]));
    Ok(())
}

#[test]
fn a_program_that_only_opens_cupti_is_recorded_in_full() -> Result<()> {
    let script = "look-up-subscribe init fork subscribe _exit 0 parent wait memory mapped-twice";
    let (output, report) = run(&[], script)?;
    // The child has a copy of its parent's subscription.
    assert_eq!(text(&output.stdout), "39\n");
    assert_eq!(report.0["complete"], true, "{report}");
    assert_eq!(report.column("memory", "peak_bytes"), json!([256 << 20]));
    Ok(())
}

/// Once kernels have been traced one at a time, a PyTorch job takes about 90 MiB more.
#[test]
fn looking_for_a_profiler_never_has_kernels_traced_one_at_a_time() -> Result<()> {
    let script = "look-up-subscribe init launch 5 a 9 expect-never-serial";
    let (output, report) = run(&[], script)?;
    assert!(output.status.success(), "{output:?}");
    report.assert_whole();
    Ok(())
}

/// As PyTorch is, this program is bound to CUPTI's functions before CUDA starts.
#[test]
fn so_does_a_program_that_is_linked_to_cupti() -> Result<()> {
    let source = r#"
        #include <cstdlib>
        #include <dlfcn.h>
        extern "C" int cuptiSubscribe(void **, void (*)(), void *);
        extern "C" void fakeExpectNoKinds();
        int main() {
            void *handle, *injected = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
            reinterpret_cast<void (*)()>(dlsym(injected, "InitializeInjection"))();
            int status = cuptiSubscribe(&handle, [] {}, nullptr);
            return fakeExpectNoKinds(), status;
        }"#;
    let cuprof = Cuprof::new()?;
    let (mut command, program) = (cuprof.record(&[])?, cuprof.folder().join("program"));
    fixtures::Fake::select_for_injection(&mut command)?;
    let fake = fake_of(&command);
    let search_path = format!(
        "-Wl,-z,now,-rpath,{}",
        fake.trim_end_matches("/libcupti.so")
    );
    compile(source, &[fake, search_path], &program)?;
    stdout_of(command.arg(program))?;
    cuprof.report(&[])?.assert_incomplete(STEPPED_ASIDE);
    Ok(())
}

/// The loader's lock is held while the constructor runs.
#[test]
fn so_does_a_librarys_constructor() -> Result<()> {
    let source = r#"
        #include <cstdio>
        #include <cstdlib>
        #include <dlfcn.h>
        void *handle, *function = dlsym(dlopen(getenv("CUPTI_PATH"), RTLD_NOW), "cuptiSubscribe");
        int said = printf("%d\n", reinterpret_cast<int (*)(void **, void (*)(), void *)>(function)(&handle, [] {}, nullptr));"#;
    let cuprof = Cuprof::new()?;
    compile_library(source, &[], &cuprof.folder().join("tool.so"))?;
    for flags in [&[][..], &["--duration", "600"]] {
        let mut command = scripted(&cuprof, flags, "init launch 5 a 9 load ./tool.so")?;
        assert_eq!(stdout_of(&mut command)?, "0\n", "{flags:?}");
        assert_eq!(cuprof.report(&[])?.column("kernels", "count"), json!([5]));
    }
    Ok(())
}

#[test]
fn one_that_runs_before_cuda_starts_keeps_the_records() -> Result<()> {
    // In the last case, CUPTI does not show whether it has been initialized.
    let unseen = "subscribe fail-once cuptiGetThreadIdType";
    for profiler in ["subscribe", "take-over", "system-thread-ids", unseen] {
        let (output, report) = run(&[], &format!("{profiler} init launch 5 a 9"))?;
        assert!(output.status.success(), "{output:?}");
        report.assert_incomplete("had already used CUPTI when CUDA started");
        assert!(report.rows("kernels").is_empty());
    }
    Ok(())
}

#[test]
fn one_that_only_enables_a_kind_before_cuda_starts_keeps_that_kind() -> Result<()> {
    let (copies, kernels) = (1, 10);
    for kind in [copies, kernels] {
        let script = format!("enable-kind {kind} init subscribe expect-kind {kind}");
        let (output, report) = run(&[], &script)?;
        assert!(output.status.success(), "{output:?}");
        report.assert_incomplete("had already used CUPTI when CUDA started");
    }
    Ok(())
}

#[test]
fn xla_finds_no_nvtx_tool_once_the_programs_profiler_runs() -> Result<()> {
    for (script, printed) in [
        ("show-xla-domain init show-xla-domain", "tool tool"),
        (
            "show-xla-domain init subscribe show-xla-domain",
            "tool 0 none",
        ),
        ("init subscribe show-xla-domain", "0 none"),
        (
            "show-xla-domain subscribe init show-xla-domain",
            "tool 0 none",
        ),
    ] {
        let (output, _) = run(&[], script)?;
        let lines: Vec<&str> = text(&output.stdout).lines().collect();
        assert_eq!(lines.join(" "), printed, "{script}");
    }
    Ok(())
}

#[test]
fn a_second_copy_of_cupti_is_named() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let mut command = scripted(
        &cuprof,
        &[],
        "init launch 1 a 9 load ./libcupti.so.12 launch 2 a 9",
    )?;
    fs::copy(fake_of(&command), cuprof.folder().join("libcupti.so.12"))?;
    stdout_of(&mut command)?;
    let report = cuprof.report(&[])?;
    report.assert_complete_with_warning("loaded a second CUPTI");
    assert_eq!(report.column("kernels", "count"), json!([3]));
    Ok(())
}

/// The stand-in for Proton subscribes to the CUPTI that it brings, which here does not even exist.
#[test]
fn tritons_profiler_is_given_the_cupti_that_is_attached() -> Result<()> {
    let proton = r#"
        #include <cstdio>
        #include <dlfcn.h>
        extern "C" void PyInit_libproton() {
            void *handle, *cupti = dlopen("/nowhere/libcupti.so", RTLD_NOW);
            auto subscribe = reinterpret_cast<int (*)(void **, void (*)(), void *)>(dlsym(cupti, "cuptiSubscribe"));
            printf("%d\n", cupti ? subscribe(&handle, [] {}, nullptr) : -1);
        }"#;
    let cuprof = Cuprof::new()?;
    compile_library(proton, &[], &cuprof.folder().join("libproton.so"))?;
    for script in [
        "python init import-proton",
        "python load ./libproton.so init import-proton",
    ] {
        assert_eq!(stdout_of(&mut scripted(&cuprof, &[], script)?)?, "0\n");
        cuprof.report(&[])?.assert_incomplete(STEPPED_ASIDE);
    }
    Ok(())
}
