//! `sass_source_map --cubin`, with the real CUPTI and no GPU.

use std::fs;
use std::process::{Command, ExitCode};

use anyhow::Result;
use fixtures::{Release, assert_contains, error_of, stdout_of, wheel};
use tempfile::NamedTempFile;

const CUBIN: &[u8] = include_bytes!("../../kernels/sass_source_map.cubin");

fn main() -> ExitCode {
    fixtures::run_cases(fixtures::cases![
        lines_stand_beside_their_instructions,
        without_nvdisasm_there_are_offsets,
        a_missing_source_file_leaves_line_numbers_and_its_name_stays_text,
        a_source_file_on_disk_comes_before_the_one_built_in,
        a_file_that_cannot_be_mapped_is_explained,
    ])
}

/// Returns a command that maps `bytes` on a machine with no nvdisasm, and the file that it reads.
fn mapping(bytes: &[u8]) -> Result<(Command, NamedTempFile)> {
    let file = NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    let mut command = Command::new(fixtures::example("sass_source_map")?);
    command
        .arg("--cubin")
        .arg(file.path())
        .env("RUST_BACKTRACE", "0");
    command.env("PATH", "/nowhere").env("CUDA_HOME", "/nowhere");
    Release::DEFAULT.select(&mut command)?;
    Ok((command, file))
}

/// Returns the cubin, with the first `old` replaced by `new`, which is as long.
fn edited(old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = CUBIN
        .windows(old.len())
        .position(|bytes| bytes == old)
        .unwrap();
    [&CUBIN[..at], new, &CUBIN[at + old.len()..]].concat()
}

fn lines_stand_beside_their_instructions() -> Result<()> {
    let (mut command, _file) = mapping(CUBIN)?;
    let listing = stdout_of(command.env("CUDA_HOME", wheel("nvdisasm")?))?;
    let store = "\
sass_source_map.cu:9  values[i] = value;
           -        -  0x0190  STG.E desc[UR4][R2.64], R9
";
    assert_contains(&listing, store);
    Ok(())
}

fn without_nvdisasm_there_are_offsets() -> Result<()> {
    let output = mapping(CUBIN).and_then(|(mut command, _file)| Ok(command.output()?))?;
    assert_contains(
        &String::from_utf8(output.stderr)?,
        "nvdisasm is not on the PATH",
    );
    assert_contains(
        &String::from_utf8(output.stdout)?,
        "values[i] = value;\n           -        -  0x0190\n",
    );
    Ok(())
}

fn a_missing_source_file_leaves_line_numbers_and_its_name_stays_text() -> Result<()> {
    let (mut command, _file) =
        mapping(&edited(b"sass_source_map.cu\0", b"gone\x1b[2Jfor_now.cu\0"))?;
    let output = command.output()?;
    assert!(output.status.success());
    assert_contains(
        &String::from_utf8(output.stderr)?,
        "Cannot read \"/gone\\u{1b}[2Jfor_now.cu\"",
    );
    assert_contains(
        &String::from_utf8(output.stdout)?,
        "\ngone [2Jfor_now.cu:9\n",
    );
    Ok(())
}

fn a_file_that_cannot_be_mapped_is_explained() -> Result<()> {
    for (bytes, explanation) in [
        (&edited(b".debug_line\0", b".debug_gone\0")[..], "-lineinfo"),
        (&CUBIN[..CUBIN.len() / 2], "it is cut short or damaged"),
        (b"//\n.version 8.0\n", "it is not an ELF file"),
    ] {
        let (mut command, file) = mapping(bytes)?;
        assert_contains(&error_of(&mut command)?, explanation);
        drop(file);
        assert_contains(&error_of(&mut command)?, "cannot read ");
    }
    Ok(())
}

fn a_source_file_on_disk_comes_before_the_one_built_in() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("sass_source_map.cu"), "edited")?;
    // The path becomes relative. The byte left over pads the number after it.
    let (mut command, _file) = mapping(&edited(
        b"/sass_source_map.cu\0",
        b"sass_source_map.cu\0\x80",
    ))?;
    assert_contains(
        &stdout_of(command.current_dir(&folder))?,
        "sass_source_map.cu:1  edited\n",
    );
    Ok(())
}
