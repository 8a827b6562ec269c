//! Exercise: which chips have the counter `dram__bytes_read`, and what do the others
//! call it?

use std::collections::BTreeMap;
use std::io::{Write, stdout};

use anyhow::Result;
use cupti_safe::metrics::{self, Catalogue};

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let mut chips_by_name = BTreeMap::<String, Vec<String>>::new();
    for chip in metrics::chips()? {
        let catalogue = Catalogue::for_chip(&chip)?;
        let name = read_counter(&catalogue).unwrap_or("no such counter");
        chips_by_name.entry(name.into()).or_default().push(chip);
    }
    for (name, chips) in chips_by_name {
        writeln!(stdout(), "{name}")?;
        for row in chips.chunks(10) {
            writeln!(stdout(), "  {}", row.join(" "))?;
        }
    }
    Ok(())
}

// ANCHOR: task
/// Returns the name of this chip's counter of the bytes that are read from DRAM, or `None` if the
/// chip has no such counter. On every chip, that name begins with `dram__bytes`.
fn read_counter(catalogue: &Catalogue) -> Option<&str> {
    // ANCHOR_END: task
    // ANCHOR: solution
    let found = catalogue.search("dram__bytes read");
    found.first().map(|metric| metric.name())
    // ANCHOR_END: solution
}
