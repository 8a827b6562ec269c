//! Draws the book's pictures from its captured runs.

mod canvas;
mod counters;
mod hot_lines;
mod overhead;
mod roofline;
mod timeline;
mod versions;

use std::fs;

use anyhow::{Context, Result};
use fixtures::workspace;

use crate::generated::Generated;
use crate::transcript::Transcript;
use canvas::Canvas;

type Draw = fn(&str) -> Result<Canvas>;

/// Each picture's name, the capture that it shows, and what draws it.
const PICTURES: [(&str, &str, Draw); 4] = [
    ("timeline", "activity_trace", timeline::draw),
    ("counters", "event_sampling-json", counters::draw),
    ("hot-lines", "pc_sampling", hot_lines::draw),
    ("case-study", "case_study", versions::draw),
];

pub fn draw() -> Result<Vec<Generated>> {
    let draw_one = |(name, capture, draw): (&str, &str, Draw)| {
        let transcript = Transcript::read(capture)?;
        let canvas = draw(transcript.output()).with_context(|| format!("cannot draw {capture}"))?;
        Ok(picture(name, canvas, &transcript.place))
    };
    let results = fs::read_to_string(workspace().join("book/src/output/overhead.jsonl"))?;
    let overhead =
        overhead::draw(&results).map(|(canvas, place)| picture("overhead", canvas, &place));
    let roofline = roofline::draw().map(|(canvas, gpu)| picture("roofline", canvas, &gpu));
    PICTURES
        .into_iter()
        .map(draw_one)
        .chain([overhead, roofline])
        .collect()
}

fn picture(name: &str, canvas: Canvas, place: &str) -> Generated {
    Generated {
        path: workspace().join(format!("book/src/pictures/{name}.svg")),
        contents: canvas.finish(place).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_of_another_form_is_an_error() {
        for (name, _, draw) in PICTURES {
            for output in ["", "Error: no\n", "{}"] {
                assert!(draw(output).is_err(), "{name} drew {output:?}");
            }
        }
    }

    #[test]
    fn a_bar_is_where_its_times_are_and_a_name_stays_text() -> Result<()> {
        let rows = "1 cuA 0 1 7 0 500 # a<b>&c 1x1\n2 cuB 1 1 7 500 500 > upload 1 MiB\n";
        let svg = timeline::draw(rows)?.finish("");
        assert!(svg.contains("a&lt;b&gt;&amp;c"), "{svg}");
        // The lane runs from 80 to 510, and the second bar is its right half.
        assert!(svg.contains(r#"width="215" x="295""#), "{svg}");
        Ok(())
    }
}
