//! Compiles `kernels/*.cu` to PTX with the pinned NVRTC, and one of them to a cubin too.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fixtures::{Nvrtc, files_below, workspace};

use crate::generated::Generated;

/// The PTX is for Pascal. The driver compiles it for any later GPU as it loads the module.
const PTX_OPTIONS: &[&CStr] = &[c"--gpu-architecture=compute_60", c"--generate-line-info"];
/// This source is compiled to machine code too, for readers and tests that have no GPU.
const CUBIN_SOURCE: &str = "kernels/sass_source_map.cu";
const CUBIN_OPTIONS: &[&CStr] = &[c"--gpu-architecture=sm_90", c"--generate-line-info"];

pub fn generate() -> Result<Vec<Generated>> {
    let nvrtc = Nvrtc::load()?;

    // NVRTC writes the working folder into the line table, so name one that
    // every machine has.
    std::env::set_current_dir("/")?;
    // It also numbers the calls in all that it compiles, so the order has to be fixed.
    let mut files = Vec::new();
    for path in files_below("kernels", "cu")? {
        let source = fs::read_to_string(&path)?;
        files.push(Generated {
            contents: nvrtc.ptx(file_name(&path)?, &source, PTX_OPTIONS)?,
            path: path.with_extension("ptx"),
        });
    }
    let path = workspace().join(CUBIN_SOURCE);
    let source = fs::read_to_string(&path)?;
    files.push(Generated {
        contents: nvrtc.cubin(file_name(&path)?, &source, CUBIN_OPTIONS)?,
        path: path.with_extension("cubin"),
    });
    Ok(files)
}

fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(OsStr::to_str);
    name.with_context(|| format!("{} has no name in UTF-8", path.display()))
}
