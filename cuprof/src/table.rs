//! Tables, for a terminal or a page.

use cuprof_analysis::clipping::{clipped, clipped_apart};
use cuprof_analysis::units;
use serde::Serialize;

use crate::screen::{HEADINGS, Screen, TITLE};
use crate::subject::Subject;
use crate::terminal::escaped;

/// A name is cut where its line would pass the screen's width, but keeps this many characters.
const MIN_NAME_WIDTH: usize = 16;
/// A sentence can have a name of any length in it.
const MAX_SENTENCE_WIDTH: usize = 300;

#[derive(Clone, Debug, Serialize)]
pub struct Cell {
    text: String,
    /// The number that a page sorts by. Without one, a page sorts by the text.
    number: Option<f64>,
    /// What the cell's row leads to on a page's timeline.
    subject: Option<Subject>,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            number: None,
            subject: None,
        }
    }

    pub fn number(number: f64, text: String) -> Self {
        Self {
            number: Some(number),
            ..Self::text(text)
        }
    }

    pub fn about(self, subject: Subject) -> Self {
        Self {
            subject: Some(subject),
            ..self
        }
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

    /// Shows `value`, or a dash if the value is unknown or does not apply.
    pub fn of<T>(value: Option<T>, show: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::text("-"), show)
    }
}

/// Whether a table shows its totals as they are, or divided among so many steps.
#[derive(Clone, Copy, Debug)]
pub enum Per {
    Run,
    Step(u64),
}

impl Per {
    fn divisor(self) -> u64 {
        match self {
            Self::Run => 1,
            Self::Step(steps) => steps.max(1),
        }
    }

    pub fn title(self, title: &str) -> String {
        match self {
            Self::Run => title.into(),
            Self::Step(_) => format!("{title}, in each step"),
        }
    }

    pub fn share_of(self, total: u64) -> u64 {
        total / self.divisor()
    }

    pub fn time(self, nanoseconds: u64) -> Cell {
        Cell::time(self.share_of(nanoseconds))
    }

    /// Shows a time, or a dash for none.
    pub fn any_time(self, nanoseconds: u64) -> Cell {
        Cell::of((nanoseconds > 0).then_some(nanoseconds), |time| {
            self.time(time)
        })
    }

    /// Shows a count. What happens in only some of the steps has decimals.
    pub fn count(self, count: u64) -> Cell {
        let mean = count as f64 / self.divisor() as f64;
        if count.is_multiple_of(self.divisor()) {
            Cell::count(self.share_of(count))
        } else {
            Cell::number(mean, units::reading(mean, None))
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Table {
    pub title: String,
    /// The columns' headings. A heading that starts with `<` aligns its column to the left.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    pub footnote: Option<String>,
    /// Whether the headings are so many or so long that a terminal shows them down the side.
    #[serde(skip)]
    pub is_sideways: bool,
    /// Whether `rows` is only the first few, so that the table cannot say how many it leaves out.
    #[serde(skip)]
    pub is_excerpt: bool,
    /// Whether the last column has sentences, which are wrapped to fit.
    #[serde(skip)]
    pub has_sentences: bool,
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

    pub fn remove_column(&mut self, heading: &str) {
        if let Some(column) = self.headings.iter().position(|other| other == heading) {
            self.headings.remove(column);
            for row in &mut self.rows {
                row.remove(column);
            }
        }
    }

    /// Returns the table as text, which is empty if there are no rows.
    pub fn render(&self, screen: Screen) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let headings = self.headings.iter();
        let headings = headings.map(|heading| escaped(heading.trim_start_matches('<')));
        let mut lines: Vec<Vec<String>> = vec![headings.collect()];
        let rows = self.rows.iter().take(screen.rows);
        lines.extend(rows.map(|row| row.iter().map(|cell| escaped(&cell.text)).collect()));

        let mut text = format!("\n{}", screen.styled(TITLE, &self.title));
        if self.is_sideways {
            text += &sideways(&lines, screen);
        } else {
            let is_left = |column: usize| self.headings[column].starts_with('<');
            let mut lines = columns(&lines, screen, self.has_sentences, is_left);
            lines[0] = screen.painted(HEADINGS, &lines[0]);
            text.extend(lines);
        }
        if let more @ 1.. = self.rows.len().saturating_sub(screen.rows)
            && !self.is_excerpt
        {
            text += &format!("  and {more} more\n");
        }
        text.extend(
            self.footnote
                .iter()
                .map(|footnote| screen.wrapped(&format!("  {}", escaped(footnote)))),
        );
        text
    }
}

fn width_of<'a>(cells: impl IntoIterator<Item = &'a String>) -> usize {
    let widths = cells.into_iter().map(|cell| cell.chars().count());
    widths.max().unwrap_or(0)
}

fn columns(
    lines: &[Vec<String>],
    screen: Screen,
    has_sentences: bool,
    is_left: impl Fn(usize) -> bool,
) -> Vec<String> {
    let last = lines[0].len() - 1;
    let (mut texts, mut used) = (vec![String::new(); lines.len()], 0);
    for column in 0..=last {
        let room = if column == last && is_left(column) {
            screen.width().saturating_sub(used + 2).max(MIN_NAME_WIDTH)
        } else {
            screen.width()
        };
        let cells: Vec<&str> = lines.iter().map(|line| &*line[column]).collect();
        let cells = if column == last && has_sentences {
            let wrap =
                |cell: &&str| screen.wrapped_at(&clipped(cell, MAX_SENTENCE_WIDTH), used + 2);
            cells.iter().map(wrap).collect()
        } else {
            clipped_apart(&cells, room)
        };
        let width = width_of(&cells);
        for (text, cell) in texts.iter_mut().zip(cells) {
            *text += &if is_left(column) {
                format!("  {cell:<width$}")
            } else {
                format!("  {cell:>width$}")
            };
        }
        used += width + 2;
    }
    let lines = texts.iter().map(|text| text.trim_end().to_owned() + "\n");
    lines.collect()
}

/// Lays each row out as a column. Columns that do not fit come below the others.
fn sideways(lines: &[Vec<String>], screen: Screen) -> String {
    let (headings, rows) = (&lines[0], &lines[1..]);
    let room = screen.width().saturating_sub(width_of(headings) + 2)
        / (width_of(rows.iter().flatten()) + 2);
    let blocks = rows.chunks(room.max(1)).map(|rows| {
        let line = |index: usize| {
            let cells = [headings].into_iter().chain(rows);
            cells.map(|row| row[index].clone()).collect()
        };
        let transposed: Vec<_> = (0..headings.len()).map(line).collect();
        columns(&transposed, screen, false, |column| column == 0).concat()
    });
    blocks.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_with_an_endless_name_is_cut() {
        let rows = [[Cell::text("x".repeat(100_000))]].into_iter();
        let table = Table {
            has_sentences: true,
            ..Table::new("Idle time", ["<cause"], rows)
        };
        let text = table.render(Screen::plain(1));
        assert!(text.ends_with("x…\n") && text.len() < 2 * MAX_SENTENCE_WIDTH);
    }
}
