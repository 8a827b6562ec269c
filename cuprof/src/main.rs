//! This file has to stay nearly empty. It is compiled as part of a program, and such code
//! cannot go into a library if it uses a thread-local. See `build.rs`.

/// The loader, which a library does not usually name. With it, the kernel can run one.
// SAFETY: the section has no other contents, and holds a C string.
#[unsafe(link_section = ".interp")]
#[used]
static LOADER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";

fn main() -> std::process::ExitCode {
    cuprof::main()
}
