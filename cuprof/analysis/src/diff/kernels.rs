//! Matches the kernels of one recording with those of another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use cuprof_format::symbol;
use regex_lite::Regex;

use super::Sides;
use crate::KernelNames;
use crate::model::Report;

/// Returns the totals of each recording's kernels. A kernel that both have is under one name.
pub fn matched(reports: [&Report; 2]) -> [Sides; 2] {
    let names = KernelNames::for_both(&reports[0].kernel_names, &reports[1].kernel_names);
    let mut sides = reports.map(|report| by_name(report, &names));
    pair_changed_overloads(reports, &names, &mut sides);
    sides
}

/// Returns the totals of each kernel by name. A symbol would not do, since it changes with a
/// kernel's parameters, and in an anonymous namespace with each build.
fn by_name(report: &Report, names: &KernelNames) -> Sides {
    let mut sides = Sides::new();
    for kernel in &report.kernels {
        let side = sides.entry(names.name(&kernel.symbol)).or_default();
        side.add_kernels(kernel.count, kernel.total_ns);
    }
    // A graph's id need not be the same in the next run.
    for graph in report.graphs.iter().filter(|graph| graph.kernels.is_none()) {
        let side = sides.entry("(whole graphs)".into()).or_default();
        side.add_kernels(graph.launches, graph.gpu_ns);
    }
    sides
}

/// Matches up overloads whose parameters, and so whose names, have changed. If just one overload of
/// a kernel is gone and just one is new, they are the same kernel, and get the new name.
fn pair_changed_overloads(reports: [&Report; 2], names: &KernelNames, sides: &mut [Sides; 2]) {
    let mut unmatched: BTreeMap<String, [BTreeSet<String>; 2]> = BTreeMap::new();
    for (side, report) in reports.into_iter().enumerate() {
        for kernel in &report.kernels {
            let name = names.name(&kernel.symbol);
            if !sides[1 - side].contains_key(&name) {
                let short_name = in_common_spelling(&symbol::Demangled::of(&kernel.symbol).short);
                unmatched.entry(short_name).or_default()[side].insert(name);
            }
        }
    }
    for [mut gone, mut new] in unmatched.into_values() {
        if (gone.len(), new.len()) == (1, 1)
            && let Some((old_name, new_name)) = gone.pop_first().zip(new.pop_first())
            && let Some(side) = sides[0].remove(&old_name)
        {
            sides[0].insert(new_name, side);
        }
    }
}

/// Returns the name without the parts that demanglers differ on. cuprof spells a template's argument
/// as `(unsigned long)3`, where a trace has `3ul`. They also put `const` in different places.
fn in_common_spelling(name: &str) -> String {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:\((?:unsigned |long |int)*(?:long|int)\))?(-?\b\d+)u?l{0,2}\b")
            .expect("it is valid")
    });
    NUMBER.replace_all(name, "$1").replace(" const", "")
}

/// Returns whether `torch.compile` has made other kernels than before. The kernels are then fused and
/// numbered anew, so even a name that both recordings have can stand for other work.
pub fn were_compiled_anew(sides: &[Sides; 2]) -> bool {
    let [old, new] = sides.each_ref().map(|kernels| {
        let compiled = kernels
            .keys()
            .filter(|name| symbol::is_inductor_kernel(name));
        compiled.collect::<Vec<_>>()
    });
    old != new && !old.is_empty() && !new.is_empty()
}
