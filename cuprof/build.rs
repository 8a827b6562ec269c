//! Links one file that is both the command and the library that the driver loads into the
//! profiled program, since `cargo install` installs only executables.
//!
//! It is a shared library with a program's start-up code. `main.rs` adds the name of the loader.

use std::path::PathBuf;
use std::{env, fs, io};

/// What the driver and NVTX look for.
const EXPORTS: [&str; 3] = [
    "InitializeInjection",
    "InitializeInjectionNvtx2",
    "InitializeInjectionNvtxExtension",
];

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let script = folder.join("exports.map");
    let exports = EXPORTS.join("; ");
    fs::write(&script, format!("{{ global: {exports}; local: *; }};\n"))?;

    let link = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    link("-shared");
    link("-l:Scrt1.o");
    // Before glibc 2.34 that code needs a part of libc which GNU's linker takes only from later arguments.
    link("-lc");
    // mold cannot read this script, and defines its symbols anyway.
    if !env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("mold")) {
        // Cargo remembers this path, so it must not lead into a checkout that can be moved.
        let script = folder.join("init_array.ld");
        fs::write(&script, include_str!("init_array.ld"))?;
        link(&script.to_string_lossy());
    }
    link("-Wl,-e,_start");
    // Our threads and handlers outlive a `dlclose`.
    link("-Wl,-z,nodelete");
    // A program's own `main` or Rust runtime must not take the place of ours.
    link("-Xlinker");
    link(&format!("--version-script={}", script.display()));
    for name in EXPORTS {
        link(&format!("-Wl,-u,{name}"));
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
