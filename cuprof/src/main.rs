//! This file has to stay nearly empty. It is compiled as part of a program, and such code
//! cannot go into a library if it uses a thread-local. See `build.rs`.

/// The path of the dynamic loader. A library does not usually name one, but with it the kernel can
/// run the library as a program.
// SAFETY: the section has no other contents, and holds a C string.
#[unsafe(link_section = ".interp")]
#[used]
#[cfg(target_arch = "x86_64")]
static LOADER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";
// SAFETY: the section has no other contents, and holds a C string.
#[unsafe(link_section = ".interp")]
#[used]
#[cfg(target_arch = "aarch64")]
static LOADER: [u8; 27] = *b"/lib/ld-linux-aarch64.so.1\0";

fn main() -> std::process::ExitCode {
    cuprof::main()
}
