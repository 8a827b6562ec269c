//! Tests that the libraries and `cuprof` work where users get them: as packages, and from git.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fixtures::{Libcuda, Machine, Release, cargo, stdout_of, workspace};

use crate::new::{Source, write_crate};

const PACKAGES: [&str; 3] = ["cupti-sys", "cupti-safe", "cuprof"];

pub fn test() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    from_packages(scratch.path())?;
    println!("from the packages, a new crate runs and cuprof installs");
    from_git(scratch.path())?;
    println!("from git, a new crate runs and cuprof installs");
    Ok(())
}

fn from_packages(scratch: &Path) -> Result<()> {
    let (target, mut package) = (scratch.join("target"), cargo("package"));
    package.args(PACKAGES.map(|name| format!("--package={name}")));
    package.args(["--locked", "--allow-dirty", "--target-dir"]);
    ensure!(package.arg(&target).status()?.success(), "packaging failed");

    let [sys, safe, cuprof] = PACKAGES.map(|name| format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    for name in [&sys, &safe, &cuprof] {
        let (archive, mut tar) = (format!("target/package/{name}.crate"), Command::new("tar"));
        stdout_of(tar.current_dir(scratch).args(["-xzf", &archive]))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            let is_there = scratch.join(name).join(file).is_file();
            ensure!(is_there, "{name} has no {file}");
        }
    }
    // Each package asks the registry for the one before it.
    let patch = |name: &str, folder: &str| {
        format!(
            "--config=patch.crates-io.{name}.path={:?}",
            scratch.join(folder)
        )
    };
    let patches = [patch("cupti-sys", &sys), patch("cupti-safe", &safe)];
    let source = Source::Path(scratch.join(safe));
    use_from_a_new_crate(&scratch.join("from-packages"), &source, &[&patches[0]])?;
    install_cuprof(
        cargo("install")
            .args(patches)
            .arg("--path")
            .arg(scratch.join(cuprof)),
    )
}

/// The repository is made for the purpose, so that it has what is not yet committed.
fn from_git(scratch: &Path) -> Result<()> {
    let repository = scratch.join("repository.git");
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.current_dir(workspace()).env("GIT_DIR", &repository);
        git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        stdout_of(git.args(arguments.split(' ')))
    };
    git("init --bare")?;
    git("--work-tree=. add --all")?;
    git("--work-tree=. commit --no-gpg-sign --no-verify --message=Test")?;
    let url = format!("file://{}", repository.display());
    install_cuprof(cargo("install").args(["--git", &url, "cuprof"]))?;
    let rev = git("rev-parse HEAD")?.trim_end().to_owned();
    use_from_a_new_crate(&scratch.join("from-git"), &Source::Git { url, rev }, &[])
}

/// The installed file has to load as a library, and to report where there is no CUDA.
fn install_cuprof(install: &mut Command) -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    install
        .current_dir(machine.home())
        .arg("--debug")
        .arg("--root")
        .arg(machine.home());
    stdout_of(install.env("CARGO_TARGET_DIR", workspace().join("target/copied")))?;

    let cuprof = || machine.command(machine.home().join("bin/cuprof"));
    let checks = String::from_utf8(cuprof()?.arg("doctor").output()?.stdout)?;
    ensure!(checks.contains("injection  yes"), "{checks}");
    let sample = workspace().join("cuprof/samples/train.cuprof");
    let report = stdout_of(cuprof()?.arg("report").arg(sample))?;
    ensure!(report.contains("NVIDIA H100"), "{report}");
    Ok(())
}

fn use_from_a_new_crate(folder: &Path, source: &Source, flags: &[&str]) -> Result<()> {
    write_crate("cupti_query", folder, source)?;
    let mut run = cargo("run");
    run.current_dir(folder).args(flags);
    run.env("CARGO_TARGET_DIR", workspace().join("target/copied"));
    Release::DEFAULT.select(&mut run)?;
    let output = stdout_of(&mut run)?;
    ensure!(output.contains("GH100 has 3650 metrics"), "{output}");
    Ok(())
}
