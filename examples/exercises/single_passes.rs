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

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let catalogue = Catalogue::for_chip("GH100")?;
    for group in groups(&catalogue) {
        writeln!(stdout(), "passes: {}", catalogue.plan(&group)?.pass_count())?;
        for name in group {
            writeln!(stdout(), "  {name}")?;
        }
    }
    Ok(())
}

// ANCHOR: task
/// Splits `WANTED` into groups. Each metric in turn goes to the end of the first group with which
/// it can be measured in one pass. If there is no such group, the metric starts a new last group.
fn groups(catalogue: &Catalogue) -> Vec<Vec<&'static str>> {
    // ANCHOR_END: task
    // ANCHOR: solution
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
    groups
    // ANCHOR_END: solution
}
