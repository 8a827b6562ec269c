//! Tables, for a terminal or a page.

use serde::Serialize;

use crate::terminal::escaped;
use crate::units;

/// A name is cut where its line would pass this.
const WIDTH: usize = 120;
const NARROWEST_NAME: usize = 30;

pub fn clipped(text: &str, width: usize) -> String {
    match text.chars().count() > width {
        true => text.chars().take(width - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    text: String,
    /// What a page sorts by, if not by the text.
    number: Option<f64>,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        let (text, number) = (text.into(), None);
        Self { text, number }
    }

    pub fn number(number: f64, text: String) -> Self {
        let number = Some(number);
        Self { text, number }
    }

    pub fn count(count: impl Into<u64>) -> Self {
        let count = count.into();
        Self::number(count as f64, count.to_string())
    }

    pub fn time(nanoseconds: u64) -> Self {
        Self::number(nanoseconds as f64, units::time(nanoseconds))
    }

    pub fn bytes(bytes: u64) -> Self {
        Self::number(bytes as f64, units::bytes(bytes))
    }

    pub fn share(percent: f64) -> Self {
        Self::number(percent, format!("{percent:.0}%"))
    }

    /// A dash for what is unknown, or does not apply.
    pub fn of<T>(value: Option<T>, show: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::text("-"), show)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Table {
    pub title: String,
    /// One that starts with `<` is aligned to the left, with its column.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    pub footnote: Option<String>,
    /// Whether its headings are so many or so long that a terminal shows them down the side.
    #[serde(skip)]
    pub is_sideways: bool,
    /// Whether there are more rows than it has, so that it cannot say how many it leaves out.
    #[serde(skip)]
    pub is_excerpt: bool,
}

impl Table {
    pub fn new<const N: usize>(
        title: impl Into<String>,
        headings: [&str; N],
        rows: impl Iterator<Item = [Cell; N]>,
    ) -> Self {
        Self {
            title: title.into(),
            headings: headings.map(String::from).into(),
            rows: rows.map(Vec::from).collect(),
            ..Self::default()
        }
    }

    /// Nothing if there are no rows.
    pub fn render(&self, most_rows: usize) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let cell = |text: &str| clipped(&escaped(text), WIDTH);
        let headings = self.headings.iter();
        let mut lines = vec![Vec::from_iter(
            headings.map(|it| cell(it.trim_start_matches('<'))),
        )];
        let rows = self.rows.iter().take(most_rows);
        lines.extend(rows.map(|row| row.iter().map(|it| cell(&it.text)).collect()));

        let mut text = format!("\n{}\n", self.title);
        text += &match self.is_sideways {
            true => sideways(&lines),
            false => columns(&lines, |column| self.headings[column].starts_with('<')),
        };
        if let more @ 1.. = self.rows.len().saturating_sub(most_rows)
            && !self.is_excerpt
        {
            text += &format!("  and {more} more\n");
        }
        text.extend(self.footnote.iter().map(|it| format!("  {it}\n")));
        text
    }
}

fn width_of<'a>(cells: impl IntoIterator<Item = &'a String>) -> usize {
    let widths = cells.into_iter().map(|it| it.chars().count());
    widths.max().unwrap_or(0)
}

fn columns(lines: &[Vec<String>], is_left: impl Fn(usize) -> bool) -> String {
    let last = lines[0].len() - 1;
    let widths = Vec::from_iter((0..=last).map(|at| width_of(lines.iter().map(|it| &it[at]))));
    let left_for_last = WIDTH.saturating_sub(widths[..last].iter().sum::<usize>() + 2 * (last + 1));

    let mut text = String::new();
    for cells in lines {
        let mut line = String::new();
        for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
            line += &match is_left(column) {
                true if column == last => {
                    format!("  {}", clipped(cell, left_for_last.max(NARROWEST_NAME)))
                }
                true => format!("  {cell:<width$}"),
                false => format!("  {cell:>width$}"),
            };
        }
        text += line.trim_end();
        text += "\n";
    }
    text
}

/// Each row becomes a column. Those that do not fit come below the others.
fn sideways(lines: &[Vec<String>]) -> String {
    let (headings, rows) = (&lines[0], &lines[1..]);
    let room = WIDTH.saturating_sub(width_of(headings) + 2) / (width_of(rows.iter().flatten()) + 2);
    let blocks = rows.chunks(room.max(1)).map(|rows| {
        let line = |at: usize| {
            let cells = [headings].into_iter().chain(rows);
            cells.map(|it| it[at].clone()).collect()
        };
        columns(&Vec::from_iter((0..headings.len()).map(line)), |at| at == 0)
    });
    Vec::from_iter(blocks).join("\n")
}
