//! The search for CUPTI, through the `locate` example, among real libraries.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use fixtures::{Libcuda, Machine, Release, assert_contains, cases, error_of, stdout_of};

const V11_8: Release = Release::new(11, 8);
const V12_4: Release = Release::new(12, 4);
const V12_6: Release = Release::new(12, 6);
const V12_8: Release = Release::new(12, 8);
const V12_9: Release = Release::new(12, 9);
const V13_0: Release = Release::new(13, 0);
const V13_1: Release = Release::new(13, 1);
const V13_2: Release = Release::new(13, 2);

fn main() -> ExitCode {
    fixtures::run_cases(cases![
        each_step_comes_before_the_next,
        a_python_process_takes_its_own_environments,
        a_loaded_release_that_is_too_old_is_not_joined_by_another,
        python_environments_come_before_the_user_folder,
        the_user_folder_gives_its_newest_usable_release,
        unusable_releases_are_passed_over,
        a_release_without_counters_is_taken_only_for_want_of_a_newer_one,
        a_renamed_copy_that_is_loaded_is_the_one,
        a_damaged_library_in_the_loaders_path_is_passed_over,
        failure_lists_what_was_tried,
        failure_names_the_package_that_suits_the_driver,
        cupti_path_may_be_a_file_or_a_folder,
        a_wrong_cupti_path_is_an_error_not_a_fall_through,
        a_release_newer_than_the_driver_is_refused,
        releases_that_need_a_driver_are_refused_without_one,
        an_unknown_newer_release_loads_with_a_warning,
    ])
}

fn locate(machine: &Machine) -> Result<Command> {
    machine.command(fixtures::example("locate")?)
}

#[track_caller]
fn assert_finds(command: &mut Command, release: Release, origin: &str) -> Result<()> {
    let expected = format!("version={release}\norigin={origin}\n");
    assert_contains(&stdout_of(command)?, &expected);
    Ok(())
}

/// Puts a link to a release's libraries at `path`.
fn place(release: Release, path: &Path) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap())?;
    Ok(symlink(release.folder()?.join("lib"), path)?)
}

fn user_folder(machine: &Machine) -> PathBuf {
    machine.home().join(".local/share/cupti-by-example")
}

fn each_step_comes_before_the_next() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let mut command = locate(&machine)?;

    let folders = [Libcuda::Absent.folder()?, V12_6.folder()?.join("lib")];
    command.env("LD_LIBRARY_PATH", std::env::join_paths(folders)?);
    assert_finds(&mut command, V12_6, "the system loader")?;

    place(V12_8, &machine.home().join("a/targets/x86_64-linux/lib"))?;
    command.env("CUDA_PATH", machine.home().join("a"));
    assert_finds(&mut command, V12_8, "CUDA_PATH")?;

    place(V12_9, &machine.home().join("b/extras/CUPTI/lib64"))?;
    command.env("CUDA_HOME", machine.home().join("b"));
    assert_finds(&mut command, V12_9, "CUDA_HOME")?;

    command.env("CUPTI_PATH", "");
    assert_finds(&mut command, V12_9, "CUDA_HOME")?;
    command.env("CUPTI_PATH", V13_0.folder()?);
    assert_finds(&mut command, V13_0, "CUPTI_PATH")?;

    command.env("LD_PRELOAD", V13_1.library()?);
    assert_finds(&mut command, V13_1, "this process")
}

fn a_python_process_takes_its_own_environments() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let packages = |name: &str| {
        machine
            .home()
            .join(name)
            .join("lib/python3.12/site-packages")
    };
    place(V12_8, &packages("a").join("nvidia/cuda_cupti/lib"))?;
    place(V13_1, &packages("b").join("nvidia/cu13/lib"))?;
    let mut command = locate(&machine)?;
    command.env("CUPTI_PATH", V13_0.folder()?);

    let interpreter = r#"extern "C" void Py_IsInitialized() {}"#;
    fixtures::compile_library(interpreter, &[], &machine.home().join("b/libpython.so"))?;
    fixtures::compile_library("", &[], &packages("b").join("extension.so"))?;
    // A path in LD_PRELOAD can have no spaces.
    command.current_dir(packages("b"));

    // Any program may use a library that pip has installed.
    command.env("LD_PRELOAD", "./extension.so");
    assert_finds(&mut command, V13_0, "CUPTI_PATH")?;
    command.env("LD_PRELOAD", "../../../libpython.so ./extension.so");
    assert_finds(&mut command, V13_1, "its own Python")?;

    command.env("LD_PRELOAD", "../../../libpython.so");
    assert_finds(&mut command, V13_0, "CUPTI_PATH")?;
    command.arg0(machine.home().join("a/bin/python3"));
    assert_finds(&mut command, V12_8, "its own Python")?;

    // Python may load its own later, however old that is.
    place(V11_8, &packages("c").join("nvidia/cuda_cupti/lib"))?;
    command.arg0(machine.home().join("c/bin/python3"));
    assert_finds(&mut command, V11_8, "its own Python")
}

