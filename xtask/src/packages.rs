//! Packages the libraries and `cuprof`, and tests that they work where users get them: as packages, and from git.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fixtures::{Libcuda, Machine, Release, cargo_outside, stdout_of, workspace};

use crate::metadata;
use crate::new::{Source, write_crate};

pub fn test() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    from_packages(scratch.path())?;
    println!("from the packages, a new crate runs and cuprof installs");
    from_git(scratch.path())?;
    println!("from git, a new crate runs and cuprof installs");
    Ok(())
}

/// Returns the version of each member of the workspace that may be published, by its name.
fn published_versions() -> Result<BTreeMap<String, String>> {
    let mut versions = BTreeMap::new();
    for member in metadata::members()? {
        if member["publish"].is_null() {
            let text = |field| member[field].as_str().context(field).map(str::to_owned);
            versions.insert(text("name")?, text("version")?);
        }
    }
    Ok(versions)
}

/// Returns a cargo command that builds in `scratch`. Packaging and both installs of cuprof share
/// that folder. It has to be new for each run: cargo takes the packages for a registry's, and
/// would not rebuild one that has changed and kept its version.
fn cargo_in(scratch: &Path, subcommand: &str) -> Command {
    let mut cargo = cargo_outside(subcommand);
    cargo.env("CARGO_TARGET_DIR", scratch.join("target"));
    cargo
}

/// Writes the package of each published crate to `target/package`.
pub fn build() -> Result<()> {
    let (scratch, folder) = (tempfile::tempdir()?, workspace().join("target/package"));
    package_with(&mut cargo_in(scratch.path(), "package"))?;
    fs::create_dir_all(&folder)?;
    for (name, version) in published_versions()? {
        let archive = format!("{name}-{version}.crate");
        fs::copy(
            scratch.path().join("target/package").join(&archive),
            folder.join(&archive),
        )?;
    }
    Ok(())
}

fn package_with(package: &mut Command) -> Result<()> {
    let names = published_versions()?.into_keys();
    package.args(names.map(|name| format!("--package={name}")));
    ensure!(
        package.arg("--locked").status()?.success(),
        "packaging failed"
    );
    Ok(())
}

fn from_packages(scratch: &Path) -> Result<()> {
    let versions = published_versions()?;
    package_with(cargo_in(scratch, "package").arg("--allow-dirty"))?;

    // The packages would ask the registry for each other, so each is patched in.
    let mut patches = Vec::new();
    let folder_of = |name: &str| scratch.join(format!("{name}-{}", versions[name]));
    for (name, version) in &versions {
        let archive = format!("target/package/{name}-{version}.crate");
        stdout_of(
            Command::new("tar")
                .current_dir(scratch)
                .args(["-xzf", &archive]),
        )?;
        let folder = folder_of(name);
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(folder.join(file).is_file(), "{name} has no {file}");
        }
        patches.push(format!("--config=patch.crates-io.{name}.path={folder:?}"));
    }
    let source = Source::Path(folder_of("cupti-safe"));
    use_from_a_new_crate(&scratch.join("from-packages"), &source, &patches)?;
    let mut install = cargo_in(scratch, "install");
    install_cuprof(install.args(patches).arg("--path").arg(folder_of("cuprof")))
}

/// Uses a repository that is made for the purpose, so that it has what is not yet committed.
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
    install_cuprof(cargo_in(scratch, "install").args(["--git", &url, "cuprof"]))?;
    let rev = git("rev-parse HEAD")?.trim_end().to_owned();
    use_from_a_new_crate(&scratch.join("from-git"), &Source::Git { url, rev }, &[])
}

/// Installs cuprof, and checks that it loads as a library and reports where there is no CUDA.
fn install_cuprof(install: &mut Command) -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    install
        .current_dir(machine.home())
        .arg("--debug")
        .arg("--root")
        .arg(machine.home());
    stdout_of(install)?;

    let cuprof = || machine.command(machine.home().join("bin/cuprof"));
    let checks = String::from_utf8(cuprof()?.arg("doctor").output()?.stdout)?;
    ensure!(checks.contains("injection  yes"), "{checks}");
    let sample = workspace().join("cuprof/samples/train.cuprof");
    let report = stdout_of(cuprof()?.arg("report").arg(sample))?;
    ensure!(report.contains("NVIDIA H100"), "{report}");
    Ok(())
}

fn use_from_a_new_crate(folder: &Path, source: &Source, flags: &[String]) -> Result<()> {
    write_crate("cupti_query", folder, source)?;
    let mut run = cargo_outside("run");
    run.current_dir(folder).args(flags);
    Release::DEFAULT.select(&mut run)?;
    let output = stdout_of(&mut run)?;
    ensure!(output.contains("GH100 has 3650 metrics"), "{output}");
    Ok(())
}
