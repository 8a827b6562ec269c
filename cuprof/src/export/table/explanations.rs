//! The rows of `--explain`. Each repeats the cells of its kernel's row, as a measurement does.

use anyhow::Result;
use cuprof_format::{Diagnosis, PcSamples, Stall};

use super::columns::{Row, Sheet};

pub fn write_diagnosis(sheet: &mut impl Sheet, diagnosis: &Diagnosis, kernel: Row) -> Result<()> {
    let mut write_text = |kind, name, text: &str| {
        let text = Some(text);
        sheet.write(&Row {
            kind,
            name,
            text,
            ..kernel
        })
    };
    let limit = diagnosis.saturated_unit.as_deref().unwrap_or("none");
    write_text("verdict", limit, &diagnosis.verdict)?;
    for cause in &diagnosis.causes {
        let text = format!("{} {}", cause.evidence, cause.advice);
        write_text("cause", &cause.kind, &text)?;
    }

    let mut write_value = |kind, name, value, unit| {
        sheet.write(&Row {
            kind,
            name,
            value: Some(value),
            unit: Some(unit),
            ..kernel
        })
    };
    for unit in &diagnosis.units {
        write_value("utilization", &unit.name, unit.percent, "percent")?;
    }
    let dram = diagnosis.dram.iter().map(|rate| (rate, "byte/second"));
    let arithmetic = (diagnosis.arithmetic.iter()).map(|rate| (rate, "operation/second"));
    for (rate, unit) in dram.chain(arithmetic) {
        write_value("rate", &rate.name, rate.per_second, unit)?;
        write_value("peak_rate", &rate.name, rate.peak_per_second, unit)?;
    }
    if let Some(time) = diagnosis.roofline_ns {
        write_value("roofline", "duration", time as f64, "nanosecond")?;
    }
    Ok(())
}

pub fn write_samples(sheet: &mut impl Sheet, samples: &PcSamples, kernel: Row) -> Result<()> {
    let mut write = |kind, frame, stall: &Stall| {
        sheet.write(&Row {
            kind,
            frame,
            name: &stall.reason,
            text: Some(&stall.meaning),
            value: Some(stall.samples as f64),
            unit: Some("sample"),
            ..kernel
        })
    };
    for stall in &samples.stalls {
        write("stall", kernel.frame, stall)?;
    }
    for line in &samples.lines {
        for stall in &line.stalls {
            write("line_stall", Some(&line.frame), stall)?;
        }
    }
    Ok(())
}
