//! Real cubins, whole and damaged, against every release's real library.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use cupti_safe::Error;
use cupti_safe::cubin::Cubin;
use cupti_safe::sys::{CUPTI_SUCCESS, CUpti_GetSassToSourceCorrelationParams, Cupti};
use fixtures::{Nvrtc, assert_contains, cases};
use object::{Object, ObjectSection};

const CUBIN: &[u8] = include_bytes!("../../kernels/sass_source_map.cubin");
const SOURCE: &str = include_str!("../../kernels/sass_source_map.cu");
const MANY_FUNCTIONS: &str = include_str!("cubins.cu");
const ROUNDS: usize = 2000;

fn main() -> ExitCode {
    let each = || {
        cases![
            instructions_lead_to_their_lines,
            every_line_is_the_one_that_cupti_finds,
        ]
    };
    let once = cases![
        what_is_no_cubin_is_named,
        a_librarys_inlined_code_counts_for_its_caller,
        no_line_table_names_the_flag,
        damage_gives_an_error_or_an_answer_and_no_crash
    ];
    fixtures::run_under_releases(each, once)
}

fn instructions_lead_to_their_lines() -> Result<()> {
    let cubin = Cubin::new(CUBIN)?;
    let [function] = cubin.functions() else {
        panic!("{cubin:?}");
    };
    assert_eq!(
        (function.name(), function.offsets().count()),
        ("smooth", 40)
    );
    // These are the offsets at which nvdisasm shows the load, the multiply-add and the two stores.
    for (offset, text) in [
        (0xc0, "float value = values[i];"),
        (0x140, "value = fmaf(value, 0.5f, 1.0f);"),
        (0x180, "odd_squares[i / 2] = value * value;"),
        (0x190, "values[i] = value;"),
    ] {
        let line = cubin.source_line("smooth", offset)?.unwrap();
        assert_eq!(line.path(), Path::new("/sass_source_map.cu"));
        assert_eq!(
            SOURCE
                .lines()
                .nth(line.number() as usize - 1)
                .unwrap()
                .trim(),
            text
        );
    }
    assert_eq!(cubin.source_line("smooth", u64::MAX)?, None);
    let error = cubin.source_line("smoth\0", 0).unwrap_err();
    assert_contains(&error.to_string(), "The nearest are [\"smooth\"]");

    assert_eq!(Cubin::new(cubin.bytes())?.crc(), cubin.crc());
    assert_ne!(Cubin::new([CUBIN, &[0; 8]].concat())?.crc(), cubin.crc());
    Ok(())
}

/// Returns the cubin with another name for a section.
fn renamed(section: &str) -> Vec<u8> {
    let name = format!("\0{section}\0");
    let at = CUBIN
        .windows(name.len())
        .position(|window| window == name.as_bytes());
    let mut bytes = CUBIN.to_vec();
    bytes[at.unwrap() + 2] = b'x';
    bytes
}

fn no_line_table_names_the_flag() -> Result<()> {
    let error = Cubin::new(renamed(".debug_line"))?
        .source_line("smooth", 0)
        .unwrap_err();
    assert!(matches!(error, Error::NoLineInfo { .. }));
    assert_contains(&error.to_string(), "-lineinfo");
    Ok(())
}

fn what_is_no_cubin_is_named() -> Result<()> {
    let error = |bytes: &[u8]| Cubin::new(bytes).unwrap_err().to_string();
    assert_contains(&error(b""), "it is not an ELF file");
    assert_contains(&error(SOURCE.as_bytes()), "it is not an ELF file");
    assert_contains(&error(&std::fs::read("/proc/self/exe")?), "code for a CPU");
    let mut for_pascal = CUBIN.to_vec();
    for_pascal[48] = 60; // The low byte of the header's flags.
    assert_contains(&error(&for_pascal), "older than Volta");
    for length in 4..CUBIN.len() {
        assert_contains(&error(&CUBIN[..length]), "it is cut short or damaged");
    }
    Ok(())
}

/// Compiles `cubins.cu` with the pinned NVRTC.
fn compile(options: &[&CStr]) -> Result<Vec<u8>> {
    Nvrtc::load()?.cubin("main.cu", MANY_FUNCTIONS, options)
}

fn line_from_cupti(cubin: &Cubin, function: &str, offset: u64) -> Result<Option<(PathBuf, u32)>> {
    let function = CString::new(function)?;
    let mut query = CUpti_GetSassToSourceCorrelationParams {
        size: size_of::<CUpti_GetSassToSourceCorrelationParams>(),
        cubin: cubin.bytes().as_ptr().cast(),
        cubinSize: cubin.bytes().len(),
        functionName: function.as_ptr(),
        pcOffset: offset,
        ..Default::default()
    };
    // SAFETY: a compiler wrote the cubin.
    let status = unsafe { Cupti::load()?.cuptiGetSassToSourceCorrelation(&mut query) }?;
    ensure!(
        status == CUPTI_SUCCESS,
        "{function:?} at {offset:#x}: {status:?}"
    );
    let [folder, file] = [query.dirName, query.fileName].map(|text| {
        // SAFETY: each name is null or a string.
        let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
        Path::new(OsStr::from_bytes(text.unwrap_or_default().to_bytes()))
    });
    let is_known = query.lineNumber != 0 && !file.as_os_str().is_empty();
    Ok(is_known.then(|| (folder.join(file), query.lineNumber)))
}

