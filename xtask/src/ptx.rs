//! Compiles `kernels/*.cu` to PTX with the pinned NVRTC.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, ensure};
use fixtures::{wheel, workspace};
use libloading::Library;

use crate::generated::Generated;

/// Pascal. The driver compiles this PTX for any later GPU as it loads it.
const OPTIONS: [&CStr; 2] = [c"--gpu-architecture=compute_60", c"--generate-line-info"];

type Program = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetText = unsafe extern "C" fn(Program, *mut u8) -> c_int;

pub fn generate() -> Result<Vec<Generated>> {
    let folder = wheel("nvrtc")?.join("lib");
    // SAFETY: these are NVIDIA's libraries, checked against their pinned hash.
    // NVRTC asks for its builtins by name, and finds them only if they are loaded.
    let (_builtins, nvrtc) = unsafe {
        (
            Library::new(folder.join("libnvrtc-builtins.so.12.0"))?,
            Library::new(folder.join("libnvrtc.so.12"))?,
        )
    };

    // NVRTC writes the working folder into the line table, so name one that
    // every machine has.
    std::env::set_current_dir("/")?;
    let mut files = Vec::new();
    for entry in fs::read_dir(workspace().join("kernels"))? {
        let source = entry?.path();
        if source.extension().is_some_and(|ending| ending == "cu") {
            files.push(Generated {
                text: compile(&nvrtc, &source)?,
                path: source.with_extension("ptx"),
            });
        }
    }
    Ok(files)
}

fn compile(nvrtc: &Library, path: &Path) -> Result<String> {
    let source = CString::new(fs::read(path)?)?;
    let name = path.file_name().context("the source has no name")?;
    let name = CString::new(name.as_encoded_bytes())?;
    let options = OPTIONS.map(CStr::as_ptr);

    // SAFETY: the types are those of nvrtc.h, the strings outlive the calls, and
    // each text is read into a buffer of the size that NVRTC asked for.
    unsafe {
        let mut program = ptr::null_mut();
        let create = nvrtc.get::<Create>("nvrtcCreateProgram")?;
        let none = ptr::null();
        let status = create(&mut program, source.as_ptr(), name.as_ptr(), 0, none, none);
        ensure!(status == 0, "nvrtcCreateProgram returned {status}");

        let text = |getter: &str| -> Result<String> {
            let mut size = 0;
            nvrtc.get::<GetSize>(format!("{getter}Size"))?(program, &mut size);
            let mut bytes = vec![0; size];
            nvrtc.get::<GetText>(getter)?(program, bytes.as_mut_ptr());
            Ok(CStr::from_bytes_until_nul(&bytes)?.to_str()?.to_owned())
        };
        let compile = nvrtc.get::<Compile>("nvrtcCompileProgram")?;
        let status = compile(program, options.len() as c_int, options.as_ptr());
        ensure!(status == 0, "{}", text("nvrtcGetProgramLog")?);
        text("nvrtcGetPTX")
    }
}
