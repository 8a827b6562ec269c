//! Builds the program of `openacc_trace`, for machines that have no compiler for it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fixtures::{has_gcc_offloading, stdout_of, workspace};

/// These are the example's own flags, but for the last, which lets libgomp find its plug-in
/// beside the program.
const FLAGS: &str = "-fopenacc -O2 -shared -fPIC -fcf-protection=none -fno-stack-protector \
    -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_75 \
    -Wl,-Bsymbolic -Wl,--disable-new-dtags,-rpath,$ORIGIN";

/// Puts the program and GCC's runtime in the bundle's folder of examples.
pub fn build_into(folder: &Path) -> Result<()> {
    if !has_gcc_offloading() {
        println!("the bundle has no OpenACC program: that needs GCC 12 and gcc-offload-nvptx");
        return Ok(());
    }
    let mut gcc = Command::new("gcc");
    gcc.args(FLAGS.split(' '))
        .arg(workspace().join("kernels/openacc_trace.c"));
    stdout_of(gcc.arg("-o").arg(folder.join("openacc_trace.so")))?;
    for library in ["libgomp.so.1", "libgomp-plugin-nvptx.so.1"] {
        let path = stdout_of(Command::new("gcc").arg(format!("-print-file-name={library}")))?;
        fs::copy(path.trim_end(), folder.join(library))?;
    }
    Ok(())
}
