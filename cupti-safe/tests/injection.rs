//! An injected tool, in the scripted program under the fake CUPTI.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::{fs, io};

use anyhow::Result;
use fixtures::{Fake, assert_contains, compile_library, reset_signals, scripted_program};

fn injected(script: &str) -> Result<Command> {
    let tool = fixtures::example("libinjected_tool.so")?;
    let mut command = Command::new(scripted_program());
    command
        .args(script.split_whitespace())
        .env("RUST_BACKTRACE", "0");
    command
        .env("CUDA_INJECTION64_PATH", &tool)
        .env("NVTX_INJECTION64_PATH", &tool);
    Fake::select_for_injection(&mut command)?;
    reset_signals(&mut command);
    Ok(command)
}

/// Returns the program's status and its stdout, and what the tool printed.
fn run(command: &mut Command) -> Result<(ExitStatus, String, String)> {
    let folder = tempfile::tempdir()?;
    let output = command.current_dir(&folder).output()?;
    Ok((
        output.status,
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    ))
}

fn printed(script: &str) -> Result<String> {
    let (status, _, printed) = run(&mut injected(script)?)?;
    assert!(status.success(), "{script}: {status}\n{printed}");
    Ok(printed)
}

fn ranges_of_kernels(script: &str) -> Result<Vec<String>> {
    let printed = printed(script)?;
    assert!(printed.ends_with("lost: nothing\n"), "{printed}");
    let ranges = printed
        .lines()
        .filter_map(|line| line.strip_prefix("kernel in "));
    Ok(ranges.map(String::from).collect())
}

#[test]
fn the_tool_finishes_once_however_the_program_ends() -> Result<()> {
    for (ending, code, signal) in [
        ("", Some(0), None),
        ("exit 3", Some(3), None),
        ("_exit 4", Some(4), None),
        ("quick_exit 5", Some(5), None),
        ("exec", Some(0), None),
        ("raise 2", None, Some(2)),
        ("expect-default 15 raise 15", None, Some(15)),
        (
            "fork exit 0 parent wait fork _exit 0 parent wait fork exec parent wait",
            Some(0),
            None,
        ),
    ] {
        let (status, _, printed) = run(&mut injected(&format!("init launch 1 a 9 {ending}"))?)?;
        assert_eq!((status.code(), status.signal()), (code, signal), "{ending}");
        assert_eq!(printed, "kernel in (no range)\nlost: nothing\n", "{ending}");
    }
    Ok(())
}

#[test]
fn an_exec_of_a_missing_file_changes_nothing_and_another_failure_is_reported() -> Result<()> {
    assert_eq!(
        ranges_of_kernels("init exec-with execv missing launch 1 a 9")?.len(),
        1
    );
    assert_eq!(
        printed("init exec-empty launch 1 a 9")?,
        "lost: nothing\ninjected_tool: exec has failed, and the program runs on untraced\n"
    );
    Ok(())
}

#[test]
fn a_tool_that_fails_or_panics_leaves_the_program_alone() -> Result<()> {
    for (method, context) in [
        ("start", "the program runs untraced"),
        ("finish", "cannot finish"),
    ] {
        for variable in ["FAIL_IN", "PANIC_IN"] {
            let mut command = injected("init push a launch 1 a 9 pop say done exit 7")?;
            let (status, stdout, printed) = run(command.env(variable, method))?;
            assert_eq!((status.code(), stdout.as_str()), (Some(7), "done\n"));
            assert_contains(&printed, &format!("injected_tool: {context}: "));
            assert_contains(&printed, "as asked");
        }
    }
    Ok(())
}

#[test]
fn a_report_to_a_closed_pipe_does_not_end_the_program() -> Result<()> {
    for method in ["start", "finish"] {
        let (_, writer) = io::pipe()?;
        let mut command = injected("init launch 1 a 9 exit 7")?;
        let status = command.env("FAIL_IN", method).stderr(writer).status()?;
        assert_eq!(status.code(), Some(7), "{method}: {status}");
    }
    Ok(())
}

#[test]
fn each_way_to_name_a_range_reaches_the_trace() -> Result<()> {
    let expected = [
        "wide é",
        "started",
        "no domain",
        "unicode",
        "registered",
        "(no range)",
    ];
    assert_eq!(ranges_of_kernels("init all-of-nvtx")?, expected);
    let by_payload =
        ["inline", "pointer", "registered", "schema"].map(|name| [name, name, "(no range)"]);
    assert_eq!(
        ranges_of_kernels("init payload-ranges")?,
        by_payload.concat()
    );
    let nccl = "init push-in NCCL setup launch 1 a 9 pop-payload NCCL launch 1 a 9";
    assert_eq!(ranges_of_kernels(nccl)?, ["setup", "(no range)"]);
    Ok(())
}

