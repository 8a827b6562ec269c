//! Exercise: which chips have the counter `dram__bytes_read`, and what do the others
//! call it?

use std::collections::BTreeMap;

use anyhow::Result;
use cupti_safe::metrics::{self, Catalogue};

// ANCHOR: solution
fn main() -> Result<()> {
    let mut chips_by_name = BTreeMap::<String, Vec<String>>::new();
    for chip in metrics::chips()? {
        let catalogue = Catalogue::for_chip(&chip)?;
        let found = catalogue.search("dram__bytes read");
        let name = found.first().map_or("no such counter", |it| it.name());
        chips_by_name.entry(name.into()).or_default().push(chip);
    }
    for (name, chips) in chips_by_name {
        println!("{name}");
        for row in chips.chunks(10) {
            println!("  {}", row.join(" "));
        }
    }
    Ok(())
}
// ANCHOR_END: solution
