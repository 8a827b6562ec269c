//! `activity_trace`'s table as a lane for the host and one for each stream.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};

use super::canvas::{BLUE, Canvas, GREEN, GREY, LINE, ORANGE, WIDTH};

const LANE: Range<f64> = 80.0..WIDTH - 10.0;

struct Bar<'a> {
    micros: Range<f64>,
    colour: &'static str,
    label: &'a str,
}

pub fn draw(output: &str) -> Result<Canvas> {
    let lanes = read(output)?;
    let bars = lanes.values().flatten();
    let end = bars.map(|bar| bar.micros.end).fold(0.0, f64::max);
    let x = |micros: f64| LANE.start + micros / end * (LANE.end - LANE.start);

    let mut canvas = Canvas::new("A timeline of the host's calls, and of each stream's work");
    for (name, bars) in &lanes {
        canvas.text(8.0, "", name);
        canvas.bar(LANE, GREY, 0.15);
        for bar in bars {
            let (left, right) = (x(bar.micros.start), x(bar.micros.end));
            canvas.bar(left..right, bar.colour, 1.0);
            if right - left > 6.5 * bar.label.len() as f64 {
                canvas.text((left + right) / 2.0, "on-bar", bar.label);
            }
        }
        canvas.y += LINE + 8.0;
    }
    canvas.y -= 6.0;
    canvas.time_axis(LANE, end, "microseconds since the first call");
    Ok(canvas)
}

fn read(output: &str) -> Result<BTreeMap<String, Vec<Bar<'_>>>> {
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for line in output.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [
            _,
            call,
            called,
            in_call,
            stream,
            start,
            took,
            symbol,
            label,
            ..,
        ] = words[..]
        else {
            continue;
        };
        if !call.starts_with("cu") {
            continue;
        }
        let colour = match symbol {
            ">" => BLUE,
            "#" => ORANGE,
            "<" => GREEN,
            _ => GREY,
        };
        let on_host = ("host".to_owned(), called, in_call);
        for (lane, start, took) in [on_host, (format!("stream {stream}"), start, took)] {
            let (start, took): (f64, f64) = (start.parse()?, took.parse()?);
            let micros = start..start + took;
            lanes.entry(lane).or_default().push(Bar {
                micros,
                colour,
                label,
            });
        }
    }
    ensure!(!lanes.is_empty(), "the output has no rows");
    Ok(lanes)
}
