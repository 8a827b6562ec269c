//! Builds the GPU bundle: `cuprof`, its benchmark, the examples, their tests, the book's output
//! and `run.sh`.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fixtures::{cargo, stdout_of, workspace};
use serde_json::Value;

use crate::{driver_sys, openacc};

const SIZE_LIMIT_MIB: f64 = 30.0;

pub fn build() -> Result<()> {
    let target = workspace().join("target");
    let bundle = target.join("gpu-bundle");
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }

    let (mut examples, mut interop) = (cargo("build"), cargo("build"));
    examples.args(["--package=cupti-examples", "--features=criterion"]);
    examples.args(["--examples", "--test=gpu", "--bench=gpu_time"]);
    driver_sys::select(&mut interop)?;
    // Built with the others, cuprof would get their features, and differ from an installed one.
    let (mut cuprof, mut overhead) = (cargo("build"), cargo("build"));
    cuprof.arg("--package=cuprof");
    overhead.args(["--package=overhead", "--bins", "--examples"]);
    for mut cargo in [examples, interop, cuprof, overhead] {
        cargo.args([
            "--profile=bundle",
            "--message-format=json-render-diagnostics",
        ]);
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
    stdout_of(
        tar.current_dir(&target)
            .args(["-czf", "gpu-bundle.tar.gz", "gpu-bundle"]),
    )?;
    let mib = fs::metadata(target.join("gpu-bundle.tar.gz"))?.len() as f64 / f64::from(1 << 20);
    println!("wrote target/gpu-bundle/ and target/gpu-bundle.tar.gz ({mib:.1} MiB)");
    ensure!(
        mib < SIZE_LIMIT_MIB,
        "the bundle must stay under {SIZE_LIMIT_MIB} MiB"
    );
    Ok(())
}

/// If one of cargo's messages is about a program that the bundle needs: its file,
/// and where it goes.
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
