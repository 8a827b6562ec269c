//! How text is laid out for the place that it goes to: a terminal, or a file or pipe.

use console::{Style, Term};
use textwrap::{Options, WordSplitter};

/// Tables in a file or a pipe are this wide at most.
const PLAIN_WIDTH: usize = 120;
/// A narrower terminal wraps the lines itself.
const MIN_WIDTH: usize = 40;
/// The later lines of a wrapped sentence are indented by this much more than its first.
const HANGING_INDENT: &str = "  ";

pub const TITLE: Style = Style::new().bold();
pub const HEADINGS: Style = Style::new().dim();
pub const FINDING: Style = Style::new().yellow().bold();
pub const CODE: Style = Style::new().cyan();
pub const WARNING: Style = Style::new().red();

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// How many rows each table has at most.
    pub rows: usize,
    /// The terminal's width. Anywhere else, sentences are not wrapped.
    columns: Option<usize>,
    has_colour: bool,
}

impl Screen {
    #[cfg(test)]
    pub fn plain(rows: usize) -> Self {
        Self {
            rows,
            columns: None,
            has_colour: false,
        }
    }

    /// Returns a screen of this width, with no colour.
    pub fn of_width(columns: usize, rows: usize) -> Self {
        Self {
            rows,
            columns: Some(MIN_WIDTH.max(columns)),
            has_colour: false,
        }
    }

    pub fn stdout(rows: usize) -> Self {
        Self::of(&Term::stdout(), console::colors_enabled(), rows)
    }

    pub fn stderr(rows: usize) -> Self {
        Self::of(&Term::stderr(), console::colors_enabled_stderr(), rows)
    }

    fn of(stream: &Term, has_colour: bool, rows: usize) -> Self {
        let size = stream.size_checked();
        Self {
            rows,
            columns: size.map(|(_, columns)| MIN_WIDTH.max(columns.into())),
            has_colour,
        }
    }

    pub fn with_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    pub fn width(self) -> usize {
        self.columns.unwrap_or(PLAIN_WIDTH)
    }

    /// Returns the lines of `text`, each wrapped to the terminal's width.
    pub fn wrapped(self, text: &str) -> String {
        let wrap = |line: &str| {
            let words = line.trim_start();
            let indent = line.len() - words.len();
            format!("{}{}\n", &line[..indent], self.wrapped_at(words, indent))
        };
        text.lines().map(wrap).collect()
    }

    /// Wraps `words`, which start at the column `start`.
    pub fn wrapped_at(self, words: &str, start: usize) -> String {
        let Some(columns) = self.columns else {
            return words.into();
        };
        // A recording's text can start with any number of spaces.
        let start = start.min(columns);
        let options = Options::new(columns.saturating_sub(start))
            .subsequent_indent(HANGING_INDENT)
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        textwrap::wrap(words, options).join(&format!("\n{:start$}", ""))
    }

    /// Returns the lines of `text` in `style`, if the screen has colour.
    pub fn painted(self, style: Style, text: &str) -> String {
        let style = style.force_styling(self.has_colour);
        let paint = |line| format!("{}\n", style.apply_to(line));
        text.lines().map(paint).collect()
    }

    /// Returns `text` wrapped and painted.
    pub fn styled(self, style: Style, text: &str) -> String {
        self.painted(style, &self.wrapped(text))
    }
}
