//! `install.sh` and `setup_env.sh`, as a newcomer runs them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::Result;
use fixtures::{
    Libcuda, Machine, NotRun, Release, assert_contains, error_of, stdout_of, workspace,
};

fn main() -> ExitCode {
    fixtures::run_cases(fixtures::cases![
        install_downloads_once_and_then_the_example_works,
        install_suits_the_driver,
        install_adds_counters_to_an_old_toolkit_where_the_driver_allows,
        install_refuses_what_a_download_would_not_mend,
        install_says_when_the_platform_has_no_cupti,
        a_wheel_with_the_wrong_hash_is_refused,
        setup_env_works_in_bash,
        setup_env_works_in_zsh,
    ])
}

/// A script runs cargo and pip, which have to find their files in the real home.
fn script(machine: &Machine, program: impl AsRef<Path>) -> Result<Command> {
    let mut command = machine.command(program.as_ref())?;
    command.env("HOME", env::var_os("HOME").unwrap_or_default());
    command.env("XDG_DATA_HOME", data_folder(machine));
    command.current_dir(machine.home());
    Ok(command)
}

fn data_folder(machine: &Machine) -> PathBuf {
    machine.home().join(".local/share")
}

fn install(machine: &Machine) -> Result<Command> {
    script(machine, workspace().join("install.sh"))
}

fn install_downloads_once_and_then_the_example_works() -> Result<()> {
    let machine = Machine::without_cupti(Libcuda::Absent)?;
    assert_contains(&stdout_of(&mut install(&machine)?)?, "CUPTI    13.0, ");
    let again = install(&machine)?.output()?;
    assert!(again.status.success() && again.stderr.is_empty());

    let mut query = machine.command(fixtures::example("cupti_query")?)?;
    assert_contains(
        &stdout_of(&mut query)?,
        "13.0, found through install.sh's folder",
    );

    // A damaged download is replaced.
    let folder = data_folder(&machine).join("cupti-by-example/cupti-13.0/lib");
    for library in ["libcupti.so.13", "libnvperf_host.so"] {
        fs::write(folder.join(library), "")?;
        error_of(&mut query)?;
        stdout_of(&mut install(&machine)?)?;
        stdout_of(&mut query)?;
    }
    Ok(())
}

fn install_suits_the_driver() -> Result<()> {
    for (driver, release) in [
        (11040, "11.8"),
        (12020, "12.6"),
        (12080, "12.8"),
        (13010, "13.1"),
    ] {
        let machine = Machine::without_cupti(Libcuda::Stub(driver))?;
        let report = stdout_of(&mut install(&machine)?)?;
        assert_contains(&report, &format!("CUPTI    {release}, "));
    }
    Ok(())
}

fn install_adds_counters_to_an_old_toolkit_where_the_driver_allows() -> Result<()> {
    let toolkit = Release::new(11, 8).folder()?;
    for (driver, release) in [(11080, "11.8"), (12040, "12.6")] {
        let machine = Machine::without_cupti(Libcuda::Stub(driver))?;
        let report = stdout_of(install(&machine)?.env("CUDA_HOME", &toolkit))?;
        assert_contains(&report, &format!("CUPTI    {release}, "));
        assert_eq!(data_folder(&machine).exists(), release != "11.8");
    }
    Ok(())
}

fn install_refuses_what_a_download_would_not_mend() -> Result<()> {
    let machine = Machine::new(Libcuda::Stub(10020))?;
    assert_contains(
        &error_of(&mut install(&machine)?)?,
        "the driver is for CUDA 10.2",
    );
    let error = error_of(install(&machine)?.env("CUPTI_PATH", "/no/such/folder"))?;
    assert_contains(&error, "CUPTI_PATH does not name a usable CUPTI");
    assert!(!data_folder(&machine).exists());
    Ok(())
}

fn install_says_when_the_platform_has_no_cupti() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let uname = machine.home().join("uname");
    fs::write(&uname, "#!/bin/sh\necho Darwin\n")?;
    fs::set_permissions(&uname, fs::Permissions::from_mode(0o755))?;
    let path = format!("{}:{}", machine.home().display(), env::var("PATH")?);
    let error = error_of(install(&machine)?.env("PATH", path))?;
    assert_contains(&error, "there is no CUPTI for macOS");
    Ok(())
}

fn a_wheel_with_the_wrong_hash_is_refused() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let fetch = machine.home().join("scripts/fetch-wheel.sh");
    fs::create_dir(fetch.parent().unwrap())?;
    fs::copy(workspace().join("scripts/fetch-wheel.sh"), &fetch)?;
    let pin = format!("small nvidia-cuda-crt 13.5.79 {0:064} {0:064}\n", 0);
    fs::write(machine.home().join("wheels.txt"), pin)?;

    let error = error_of(script(&machine, fetch)?.args(["small", "downloads"]))?;
    assert_contains(&error.to_lowercase(), "hash");
    assert_eq!(fs::read_dir(machine.home().join("downloads"))?.count(), 0);
    Ok(())
}

fn setup_env_works_in(shell: &str) -> Result<()> {
    if Command::new(shell).arg("--version").output().is_err() {
        return Err(NotRun::because(format!("needs {shell}")));
    }
    let machine = Machine::new(Libcuda::Absent)?;
    let cupti = Release::new(12, 9).folder()?.canonicalize()?;
    let run = |commands: &str, cupti: &Path| {
        let mut command = script(&machine, shell)?;
        command
            .args(["-uc", commands, "shell"])
            .env("CUPTI_PATH", cupti);
        stdout_of(command.arg(workspace().join("setup_env.sh")))
    };

    let twice =
        r#"source "$1" && source "$1" && echo "$CUPTI_PATH $CUPTI_INCLUDE_DIR $LD_LIBRARY_PATH""#;
    let (folder, before) = (cupti.display(), Libcuda::Absent.folder()?);
    let expected = format!(
        "{folder}/lib {folder}/include {folder}/lib:{}\n",
        before.display()
    );
    assert_eq!(run(twice, &cupti)?, expected);

    let mut not_sourced = script(&machine, shell)?;
    assert_contains(
        &error_of(not_sourced.arg(workspace().join("setup_env.sh")))?,
        "Run: source",
    );

    let failing = r#"source "$1" || echo "the shell lives on, with $CUPTI_PATH""#;
    assert_eq!(
        run(failing, "/wrong".as_ref())?,
        "the shell lives on, with /wrong\n"
    );
    Ok(())
}

fn setup_env_works_in_bash() -> Result<()> {
    setup_env_works_in("bash")
}

fn setup_env_works_in_zsh() -> Result<()> {
    setup_env_works_in("zsh")
}