fn a_loaded_release_that_is_too_old_is_not_joined_by_another() -> Result<()> {
    let mut command = locate(&Machine::new(Libcuda::Absent)?)?;
    command.env("CUPTI_PATH", V13_0.folder()?);
    let old = fixtures::wheel("too-old")?.join("lib/libcupti.so.11.7");
    let error = error_of(command.env("LD_PRELOAD", old))?;
    assert_contains(&error, "the program has loaded a CUPTI that cannot be used");
    assert_contains(&error, "is older than CUPTI 11.8");
    Ok(())
}

fn python_environments_come_before_the_user_folder() -> Result<()> {
    let machine = Machine::without_cupti(Libcuda::Absent)?;
    let home = machine.home();
    let mut command = locate(&machine)?;
    place(V13_1, &user_folder(&machine).join("cupti-13.1/lib"))?;
    assert_finds(&mut command, V13_1, "install.sh's folder")?;

    let wheels = "lib/python3.12/site-packages/nvidia";
    place(V13_0, &home.join(format!("pipx/{wheels}/cu13/lib")))?;
    command.env("CUDA_INJECTION64_PATH", home.join("pipx/bin/tool"));
    assert_finds(&mut command, V13_0, "Python or conda")?;

    place(V12_8, &home.join(format!(".local/{wheels}/cuda_cupti/lib")))?;
    assert_finds(&mut command, V12_8, "Python or conda")?;

    place(V13_0, &home.join(format!("user/{wheels}/cu13/lib")))?;
    command.env("PYTHONUSERBASE", home.join("user"));
    assert_finds(&mut command, V13_0, "Python or conda")?;

    place(V12_6, &home.join(format!("a/{wheels}/cuda_cupti/lib")))?;
    fs::create_dir(home.join("a/bin"))?;
    fs::write(home.join("a/bin/python3"), "")?;
    command.env("PATH", home.join("a/bin"));
    assert_finds(&mut command, V12_6, "Python or conda")?;

    place(V12_9, &home.join("conda/lib"))?;
    command.env("CONDA_PREFIX", home.join("conda"));
    assert_finds(&mut command, V12_9, "Python or conda")?;

    place(V13_0, &home.join(format!("venv/{wheels}/cu13/lib")))?;
    command.env("VIRTUAL_ENV", home.join("venv"));
    assert_finds(&mut command, V13_0, "Python or conda")
}

fn the_user_folder_gives_its_newest_usable_release() -> Result<()> {
    let machine = Machine::without_cupti(Libcuda::Absent)?;
    let data = machine.home().join("data");
    for release in [V12_9, V13_0, V13_2] {
        let folder = format!("cupti-by-example/cupti-{release}/lib");
        place(release, &data.join(folder))?;
    }
    let mut command = locate(&machine)?;
    command.env("XDG_DATA_HOME", data);
    assert_finds(&mut command, V13_0, "install.sh's folder")
}

fn unusable_releases_are_passed_over() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let mut command = locate(&machine)?;
    command.env("CUDA_PATH", V12_6.folder()?);
    for unusable in [fixtures::wheel("too-old")?, V13_2.folder()?] {
        assert_finds(command.env("CUDA_HOME", unusable), V12_6, "CUDA_PATH")?;
    }
    Ok(())
}

fn a_release_without_counters_is_taken_only_for_want_of_a_newer_one() -> Result<()> {
    let machine = Machine::without_cupti(Libcuda::Absent)?;
    let mut command = locate(&machine)?;
    command.env("CUDA_HOME", V11_8.folder()?);
    command.env("CUDA_PATH", V12_4.folder()?);
    assert_finds(&mut command, V11_8, "CUDA_HOME")?;

    place(V12_6, &user_folder(&machine).join("cupti-12.6/lib"))?;
    assert_finds(&mut command, V12_6, "install.sh's folder")?;

    command.env("CUPTI_PATH", V12_4.folder()?);
    assert_finds(&mut command, V12_4, "CUPTI_PATH")?;
    command.env("LD_PRELOAD", V11_8.library()?);
    assert_finds(&mut command, V11_8, "this process")
}

/// PyTorch's packaging changes a library's name in the same two places: its file and its soname.
fn a_renamed_copy_that_is_loaded_is_the_one() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let source = r#"extern "C" {
        int cuptiGetVersion(unsigned *version) { *version = 18; return 0; }
        void cuptiGetGlobalCallbackState() {}
    }"#;
    let name = "libcupti-ae79a72e.so.12";
    let soname = [format!("-Wl,-soname,{name}")];
    fixtures::compile_library(source, &soname, &machine.home().join(name))?;
    let mut command = locate(&machine)?;
    command.env("CUPTI_PATH", V13_0.folder()?);
    // A path in LD_PRELOAD can have no spaces.
    command.current_dir(machine.home());
    command.env("LD_PRELOAD", format!("./{name}"));
    assert_finds(&mut command, Release::new(12, 1), "this process")
}

