//! The first kernel of `pc_sampling`'s listing, with each line's share as a bar behind it.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::canvas::{Canvas, LINE, ORANGE, WIDTH};

const SOURCE: Range<f64> = 56.0..WIDTH - 10.0;
const CHARACTER: f64 = 7.23;
/// Where the listing's share ends, its reason ends, and its source begins.
const COLUMNS: [usize; 3] = [7, 42, 48];

pub fn draw(output: &str) -> Result<Canvas> {
    let mut canvas = Canvas::new("A kernel's source, with each line's share of the samples");
    let rows: Vec<_> = output
        .lines()
        .skip(2)
        .take_while(|line| !line.is_empty())
        .collect();
    ensure!(!rows.is_empty(), "the output has no listing");
    for row in rows {
        let column = |range: Range<usize>| row.get(range).context("a row is cut short");
        let share = column(0..COLUMNS[0])?.trim();
        let reason = column(COLUMNS[0]..COLUMNS[1])?.trim();
        let source = row.get(COLUMNS[2]..).unwrap_or_default();

        if let Some(percent) = share.strip_suffix('%') {
            let width = percent.parse::<f64>()? / 100.0 * (SOURCE.end - SOURCE.start);
            if width > 0.0 {
                canvas.bar(SOURCE.start..SOURCE.start + width, ORANGE, 0.45);
            }
            canvas.text(SOURCE.start - 6.0, "small end", share);
        }
        let indent = source.len() - source.trim_start().len();
        let x = SOURCE.start + 6.0 + CHARACTER * indent as f64;
        let room = ((SOURCE.end - x) / CHARACTER) as usize;
        canvas.text(x, "code", &cut(source.trim_start(), room));
        if !reason.is_empty() && source.len() + reason.len() < 60 {
            canvas.text(SOURCE.end - 10.0, "small end", reason);
        }
        canvas.y += LINE;
    }
    Ok(canvas)
}

fn cut(text: &str, room: usize) -> String {
    if text.chars().count() > room {
        text.chars()
            .take(room.saturating_sub(1))
            .chain(['…'])
            .collect()
    } else {
        text.to_owned()
    }
}
