//! An SVG picture that takes the colours of the book's theme.

use std::ops::Range;

use svg::node::element::{Polygon, Rectangle, Style, Text, Title};
use svg::{Document, Node};

/// This width is narrow enough for the text to be legible on a phone.
pub const WIDTH: f64 = 520.0;
pub const LINE: f64 = 20.0;

// Dark text shows on each of these, and each shows on a light and on a dark page.
pub const BLUE: &str = "#56b4e9";
pub const ORANGE: &str = "#e69f00";
pub const GREEN: &str = "#3cc29b";
pub const GREY: &str = "#a0a0a0";

/// `:root` is the picture only where it is a file of its own, as in the README.
const STYLE: &str = "svg.picture:root { color: #222; background: #fff } \
    svg.picture { font: 14px sans-serif; fill: currentColor } \
    .picture .on-bar { fill: #111; font-size: 12px; text-anchor: middle } \
    .picture .code { font: 12px monospace } \
    .picture .small { font-size: 12px } \
    .picture .middle { text-anchor: middle } \
    .picture .end { text-anchor: end }";

pub struct Canvas {
    document: Document,
    /// The top of what is drawn next.
    pub y: f64,
}

impl Canvas {
    /// Starts a picture. `title` is for those who cannot see the picture.
    pub fn new(title: &str) -> Self {
        let document = Document::new().set("class", "picture").set("role", "img");
        let document = document.add(Title::new(title)).add(Style::new(STYLE));
        Self { document, y: 8.0 }
    }

    /// Writes on the line that begins at `self.y`.
    pub fn text(&mut self, x: f64, class: &str, text: &str) {
        let text = Text::new(text).set("class", class);
        let text = text.set("x", round(x)).set("y", round(self.y + 14.5));
        self.document.append(text);
    }

    /// Draws a bar on the current line, wide enough to be seen.
    pub fn bar(&mut self, x: Range<f64>, colour: &str, opacity: f64) {
        let bar = Rectangle::new().set("fill", colour).set("opacity", opacity);
        let bar = bar.set("width", round((x.end - x.start).max(1.0)));
        let bar = bar.set("x", round(x.start)).set("y", round(self.y));
        self.document.append(bar.set("height", LINE));
    }

    pub fn area(&mut self, corners: impl Iterator<Item = (f64, f64)>, colour: &str, opacity: f64) {
        let corners = corners.map(|(x, y)| format!("{},{}", round(x), round(y)));
        let area = Polygon::new().set("fill", colour).set("opacity", opacity);
        let points = corners.collect::<Vec<_>>().join(" ");
        self.document.append(area.set("points", points));
    }

    /// Labels the times from 0 to `end`, which lie along `x`, at round intervals.
    pub fn time_axis(&mut self, x: Range<f64>, end: f64, unit: &str) {
        let steps = (0..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u32.pow(power)));
        let step = steps.map(f64::from).find(|step| end / step <= 6.0);
        let times = (0..).map(|at| f64::from(at) * step.unwrap_or(end));
        for time in times.take_while(|time| *time <= end) {
            let (x, y) = (x.start + time / end * (x.end - x.start), self.y);
            let tick = [(x, y), (x + 1.0, y), (x + 1.0, y + 4.0), (x, y + 4.0)];
            self.area(tick.into_iter(), "currentColor", 1.0);
            let class = if x > WIDTH - 20.0 { "end" } else { "middle" };
            self.y += 2.0;
            self.text(x, &format!("small {class}"), &time.to_string());
            self.y = y;
        }
        self.y += LINE;
        self.text((x.start + x.end) / 2.0, "small middle", unit);
        self.y += LINE;
    }

    /// Returns the file, with `place` as its last line.
    pub fn finish(mut self, place: &str) -> String {
        self.y += 6.0;
        self.text(WIDTH - 10.0, "small end", place);
        let size = (0.0, 0.0, WIDTH, self.y + LINE + 6.0);
        format!("{}\n", self.document.set("viewBox", size))
    }
}

fn round(length: f64) -> f64 {
    (length * 10.0).round() / 10.0
}