fn a_damaged_library_in_the_loaders_path_is_passed_over() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let cut = &fs::read(V12_6.library()?)?[..1 << 20];
    fs::write(machine.home().join("libcupti.so.12"), cut)?;
    let (none, whole) = (Libcuda::Absent.folder()?, V12_9.folder()?.join("lib"));
    let folders = std::env::join_paths([&none, machine.home(), &whole])?;
    assert_finds(
        locate(&machine)?.env("LD_LIBRARY_PATH", folders),
        V12_9,
        "the system loader",
    )
}

fn failure_lists_what_was_tried() -> Result<()> {
    let machine = Machine::without_cupti(Libcuda::Absent)?;
    let error = error_of(locate(&machine)?.env("CUDA_HOME", fixtures::wheel("too-old")?))?;
    assert_contains(&error, "libcupti.so.11.7\" is older than CUPTI 11.8");
    assert_contains(&error, "CUPTI_PATH           not set");
    assert_contains(&error, &format!("{:?} does not", user_folder(&machine)));
    assert_contains(&error, "run ./install.sh");
    Ok(())
}

fn failure_names_the_package_that_suits_the_driver() -> Result<()> {
    for (libcuda, package) in [
        (Libcuda::Absent, "nvidia-cuda-cupti-cu12"),
        (Libcuda::Stub(11040), "nvidia-cuda-cupti-cu11"),
        (Libcuda::Stub(12040), "nvidia-cuda-cupti-cu12"),
        (Libcuda::Stub(13000), "'nvidia-cuda-cupti<14'"),
    ] {
        let error = error_of(&mut locate(&Machine::without_cupti(libcuda)?)?)?;
        assert_contains(&error, &format!("pip install {package}\n"));
    }
    Ok(())
}

fn cupti_path_may_be_a_file_or_a_folder() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let lib = V12_9.folder()?.join("lib");
    let relative = ["libcupti.so.12".into(), ".".into()];
    for path in [V12_9.library()?, lib.clone()].into_iter().chain(relative) {
        let mut command = locate(&machine)?;
        command.current_dir(&lib).env("CUPTI_PATH", path);
        assert_finds(&mut command, V12_9, "CUPTI_PATH")?;
    }
    Ok(())
}

fn a_wrong_cupti_path_is_an_error_not_a_fall_through() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    let (text, cut) = (machine.home().join("text"), machine.home().join("cut"));
    fs::write(&text, "not a library")?;
    fs::write(&cut, &fs::read(V13_0.library()?)?[..1 << 20])?;

    for (path, reason) in [
        ("/no/such\x1b[2J".into(), "such\\u{1b}[2J\" does not exist"),
        (machine.home().to_owned(), "has no libcupti"),
        (text, "is not a whole "),
        (cut, "is not a whole "),
        (V13_0.folder()?.join("lib/libnvperf_host.so"), "not CUPTI"),
        (fixtures::wheel("too-old")?, "older than CUPTI 11.8"),
    ] {
        let mut command = locate(&machine)?;
        command.env("CUDA_HOME", V13_0.folder()?);
        let error = error_of(command.env("CUPTI_PATH", path))?;
        assert_contains(&error, "CUPTI_PATH does not name a usable CUPTI");
        assert_contains(&error, reason);
    }
    Ok(())
}

fn a_release_newer_than_the_driver_is_refused() -> Result<()> {
    let machine = Machine::new(Libcuda::Stub(12040))?;
    for release in Release::all().filter(|release| release.major == 13) {
        let error = error_of(locate(&machine)?.env("CUPTI_PATH", release.folder()?))?;
        let reason = "libcupti.so.13\" is CUPTI 13, which is too new for a driver for CUDA 12.4";
        assert_contains(&error, reason);
    }
    Ok(())
}

fn releases_that_need_a_driver_are_refused_without_one() -> Result<()> {
    let machine = Machine::new(Libcuda::Absent)?;
    for release in Release::all().filter(|release| *release >= V13_2) {
        let error = error_of(locate(&machine)?.env("CUPTI_PATH", release.folder()?))?;
        assert_contains(&error, "needs an NVIDIA driver");
    }
    Ok(())
}

fn an_unknown_newer_release_loads_with_a_warning() -> Result<()> {
    let machine = Machine::new(Libcuda::Stub(13000))?;
    let source = r#"extern "C" {
        int cuptiGetVersion(unsigned *version) { *version = VERSION; return 0; }
        void cuptiActivityGetStructSize() {}
    }"#;
    let library = machine.home().join("libcupti.so");
    let mut command = locate(&machine)?;
    command.env("CUPTI_PATH", &library);

    fixtures::compile_library(source, &["-DVERSION=139900".into()], &library)?;
    assert_finds(&mut command, Release::new(13, 99), "CUPTI_PATH")?;
    let warning = String::from_utf8(command.output()?.stderr)?;
    assert_contains(&warning, "warning: CUPTI 13.99 is newer than");

    fixtures::compile_library(source, &["-DVERSION=140000".into()], &library)?;
    assert_contains(&error_of(&mut command)?, "is CUPTI 14, which is too new");
    Ok(())
}
