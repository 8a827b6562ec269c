//! `event_sampling`'s percentages, each as an area over time.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::canvas::{BLUE, Canvas, GREEN, GREY, LINE, ORANGE, WIDTH};

const PLOT: Range<f64> = 50.0..WIDTH - 10.0;
const HEIGHT: f64 = 56.0;

pub fn draw(output: &str) -> Result<Canvas> {
    let report: Value = serde_json::from_str(output)?;
    let list = |name: &str| report[name].as_array().filter(|list| !list.is_empty());
    let samples = list("samples").context("there are no samples")?;
    let units = report["units"].as_object().context("there are no units")?;
    ensure!(units.values().all(|unit| unit == "percent"), "{units:?}");

    let nanos = |item: &Value, edge: &str| item[edge].as_i64().unwrap_or_default();
    let millis = |item, edge| (nanos(item, edge) - nanos(&samples[0], "start_ns")) as f64 / 1e6;
    let end = millis(&samples[samples.len() - 1], "end_ns");
    let x = |item, edge| PLOT.start + millis(item, edge) / end * (PLOT.end - PLOT.start);

    let mut canvas = Canvas::new("Counters over time, through the phases of a program");
    for phase in list("phases").context("there are no phases")? {
        let (left, right) = (x(phase, "start_ns"), x(phase, "end_ns"));
        canvas.bar(left + 1.0..right - 1.0, GREY, 0.3);
        let name = phase["name"].as_str().unwrap_or_default();
        canvas.text((left + right) / 2.0, "middle", name);
    }
    canvas.y += LINE + 4.0;

    for (name, colour) in units.keys().zip([BLUE, GREEN, ORANGE].into_iter().cycle()) {
        canvas.text(PLOT.start, "code", name.split('.').next().unwrap_or(name));
        let (top, bottom) = (canvas.y + LINE, canvas.y + LINE + HEIGHT);
        let floor = [(PLOT.end, bottom), (PLOT.start, bottom)];
        let frame = [(PLOT.start, top), (PLOT.end, top)].into_iter();
        canvas.area(frame.chain(floor), GREY, 0.15);

        let mut outline = Vec::new();
        for sample in samples {
            let percent = sample["values"][name].as_f64();
            let y = bottom - HEIGHT * percent.context("a value is not available")? / 100.0;
            outline.extend([(x(sample, "start_ns"), y), (x(sample, "end_ns"), y)]);
        }
        canvas.area(outline.into_iter().chain(floor), colour, 1.0);

        for (y, label) in [(top - 6.0, "100%"), (bottom - 14.0, "0")] {
            canvas.y = y;
            canvas.text(PLOT.start - 6.0, "small end", label);
        }
        canvas.y = bottom + 2.0;
    }
    canvas.time_axis(PLOT, end, "milliseconds");
    Ok(canvas)
}
