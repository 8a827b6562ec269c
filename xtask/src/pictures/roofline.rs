//! The roofline of the sample recordings of `--explain`.

use std::ops::Range;

use anyhow::{Context, Result};
use cuprof_format::{Diagnosis, Recording};
use fixtures::workspace;

use super::canvas::{BLUE, Canvas, GREY, LINE, ORANGE, WIDTH};

const PLOT: Range<f64> = 64.0..WIDTH - 10.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 330.0;
/// The axes' ends are these powers of ten: operations for each byte, and operations for each second.
const INTENSITIES: Range<i32> = -1..4;
const RATES: Range<i32> = 10..16;

fn position(value: f64, powers: Range<i32>) -> f64 {
    (value.log10() - f64::from(powers.start)) / powers.len() as f64
}

fn point(intensity: f64, rate: f64) -> (f64, f64) {
    let x = PLOT.start + position(intensity, INTENSITIES) * (PLOT.end - PLOT.start);
    (x, BOTTOM - position(rate, RATES) * (BOTTOM - TOP))
}

/// Returns the diagnoses of a sample's kernels that do arithmetic, and the name of its GPU.
fn read(sample: &str) -> Result<(Vec<Diagnosis>, String)> {
    let recording = Recording::open(workspace().join(format!("cuprof/samples/{sample}.cuprof")))?;
    let process = recording
        .processes
        .values()
        .next()
        .context(sample.to_owned())?;
    let mut diagnoses: Vec<_> = process.diagnoses.values().cloned().collect();
    diagnoses.retain(|diagnosis| !diagnosis.arithmetic.is_empty() && diagnosis.dram.is_some());
    let gpu = process.devices.values().next().context("there is no GPU")?;
    Ok((diagnoses, gpu.name.clone()))
}

pub fn draw() -> Result<(Canvas, String)> {
    let mut canvas =
        Canvas::new("Three versions of a transpose and three products, under their rooflines");
    let (products, gpu) = read("products")?;
    for product in &products {
        draw_roof(&mut canvas, product)?;
    }
    for product in &products {
        let label = format!("cuBLAS, {}", product.arithmetic[0].name);
        draw_kernel(&mut canvas, product, &label, BLUE)?;
    }
    for version in 1..=3 {
        let (diagnoses, _) = read(&format!("transpose-{version}"))?;
        let transpose = diagnoses.last().context("the transpose has no diagnosis")?;
        draw_kernel(
            &mut canvas,
            transpose,
            &format!("transpose {version}"),
            ORANGE,
        )?;
    }

    canvas.y = TOP - LINE / 2.0;
    canvas.text(PLOT.start - 6.0, "small end", "TFLOP/s");
    for power in RATES {
        canvas.y = point(1.0, 10f64.powi(power)).1 - LINE / 2.0;
        canvas.text(
            PLOT.start - 6.0,
            "small end",
            &10f64.powi(power - 12).to_string(),
        );
    }
    canvas.y = BOTTOM;
    for power in INTENSITIES {
        let intensity = 10f64.powi(power);
        canvas.text(
            point(intensity, 1.0).0,
            "small middle",
            &intensity.to_string(),
        );
    }
    canvas.y += LINE;
    canvas.text(
        PLOT.end / 2.0 + 30.0,
        "small middle",
        "FLOP for each byte of DRAM",
    );
    canvas.y += LINE;
    Ok((canvas, gpu))
}

/// Shades all that the GPU can do in the kernel's precision.
fn draw_roof(canvas: &mut Canvas, kernel: &Diagnosis) -> Result<()> {
    let bandwidth = kernel.dram.as_ref().context("no DRAM")?.peak_per_second;
    let peak = kernel.arithmetic[0].peak_per_second;
    let [least, most] = [INTENSITIES.start, INTENSITIES.end].map(|power| 10f64.powi(power));
    let corners = [
        (PLOT.start, BOTTOM),
        point(least, least * bandwidth),
        point(peak / bandwidth, peak),
        point(most, peak),
        (PLOT.end, BOTTOM),
    ];
    canvas.area(corners.into_iter(), GREY, 0.25);
    Ok(())
}

fn draw_kernel(canvas: &mut Canvas, kernel: &Diagnosis, label: &str, colour: &str) -> Result<()> {
    let (arithmetic, dram) = (
        &kernel.arithmetic[0],
        kernel.dram.as_ref().context("no DRAM")?,
    );
    let (x, y) = point(arithmetic.count / dram.count, arithmetic.per_second);
    let corners = [(x - 5.0, y), (x, y - 5.0), (x + 5.0, y), (x, y + 5.0)];
    canvas.area(corners.into_iter(), colour, 1.0);
    canvas.y = y - LINE / 2.0;
    if x < WIDTH / 2.0 {
        canvas.text(x + 9.0, "small", label);
    } else {
        canvas.text(x - 9.0, "small end", label);
    }
    Ok(())
}
