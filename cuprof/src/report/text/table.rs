//! Columns of text.

use crate::terminal::escaped;

/// A name is cut where its line would pass this.
const WIDTH: usize = 120;
const NARROWEST_NAME: usize = 30;

pub fn clipped(text: &str, width: usize) -> String {
    match text.chars().count() > width {
        true => text.chars().take(width - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

/// Nothing if there are no rows. A heading that starts with `<` is aligned to the left, with its column.
pub fn table<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    most: usize,
) -> String {
    let count = rows.len();
    if count == 0 {
        return String::new();
    }
    let mut lines = vec![headings.map(|it| it.trim_start_matches('<').to_owned())];
    lines.extend(
        rows.take(most)
            .map(|row| row.map(|cell| clipped(&escaped(&cell), WIDTH))),
    );
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths = Vec::from_iter((0..N).filter_map(width));
    let left_for_last = WIDTH.saturating_sub(widths[..N - 1].iter().sum::<usize>() + 2 * N);

    let mut text = format!("\n{title}\n");
    for cells in &lines {
        let mut line = String::new();
        for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
            line += &match headings[column].starts_with('<') {
                true if column == N - 1 => {
                    format!("  {}", clipped(cell, left_for_last.max(NARROWEST_NAME)))
                }
                true => format!("  {cell:<width$}"),
                false => format!("  {cell:>width$}"),
            };
        }
        text += line.trim_end();
        text += "\n";
    }
    if count > most {
        text += &format!("  and {} more\n", count - most);
    }
    text
}
