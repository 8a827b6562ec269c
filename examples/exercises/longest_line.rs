//! Exercise: which line of a kernel became the most instructions?

use std::collections::BTreeMap;
use std::io::{Write, stdout};

use anyhow::Result;
use cupti_safe::cubin::Cubin;

const CUBIN: &[u8] = include_bytes!("../../kernels/sass_source_map.cubin");
const SOURCE: &str = include_str!("../../kernels/sass_source_map.cu");

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let instructions = instructions_by_line(&Cubin::new(CUBIN)?)?;
    for (number, text) in (1..).zip(SOURCE.lines()) {
        writeln!(
            stdout(),
            "{:>3}  {text}",
            instructions.get(&number).unwrap_or(&0)
        )?;
    }
    Ok(())
}

// ANCHOR: task
/// Returns how many instructions each line of the source became, by the line's number. This covers
/// all of the cubin's functions. An instruction that has no line is left out.
fn instructions_by_line(cubin: &Cubin) -> Result<BTreeMap<u32, usize>> {
    // ANCHOR_END: task
    // ANCHOR: solution
    let mut instructions = BTreeMap::new();
    for function in cubin.functions() {
        for offset in function.offsets() {
            if let Some(line) = cubin.source_line(function.name(), offset)? {
                *instructions.entry(line.number()).or_default() += 1;
            }
        }
    }
    Ok(instructions)
    // ANCHOR_END: solution
}
