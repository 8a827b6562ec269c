//! Names that are not CUPTI's: nvprof's, and those of sets. The tables are text
//! files, so that the book can show them as they are.

const NVPROF: &str = include_str!("nvprof.txt");
const SETS: &str = include_str!("sets.txt");

/// Returns the events and metrics of nvprof, such as `ipc`, that are translated to today's.
pub fn nvprof_names() -> Vec<&'static str> {
    names(NVPROF)
}

/// Returns the names, such as `memory`, that stand for several metrics.
pub fn set_names() -> Vec<&'static str> {
    names(SETS)
}

/// One way to work out a metric of nvprof's.
pub(super) struct Translation {
    pub name: &'static str,
    pub unit: Option<&'static str>,
    /// Factors and sub-metrics, to multiply and add up.
    pub terms: Vec<(f64, &'static str)>,
}

/// Returns the ways to work out `name`, best first.
pub(super) fn translations(name: &str) -> impl Iterator<Item = Translation> {
    let term = |text: &'static str| match text.split_once('*') {
        Some((factor, name)) => (factor.parse().expect("a factor is a number"), name),
        None => (1.0, text),
    };
    let rows = rows(NVPROF).filter(|[first, ..]| first.eq_ignore_ascii_case(name));
    rows.map(move |[name, unit, formula]| Translation {
        name,
        unit: Some(unit).filter(|&unit| unit != "-"),
        terms: formula.split(" + ").map(term).collect(),
    })
}

/// Returns the members of the set called `name`, or that name alone if it is no set's.
pub(super) fn expand(name: &str, is_for_sampling: bool) -> Vec<&str> {
    let wanted = if is_for_sampling {
        "sampling"
    } else {
        "ranges"
    };
    let members: Vec<&str> = rows(SETS)
        .filter(|&[set, profiler, _]| set.eq_ignore_ascii_case(name) && profiler == wanted)
        .map(|[.., member]| member)
        .collect();
    if members.is_empty() {
        vec![name]
    } else {
        members
    }
}

fn names(table: &'static str) -> Vec<&'static str> {
    let mut names: Vec<_> = rows(table).map(|[name, ..]| name).collect();
    names.dedup();
    names
}

/// Returns the first two words of each line, and the rest of it.
fn rows(table: &'static str) -> impl Iterator<Item = [&'static str; 3]> {
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| {
        let (first, rest) = line.split_once(' ')?;
        let (second, rest) = rest.trim_start().split_once(' ')?;
        Some([first, second, rest.trim_start()])
    })
}
