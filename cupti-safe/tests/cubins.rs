//! A real cubin, whole and damaged, against every release's real library.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use cupti_safe::Error;
use cupti_safe::cubin::Cubin;
use fixtures::{assert_contains, cases};
use object::{Object, ObjectSection};

const CUBIN: &[u8] = include_bytes!("../../kernels/sass_source_map.cubin");
const SOURCE: &str = include_str!("../../kernels/sass_source_map.cu");
const ROUNDS: usize = 2000;

fn main() -> ExitCode {
    let each = || {
        cases![
            instructions_lead_to_their_lines,
            damage_gives_an_error_or_an_answer_and_no_crash,
        ]
    };
    let once = cases![what_is_no_cubin_is_named, no_line_table_names_the_flag,];
    fixtures::run_under_releases(each, once)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Cubin, Error> {
    // SAFETY: for the damaged ones, it is what these tests find out, each in its own process.
    unsafe { Cubin::new(bytes) }
}

fn instructions_lead_to_their_lines() -> Result<()> {
    let cubin = read(CUBIN)?;
    let [function] = cubin.functions() else {
        panic!("{cubin:?}");
    };
    assert_eq!(
        (function.name(), function.offsets().count()),
        ("smooth", 40)
    );
    // Where nvdisasm shows the load, the multiply-add and the two stores.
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

    assert_eq!(read(cubin.bytes())?.crc(), cubin.crc());
    assert_ne!(read([CUBIN, &[0; 8]].concat())?.crc(), cubin.crc());
    Ok(())
}

/// The cubin with another name for a section.
fn renamed(section: &str) -> Vec<u8> {
    let name = format!("\0{section}\0");
    let at = CUBIN
        .windows(name.len())
        .position(|it| it == name.as_bytes());
    let mut bytes = CUBIN.to_vec();
    bytes[at.unwrap() + 2] = b'x';
    bytes
}

fn no_line_table_names_the_flag() -> Result<()> {
    let error = read(renamed(".debug_line"))?
        .source_line("smooth", 0)
        .unwrap_err();
    assert!(matches!(error, Error::NoLineInfo { .. }));
    assert_contains(&error.to_string(), "-lineinfo");
    Ok(())
}

fn what_is_no_cubin_is_named() -> Result<()> {
    let error = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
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

/// Left to itself, CUPTI aborts or hangs on some of these.
fn damage_gives_an_error_or_an_answer_and_no_crash() -> Result<()> {
    let elf = object::File::parse(CUBIN)?;
    let sections = [".debug_line", ".debug_line", ".rela.debug_line", ".symtab"];
    let mut parts = sections
        .map(|name| elf.section_by_name(name).unwrap().file_range().unwrap())
        .to_vec();
    // The file's header, and the tables of sections and segments.
    parts.extend([(0, 64), (CUBIN.len() as u64 - 1400, 1400)]);

    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..ROUNDS {
        let ((start, length), mut bytes) = (parts[random.usize(..parts.len())], CUBIN.to_vec());
        for _ in 0..random.usize(1..4) {
            let values = [0, 1, 128, 255, random.u8(..)];
            bytes[random.u64(start..start + length) as usize] =
                values[random.usize(..values.len())];
        }
        match read(bytes) {
            Ok(cubin) => cubin
                .functions()
                .iter()
                .for_each(|it| drop(cubin.source_line(it.name(), 0x140))),
            Err(Error::BadCubin { .. }) => refused += 1,
            Err(other) => return Err(other.into()),
        }
    }
    // Much of it has to get as far as CUPTI.
    assert!((ROUNDS / 10..ROUNDS / 2).contains(&refused), "{refused}");
    Ok(())
}
