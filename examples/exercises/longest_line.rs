//! Exercise: which line of a kernel became the most instructions?

use std::collections::BTreeMap;
use std::io::{Write, stdout};

use anyhow::Result;
use cupti_safe::cubin::Cubin;

// ANCHOR: solution
const CUBIN: &[u8] = include_bytes!("../../kernels/sass_source_map.cubin");
const SOURCE: &str = include_str!("../../kernels/sass_source_map.cu");

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let cubin = Cubin::new(CUBIN)?;

    let mut instructions = BTreeMap::<u32, usize>::new();
    for function in cubin.functions() {
        for offset in function.offsets() {
            if let Some(line) = cubin.source_line(function.name(), offset)? {
                *instructions.entry(line.number()).or_default() += 1;
            }
        }
    }
    for (number, text) in (1..).zip(SOURCE.lines()) {
        writeln!(
            stdout(),
            "{:>3}  {text}",
            instructions.get(&number).unwrap_or(&0)
        )?;
    }
    Ok(())
}
// ANCHOR_END: solution
