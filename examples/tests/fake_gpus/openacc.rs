use std::fs;
use std::process::Command;

use anyhow::Result;
use fixtures::{Case, NotRun, Release, assert_contains, compile_library, error_of, no_loss};
use serde_json::{Value, json};

use crate::examples::{example, json_of};

/// A program with a runtime that is not GCC's. The fake CUPTI plays the rest.
const BUILT_BY_NVC: &str = r#"
#include <dlfcn.h>
extern "C" {
void acc_prof_register() {}
void acc_prof_unregister() {}
void acc_prof_lookup() {}
}
int main() {
    reinterpret_cast<void (*)()>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "fakeRunOpenAccRegion"))();
}
"#;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["openacc":
        cuptis_records_give_the_same_regions,
        gccs_runtime_reports_its_regions_and_the_host_is_blamed,
        with_no_compiler_the_package_is_named,
        a_wrong_program_is_named,
    ]
}

fn openacc_trace() -> Result<Command> {
    example(
        "openacc_trace",
        Release::DEFAULT,
        &[("ACC_DEVICE_TYPE", "host")],
    )
}

fn running(source: &str, folder: &tempfile::TempDir) -> Result<Command> {
    let (program, mut command) = (folder.path().join("program.so"), openacc_trace()?);
    compile_library(source, &[], &program)?;
    command.arg("--program").arg(program);
    Ok(command)
}

fn cuptis_records_give_the_same_regions() -> Result<()> {
    let report = json_of(&mut running(BUILT_BY_NVC, &tempfile::tempdir()?)?)?;
    let kernel = json!({"kind": "kernel", "name": "main_12_gpu", "bytes": null, "gpu_ns": 2000});
    let region = json!({"kind": "compute region", "line": 12, "host_ns": 500, "work": [kernel]});
    assert_eq!(
        report,
        json!({"runtime": "NVIDIA", "regions": [region], "loss": no_loss()})
    );
    Ok(())
}

fn gccs_runtime_reports_its_regions_and_the_host_is_blamed() -> Result<()> {
    if !fixtures::has_gcc_offloading() || Command::new("nvc").output().is_ok() {
        return Err(NotRun::because(
            "needs the package gcc-offload-nvptx, and no nvc",
        ));
    }
    let output = openacc_trace()?.arg("--json").output()?;
    assert_contains(
        &String::from_utf8(output.stderr)?,
        "regions fell back to the host",
    );
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let kinds = report["regions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|region| &region["kind"]);
    let compute = "compute region";
    let expected = [
        "enter data",
        compute,
        compute,
        "update",
        compute,
        compute,
        compute,
        compute,
        "exit data",
    ];
    assert_eq!(
        kinds
            .filter(|&kind| kind != "device init")
            .collect::<Vec<_>>(),
        expected
    );

    let source = tempfile::NamedTempFile::with_suffix(" it's.c")?;
    // This program has only data, and a function whose name libc has too.
    let program = "int ran; void sync(void) { ran = 1; }\n\
        int main(void) { sync();\n#pragma acc enter data copyin(ran)\n return !ran; }";
    fs::write(&source, program)?;
    let error = error_of(openacc_trace()?.arg("--source").arg(source.path()))?;
    assert_contains(&error, "regions fell back to the host");

    fs::write(&source, "int main(void) { return oops; } // \x1b[2J")?;
    let error = error_of(openacc_trace()?.arg("--source").arg(source.path()))?;
    assert_contains(&error, "gcc cannot build");
    assert!(error.contains("oops") && !error.contains('\x1b'), "{error}");
    Ok(())
}

fn with_no_compiler_the_package_is_named() -> Result<()> {
    assert_contains(
        &error_of(openacc_trace()?.env("PATH", "/nowhere"))?,
        "apt install gcc gcc-offload-nvptx",
    );
    Ok(())
}

fn a_wrong_program_is_named() -> Result<()> {
    let folder = tempfile::tempdir()?;
    assert_contains(
        &error_of(&mut running("int main() {}", &folder)?)?,
        "no OpenACC runtime is loaded",
    );
    assert_contains(&error_of(&mut running("", &folder)?)?, "has no `main`");
    assert_contains(
        &error_of(openacc_trace()?.args(["--program", "Cargo.toml"]))?,
        "as a shared library",
    );
    assert_contains(
        &error_of(openacc_trace()?.args(["--source", "none.c"]))?,
        "there is no file",
    );
    Ok(())
}
