//! Exercise: split a list of metrics into groups that each take a single pass.

use std::io::{Write, stdout};

use anyhow::Result;
use cupti_safe::metrics::Catalogue;

// ANCHOR: wanted
const WANTED: [&str; 6] = [
    "dram__bytes_read",
    "dram__bytes_write",
    "sm__ctas_launched",
    "lts__t_sectors_op_read",
    "smsp__sass_thread_inst_executed_op_ffma_pred_on",
    "sm__throughput",
];
// ANCHOR_END: wanted

// ANCHOR: solution
fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let catalogue = Catalogue::for_chip("GH100")?;
    let fit = |names: &[&str]| {
        catalogue
            .plan(names)
            .is_ok_and(|plan| plan.pass_count() == 1)
    };

    let mut groups: Vec<Vec<&str>> = Vec::new();
    for name in WANTED {
        let has_room = |group: &&mut Vec<&str>| fit(&[group, &[name][..]].concat());
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(name),
            None => groups.push(vec![name]),
        }
    }
    for group in groups {
        writeln!(stdout(), "passes: {}", catalogue.plan(&group)?.pass_count())?;
        for name in group {
            writeln!(stdout(), "  {name}")?;
        }
    }
    Ok(())
}
// ANCHOR_END: solution
