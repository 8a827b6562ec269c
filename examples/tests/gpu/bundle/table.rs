//! The verdicts of several runs as Markdown: for each machine, groups of tests by CUPTI.

use fixtures::Outcome;

use super::results::Results;
use crate::programs::is_example;

pub fn of(runs: &[Results]) -> String {
    let machine = |run: &Results| (run.place.gpu.clone(), run.place.driver.clone());
    let release = |run: &Results| {
        let parts = run.place.cupti.split('.');
        parts
            .map(|part| part.parse::<u32>().ok())
            .collect::<Vec<_>>()
    };
    let mut runs: Vec<_> = runs.iter().collect();
    runs.sort_by_key(|run| (machine(run), release(run)));
    let machines = runs.chunk_by(|a, b| machine(a) == machine(b));
    machines.map(of_one_machine).collect::<Vec<_>>().join("\n")
}

fn of_one_machine(runs: &[&Results]) -> String {
    let mut groups = Vec::new();
    for (group, _) in runs.iter().flat_map(|run| run.verdicts()) {
        if !groups.contains(&group) {
            groups.push(group);
        }
    }
    let (examples, others): (Vec<_>, _) = groups.into_iter().partition(|group| is_example(group));

    let place = &runs[0].place;
    let (gpu, driver) = (as_text(&place.gpu), as_text(&place.driver));
    let mut text = format!("{gpu}, with a driver for CUDA {driver}, by release of CUPTI:\n");
    let mut reasons = Vec::new();
    for (title, groups) in [("Example", examples), ("Other tests", others)] {
        if groups.is_empty() {
            continue;
        }
        let releases = runs.iter().map(|run| as_text(&run.place.cupti));
        let mut rows = vec![
            [title.to_owned()]
                .into_iter()
                .chain(releases)
                .collect::<Vec<_>>(),
        ];
        for group in groups {
            let cells = runs.iter().map(|run| cell(run, group, &mut reasons));
            rows.push([as_text(group)].into_iter().chain(cells).collect());
        }
        text += &format!("\n{}", aligned(rows));
    }
    if !reasons.is_empty() {
        text += "\n";
    }
    for (number, reason) in (1..).zip(reasons) {
        text += &format!("{number}. {}\n", as_text(&reason));
    }
    text
}

/// Returns a group's cell, which refers to its reason by number.
fn cell(run: &Results, group: &str, reasons: &mut Vec<String>) -> String {
    match run.verdicts().find(|(name, _)| *name == group) {
        None => "not run".into(),
        Some((_, Outcome::Passed)) => "passed".into(),
        Some((_, Outcome::Failed(_))) => "**failed**".into(),
        Some((_, Outcome::NotRun(reason))) => {
            let known = reasons.iter().position(|known| *known == reason);
            let at = known.unwrap_or(reasons.len());
            reasons.extend(known.is_none().then_some(reason));
            format!("not run ({})", at + 1)
        }
    }
}

/// Returns an aligned table, whose header is the first row.
fn aligned(mut rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths);
        let cells = cells.map(|(cell, &width)| format!("| {cell:<width$} "));
        cells.collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

/// Keeps Markdown and the terminal from acting on `text`.
fn as_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.replace(char::is_control, " ").chars() {
        let starts_word = !escaped.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        if r"\`*~<>[]{}|&#$".contains(character) || character == '_' && starts_word {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
