//! What the borrow checker has to refuse. Each program comes with a twin that
//! differs in one expression and compiles, so that nothing else can be the cause.

use std::fs;

use anyhow::Result;
use fixtures::{cargo, workspace};

const MOVED: &str = "cannot move out of `log` because it is borrowed";
/// The compiler has two ways to say that a borrow escapes.
const ESCAPES: &str = "borrowed data escapes|lifetime may not live long enough";

/// The body of `main`; what to put for `HERE` so that it compiles, and so that it
/// does not; and part of the error.
const PROGRAMS: &[[&str; 4]] = &[
    [
        "let log = Trace::builder().start()?.finish()?;
         let record = log.records().next().unwrap();
         let kept = HERE;
         drop(log);
         dbg!(kept);",
        "OwnedRecord::from(record)",
        "record",
        MOVED,
    ],
    [
        "let log = Trace::builder().start()?.finish()?;
         let Some(Record::Kernel(kernel)) = log.records().next() else { panic!() };
         let kept = HERE;
         drop(log);
         dbg!(kept);",
        "kernel.name().to_string()",
        "kernel.name()",
        MOVED,
    ],
    [
        "let mut kept = Vec::new();
         Trace::builder().stream(move |batch| kept.extend(HERE))?;",
        "batch.records().map(OwnedRecord::from)",
        "batch.records()",
        ESCAPES,
    ],
    [
        "let kept = Mutex::new(None);
         let on_entry = move |call: &Call| {
             let Some(Arguments::Launch(launch)) = call.arguments() else { return };
             *kept.lock().unwrap() = Some(HERE);
         };
         Callbacks::builder().on_call(Functions::all(), on_entry, |_, _| {});",
        "launch.name().to_string()",
        "launch.name()",
        ESCAPES,
    ],
    [
        "Callbacks::builder().on_call(Functions::all(), |call| HERE, |_, _| {});",
        "call.name()",
        "call.arguments()",
        ESCAPES,
    ],
    [
        "let kept = Mutex::new(None);
         Callbacks::builder().on_resource(move |event| {
             *kept.lock().unwrap() = event.module().map(|module| HERE);
         });",
        "module.cubin().to_vec()",
        "module.cubin()",
        ESCAPES,
    ],
    [
        "let kept = Mutex::new(None);
         Callbacks::builder().on_nvtx(move |event| *kept.lock().unwrap() = HERE);",
        "event.message().map(str::to_owned)",
        "event.message()",
        ESCAPES,
    ],
    [
        "let range = HERE;
         std::thread::spawn(move || drop(range));",
        "nvtx::detached_range(\"\")",
        "nvtx::range(\"\")",
        "cannot be sent between threads",
    ],
];

const PRELUDE: &str = "#![allow(unused)]
    use std::sync::Mutex;
    use cupti_safe::{*, activity::*, callback::*};";

#[test]
fn borrowed_data_cannot_outlive_its_source() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = workspace().join("cupti-safe");
    let manifest = format!(
        "[package]\nname = 'program'\nedition = '2024'\n\
         [dependencies]\ncupti-safe = {{ path = {path:?} }}\n"
    );
    fs::create_dir(folder.path().join("src"))?;
    fs::write(folder.path().join("Cargo.toml"), manifest)?;
    fs::copy(
        workspace().join("Cargo.lock"),
        folder.path().join("Cargo.lock"),
    )?;

    let check = |body: String| {
        let source = format!("{PRELUDE}\nfn main() -> Result<()> {{\n{body}\nOk(()) }}");
        fs::write(folder.path().join("src/main.rs"), source)?;
        let output = cargo("check")
            .current_dir(&folder)
            .arg("--quiet")
            .env("CARGO_TARGET_DIR", workspace().join("target/copied"))
            .output()?;
        anyhow::Ok((output.status.success(), String::from_utf8(output.stderr)?))
    };
    for [body, good, bad, error] in PROGRAMS {
        let (compiles, errors) = check(body.replace("HERE", good))?;
        assert!(compiles, "{errors}");
        let (_, errors) = check(body.replace("HERE", bad))?;
        assert!(
            error.split('|').any(|error| errors.contains(error)),
            "{body}\n{errors}"
        );
    }
    Ok(())
}
