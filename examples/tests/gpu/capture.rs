//! `--capture`: runs the examples as their chapters do, and keeps the output.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use cupti_safe::Library;

use crate::{EXAMPLES, Example, gpu};

/// Writes `folder/cupti-MAJOR/NAME.txt` for each capture: where it ran, the
/// command, and its output.
pub fn run(folder: &Path) -> Result<ExitCode> {
    let (gpu, cupti) = (gpu()?, Library::load()?.version());
    let driver = cupti_safe::driver_version().context("there is no driver")?;
    let place = format!("# {}, CUPTI {cupti}, driver for CUDA {driver}", gpu.name());

    let folder = folder.join(format!("cupti-{}", cupti.major()));
    fs::create_dir_all(&folder)?;
    for Example {
        name: example,
        captures,
        ..
    } in EXAMPLES
    {
        for (name, arguments) in *captures {
            let mut command = format!("$ cargo run --example {example}");
            if !arguments.is_empty() {
                command += &format!(" -- {}", arguments.join(" "));
            }
            let output = crate::run(example, arguments)?;
            let transcript = format!("{place}\n{command}\n{output}");
            fs::write(folder.join(format!("{name}.txt")), transcript)?;
            println!("{name}: captured");
        }
    }
    Ok(ExitCode::SUCCESS)
}
