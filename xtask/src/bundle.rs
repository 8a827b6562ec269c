//! Builds the GPU bundle: `cuprof`, its benchmark, the examples, their tests, the book's output
//! and `run.sh`.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fixtures::{cargo, stdout_of, workspace};
use serde_json::Value;

use crate::{driver_sys, openacc};

const ARCHIVE: &str = "gpu-bundle.tar.xz";
/// The programs have much of their code in common. A dictionary that spans them stores it once.
const COMPRESSOR: &str = "xz --lzma2=preset=2,dict=64MiB";
const BUILD_FLAGS: [&str; 2] = [
    "--profile=bundle",
    "--message-format=json-render-diagnostics",
];
const SIZE_LIMIT_MIB: f64 = 30.0;

pub fn build() -> Result<()> {
    let target = workspace().join("target");
    let bundle = target.join("gpu-bundle");
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }

    let (mut programs, mut driver_sys_test) = (build_with_examples(), build_with_examples());
    programs.args(["--bins", "--examples", "--test=gpu", "--bench=gpu_time"]);
    // This test's feature links libcuda, which the other programs must not need.
    driver_sys::select(driver_sys_test.arg("--package=cupti-safe"))?;
    // Built with the others, cuprof would get their features, and differ from an installed one.
    let mut cuprof = cargo("build");
    cuprof.arg("--package=cuprof");
    for build in [&mut programs, &mut driver_sys_test, &mut cuprof] {
        build.args(BUILD_FLAGS);
    }
    for mut cargo in [programs, driver_sys_test, cuprof, build_with_lines()] {
        let output = cargo.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the build failed");
        for line in String::from_utf8(output.stdout)?.lines() {
            let message: Value = serde_json::from_str(line)?;
            if let Some((built, place)) = place_in_bundle(&message) {
                let place = bundle.join(place);
                fs::create_dir_all(place.parent().context("no folder")?)?;
                fs::copy(built, place)?;
            }
        }
    }
    openacc::build_into(&bundle.join("examples"))?;
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(workspace().join("book/src/output"));
    stdout_of(copy.arg(&bundle))?;
    fs::copy(
        workspace().join("scripts/run-bundle.sh"),
        bundle.join("run.sh"),
    )?;

    let mut tar = Command::new("tar");
    tar.current_dir(&target)
        .args(["--use-compress-program", COMPRESSOR]);
    stdout_of(tar.args(["-cf", ARCHIVE, "gpu-bundle"]))?;
    let mib = fs::metadata(target.join(ARCHIVE))?.len() as f64 / f64::from(1 << 20);
    println!("wrote target/gpu-bundle/ and target/{ARCHIVE} ({mib:.1} MiB)");
    ensure!(
        mib < SIZE_LIMIT_MIB,
        "the bundle must stay under {SIZE_LIMIT_MIB} MiB"
    );
    Ok(())
}

/// Returns a `cargo build` with the packages and features of the bundle's examples. Builds that
/// select the same ones share their dependencies.
fn build_with_examples() -> Command {
    let mut build = cargo("build");
    build.args(["--package=cupti-examples", "--package=overhead"]);
    build.arg("--features=cupti-examples/criterion");
    build
}

/// Returns a second build of the one example that reads its own symbols and lines.
fn build_with_lines() -> Command {
    let mut build = cargo("rustc");
    build.args([
        "--package=cupti-examples",
        "--features=criterion",
        "--example=launch_stacks",
    ]);
    build
        .args(BUILD_FLAGS)
        .args(["--", "-Cdebuginfo=1", "-Cstrip=none"]);
    build
}

/// Returns a program's file and its place in the bundle, if cargo's message is about a program
/// that the bundle needs.
fn place_in_bundle(message: &Value) -> Option<(&str, String)> {
    let name = message["target"]["name"].as_str()?;
    let place = match (message["target"]["kind"][0].as_str()?, name) {
        ("example", _) if message["executable"].is_null() => format!("examples/lib{name}.so"),
        ("example" | "bench", _) => format!("examples/{name}"),
        ("test", "gpu" | "cuda_driver_sys") => format!("tests/{name}"),
        ("bin", "cuprof" | "overhead") => name.to_owned(),
        _ => return None,
    };
    Some((message["filenames"][0].as_str()?, place))
}