/// Relocations have addends from sm_90 on. With `-rdc` and `-G`, called functions stand apart.
fn every_line_is_the_one_that_cupti_finds() -> Result<()> {
    let mut cubins = vec![CUBIN.to_vec()];
    for options in [
        &[c"-arch=sm_80", c"-lineinfo"][..],
        &[c"-arch=sm_90", c"-lineinfo", c"-rdc=true"],
        &[c"-arch=sm_80", c"-lineinfo", c"-rdc=true"],
        &[c"-arch=sm_75", c"-G"],
    ] {
        cubins.push(compile(options)?);
    }
    let mut inlined = 0;
    for bytes in cubins {
        let cubin = Cubin::new(bytes)?;
        for function in cubin.functions() {
            for offset in function.offsets() {
                let line = cubin.source_line(function.name(), offset)?;
                let line = line.map(|line| (line.path().to_owned(), line.number()));
                let expected = line_from_cupti(&cubin, function.name(), offset)?;
                assert_eq!(line, expected, "{} at {offset:#x}", function.name());
                inlined += usize::from(line == Some(("/project/include/helpers.h".into(), 2)));
            }
        }
    }
    assert!(inlined > 10, "{inlined}");
    Ok(())
}

/// CUPTI's parser aborts or hangs on some of these cubins.
fn damage_gives_an_error_or_an_answer_and_no_crash() -> Result<()> {
    let many_functions = compile(&[c"-arch=sm_80", c"-lineinfo"])?;
    for (whole, relocations) in [
        (CUBIN, ".rela.debug_line"),
        (&many_functions, ".rel.debug_line"),
    ] {
        let elf = object::File::parse(whole)?;
        let sections = [".debug_line", ".debug_line", relocations, ".symtab"];
        let mut parts = sections
            .map(|name| elf.section_by_name(name).unwrap().file_range().unwrap())
            .to_vec();
        // The damage goes to the headers of the line table and the file, and to the tables of
        // sections and segments.
        parts.extend([(parts[0].0, 64), (0, 64), (whole.len() as u64 - 1400, 1400)]);

        let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..ROUNDS {
            let ((start, length), mut bytes) = (parts[random.usize(..parts.len())], whole.to_vec());
            for _ in 0..random.usize(1..4) {
                // A run of bytes makes a number that overflows.
                let run = [1, 1, 1, 9][random.usize(..4)];
                let value = [0, 1, 127, 128, 255, random.u8(..)][random.usize(..6)];
                let at = random.u64(start..start + length) as usize;
                bytes[at..]
                    .iter_mut()
                    .take(run)
                    .for_each(|byte| *byte = value);
            }
            match Cubin::new(bytes) {
                Ok(cubin) => {
                    for function in cubin.functions() {
                        for offset in function.offsets().step_by(7) {
                            let _ = cubin.source_line(function.name(), offset);
                        }
                    }
                }
                Err(Error::BadCubin { .. }) => refused += 1,
                Err(other) => return Err(other.into()),
            }
        }
        // Both the checks and the lookups have to get their share.
        assert!(
            (ROUNDS / 10..ROUNDS * 3 / 4).contains(&refused),
            "{refused}"
        );
    }
    Ok(())
}

fn a_librarys_inlined_code_counts_for_its_caller() -> Result<()> {
    let source = r#"
        #line 1 "/usr/local/cuda/include/library.h"
        __device__ __forceinline__ float inner(float x) { return x * x + 3; }
        __device__ __forceinline__ float outer(float x) { return inner(x) * x; }
        #line 1 "/project/mine.cu"
        __device__ __forceinline__ float helper(float x) { return outer(x); }
        extern "C" __global__ void first(float *values) { values[0] = 1; }
        extern "C" __global__ void second(float *values) { values[0] = helper(values[1]); }
    "#;
    let options = [c"--gpu-architecture=sm_90", c"--generate-line-info"];
    let cubin = Cubin::new(Nvrtc::load()?.cubin("main.cu", source, &options)?)?;
    let mut library_lines = Vec::new();
    for offset in cubin.functions()[1].offsets() {
        if let Some(line) = cubin.source_line("second", offset)?
            && line.path().ends_with("library.h")
        {
            let own = cubin.own_source_line("second", offset)?.unwrap();
            assert_eq!(
                (own.path(), own.number()),
                (Path::new("/project/mine.cu"), 1)
            );
            library_lines.push(line.number());
        }
    }
    assert_eq!(library_lines, [1, 2]);
    Ok(())
}