#[test]
fn ranges_and_names_from_before_cuda_started_are_kept() -> Result<()> {
    let script = "name-thread main push over pop push job init push step launch 1 a 9";
    assert_eq!(
        printed(script)?,
        "named main\nkernel in job/step\nlost: nothing\n"
    );
    Ok(())
}

#[test]
fn a_child_that_was_forked_before_cuda_started_has_a_tool_of_its_own() -> Result<()> {
    let script = "push parent's fork push child's init launch 1 a 9 exit 0 parent wait";
    assert_eq!(ranges_of_kernels(script)?, ["child's"]);
    assert_eq!(
        ranges_of_kernels("init fork-under-fire launch 1 a 9")?.len(),
        1
    );
    Ok(())
}

#[test]
fn the_values_of_a_payload_are_read_exactly() -> Result<()> {
    let expected = "\
        all: small=-3 wide=18446744073709551615 name=\"abc\" shape=[2, 3, 5] half=0.5 text=\"far\" nan=NaN nested=unknown after=unknown\n\
        Some(ff00ff00) 4 Some(Signed(-9))\n\
        lost: nothing\n";
    assert_eq!(printed("init payload-values")?, expected);
    Ok(())
}

#[test]
fn a_missing_nvtx_variable_is_named() -> Result<()> {
    let mut command = injected("init push step launch 1 a 9")?;
    let (_, _, printed) = run(command.env_remove("NVTX_INJECTION64_PATH"))?;
    assert_contains(&printed, "injected_tool: NVTX_INJECTION64_PATH is not set");
    Ok(())
}

#[test]
fn a_tool_that_runs_out_of_time_is_named() -> Result<()> {
    for ending in ["_exit 0", "exec"] {
        let (status, _, printed) =
            run(injected(&format!("init {ending}"))?.env("HANG_IN", "finish"))?;
        assert!(status.success(), "{ending}");
        assert_contains(
            &printed,
            "injected_tool: the process is ending before the tool has finished",
        );
    }
    Ok(())
}

#[test]
fn a_signal_handler_may_end_the_program_inside_an_nvtx_call() -> Result<()> {
    for ending in ["exit", "_exit", "exec"] {
        let printed = printed(&format!("init launch 1 a 9 end-inside-nvtx push {ending}"))?;
        assert_eq!(
            printed, "kernel in (no range)\nlost: dropped records: unknown\n",
            "{ending}"
        );
    }
    Ok(())
}

/// The loader's lock is held while the constructor runs.
#[test]
fn a_librarys_constructor_may_end_the_program() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let library = folder.path().join("exits.so");
    compile_library(
        "#include <cstdlib>\nint never = (exit(0), 0);",
        &[],
        &library,
    )?;
    let script = format!("init launch 1 a 9 load {} exit 1", library.display());
    assert_eq!(ranges_of_kernels(&script)?, ["(no range)"]);

    // The tool also finishes if its threads are slow to take the loader's lock as they start.
    let slow_threads = folder.path().join("slow_threads.so");
    let source = r#"
        #include <dlfcn.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        extern "C" int __cxa_thread_atexit_impl(void *destructor, void *object, void *module) {
            if (syscall(SYS_gettid) != getpid()) usleep(20000);
            auto real = (decltype(&__cxa_thread_atexit_impl))dlsym(RTLD_NEXT, __func__);
            return real(destructor, object, module);
        }"#;
    compile_library(source, &[], &slow_threads)?;
    let (_, _, printed) = run(injected(&script)?.env("LD_PRELOAD", slow_threads))?;
    assert!(printed.ends_with("lost: nothing\n"), "{printed}");
    Ok(())
}

#[test]
fn the_tools_own_code_may_finish_the_tool() -> Result<()> {
    // If `finish_now` waited for itself, `_exit` would give up on the tool, and say so.
    for method in ["start", "handler", "finish"] {
        let mut command = injected("init launch 1 a 9 _exit 0")?;
        let (status, _, printed) = run(command.env("FINISH_IN", method))?;
        assert!(status.success(), "{method}");
        assert!(printed.ends_with("lost: nothing\n"), "{method}: {printed}");
    }
    Ok(())
}

#[test]
fn a_report_stays_out_of_a_file_that_has_taken_stderrs_number() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (library, data) = (folder.path().join("opens.so"), folder.path().join("data"));
    let source = r#"
        #include <fcntl.h>
        #include <unistd.h>
        long written = (close(2), open("data", O_WRONLY | O_CREAT | O_CLOEXEC, 0600), write(2, "own", 3));"#;
    compile_library(source, &[], &library)?;
    let status = injected("init launch 1 a 9 load ./opens.so")?
        .current_dir(&folder)
        .status()?;
    assert!(status.success());
    assert_eq!(fs::read_to_string(data)?, "own");
    Ok(())
}
