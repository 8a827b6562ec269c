//! Tests that the libraries work where users get them: as packages, and from git.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fixtures::{Release, cargo, stdout_of, workspace};

use crate::new::{Source, write_crate};

const LIBRARIES: [&str; 2] = ["cupti-sys", "cupti-safe"];

pub fn test() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    from_packages(scratch.path())?;
    println!("a new crate runs with the packaged libraries");
    from_git(scratch.path())?;
    println!("a new crate runs with the libraries from git");
    Ok(())
}

fn from_packages(scratch: &Path) -> Result<()> {
    let (target, mut package) = (scratch.join("target"), cargo("package"));
    package.args(LIBRARIES.map(|name| format!("--package={name}")));
    package.args(["--locked", "--allow-dirty", "--target-dir"]);
    ensure!(package.arg(&target).status()?.success(), "packaging failed");

    let [sys, safe] = LIBRARIES.map(|name| format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    for name in [&sys, &safe] {
        let (archive, mut tar) = (format!("target/package/{name}.crate"), Command::new("tar"));
        stdout_of(tar.current_dir(scratch).args(["-xzf", &archive]))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            let is_there = scratch.join(name).join(file).is_file();
            ensure!(is_there, "{name} has no {file}");
        }
    }
    // The packaged cupti-safe asks the registry for cupti-sys.
    let patch = format!("--config=patch.crates-io.cupti-sys.path='../{sys}'");
    let source = Source::Path(scratch.join(safe));
    use_from_a_new_crate(&scratch.join("from-packages"), &source, &[&patch])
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
    git("--work-tree=. add Cargo.toml cupti-sys cupti-safe examples fixtures xtask LICENSE-*")?;
    git("--work-tree=. commit --no-gpg-sign --no-verify --message=Test")?;
    let source = Source::Git {
        url: format!("file://{}", repository.display()),
        rev: git("rev-parse HEAD")?.trim_end().to_owned(),
    };
    use_from_a_new_crate(&scratch.join("from-git"), &source, &[])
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
