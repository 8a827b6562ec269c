//! The names of tools and workloads.

use clap::ValueEnum;

/// Returns the value as it is typed on the command line.
pub fn name_of(value: impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is skipped");
    value.get_name().to_owned()
}
