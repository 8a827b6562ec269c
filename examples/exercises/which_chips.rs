//! Exercise: which chips have the counter `dram__bytes_read`, and what do the others
//! call it?

use std::collections::BTreeMap;
use std::io::{Write, stdout};

use anyhow::Result;
use cupti_safe::metrics::{self, Catalogue};

// ANCHOR: solution
fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let mut chips_by_name = BTreeMap::<String, Vec<String>>::new();
    for chip in metrics::chips()? {
        let catalogue = Catalogue::for_chip(&chip)?;
        let found = catalogue.search("dram__bytes read");
        let name = found
            .first()
            .map_or("no such counter", |metric| metric.name());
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
// ANCHOR_END: solution
