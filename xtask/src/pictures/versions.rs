//! The case study's table as a bar for each version.

use anyhow::{Result, bail, ensure};

use super::canvas::{BLUE, Canvas, LINE, WIDTH};

const LEFT: f64 = 150.0;
const LONGEST: f64 = WIDTH - LEFT - 80.0;

pub fn draw(output: &str) -> Result<Canvas> {
    let mut versions = Vec::new();
    for line in output.lines().skip(1) {
        let [name @ .., median, _, _, _, _] = &line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            bail!("{line:?} is not a row");
        };
        versions.push((name.join(" "), median.parse::<f64>()?));
    }
    ensure!(!versions.is_empty(), "the output has no rows");
    let slowest = versions.iter().map(|(_, time)| *time).fold(0.0, f64::max);

    let mut canvas = Canvas::new("The run time of the program as written, and after each fix");
    for (name, millis) in versions {
        let right = LEFT + LONGEST * millis / slowest;
        canvas.text(LEFT - 8.0, "end", &name);
        canvas.bar(LEFT..right, BLUE, 1.0);
        canvas.text(right + 6.0, "", &format!("{millis:.1} ms"));
        canvas.y += LINE + 8.0;
    }
    canvas.y -= 8.0;
    Ok(canvas)
}
