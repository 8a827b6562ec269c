//! Compiles `kernels/*.cu` to PTX with the pinned NVRTC, and one of them to a cubin too.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, ensure};
use fixtures::{files_below, wheel, workspace};
use libloading::Library;

use crate::generated::Generated;

/// Pascal. The driver compiles this PTX for any later GPU as it loads it.
const PTX_ARCHITECTURE: &CStr = c"--gpu-architecture=compute_60";
/// Machine code, for readers and tests that have no GPU to make it.
const CUBIN: (&str, &CStr) = ("sass_source_map", c"--gpu-architecture=sm_90");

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
    // It also numbers the calls in all that it compiles, so the order has to be fixed.
    let mut files = Vec::new();
    for source in files_below("kernels", "cu")? {
        let mut contents = compile(&nvrtc, &source, PTX_ARCHITECTURE, "nvrtcGetPTX")?;
        contents.pop(); // The string's zero byte.
        let path = source.with_extension("ptx");
        files.push(Generated { path, contents });
    }
    let source = workspace()
        .join("kernels")
        .join(CUBIN.0)
        .with_extension("cu");
    files.push(Generated {
        contents: compile(&nvrtc, &source, CUBIN.1, "nvrtcGetCUBIN")?,
        path: source.with_extension("cubin"),
    });
    Ok(files)
}

fn compile(nvrtc: &Library, path: &Path, architecture: &CStr, getter: &str) -> Result<Vec<u8>> {
    let source = CString::new(fs::read(path)?)?;
    let name = path.file_name().context("the source has no name")?;
    let name = CString::new(name.as_encoded_bytes())?;
    let options = [architecture, c"--generate-line-info"].map(CStr::as_ptr);

    // SAFETY: the types are those of nvrtc.h, the strings outlive the calls, and
    // each result is read into a buffer of the size that NVRTC asked for.
    unsafe {
        let mut program = ptr::null_mut();
        let create = nvrtc.get::<Create>("nvrtcCreateProgram")?;
        let none = ptr::null();
        let status = create(&mut program, source.as_ptr(), name.as_ptr(), 0, none, none);
        ensure!(status == 0, "nvrtcCreateProgram returned {status}");

        let get = |getter: &str| -> Result<Vec<u8>> {
            let mut size = 0;
            nvrtc.get::<GetSize>(format!("{getter}Size"))?(program, &mut size);
            let mut bytes = vec![0; size];
            nvrtc.get::<GetText>(getter)?(program, bytes.as_mut_ptr());
            Ok(bytes)
        };
        let compile = nvrtc.get::<Compile>("nvrtcCompileProgram")?;
        let status = compile(program, options.len() as c_int, options.as_ptr());
        let log = get("nvrtcGetProgramLog")?;
        ensure!(status == 0, "{}", String::from_utf8_lossy(&log));
        get(getter)
    }
}
