//! Converts the diagnoses and the samples of `cupti-safe` to a recording's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuprof_format::{
    Cause, Diagnosis, Frame, FrameKind, HotLine, MAX_NAME_BYTES, PcSamples, Rate, SourceFiles,
    Stall, Utilization, text_within,
};
use cupti_safe::cubin::SourceLine;
use cupti_safe::diagnosis;
use cupti_safe::pc_sampling::{FunctionSamples, Stalls};

/// A recording has this many of a kernel's hottest lines.
const MAX_LINES: usize = 20;

pub fn diagnosis(found: &diagnosis::Diagnosis) -> Diagnosis {
    let rate = |rate: &diagnosis::Rate| Rate {
        name: rate.name.into(),
        count: rate.count,
        per_second: rate.per_second,
        peak_per_second: rate.peak_per_second,
    };
    let units = found.units.iter().map(|unit| Utilization {
        name: unit.name.into(),
        percent: unit.percent,
    });
    let causes = found.causes.iter().map(cause);
    let saturated = found.units.first().filter(|unit| unit.is_saturated());

    let mut stored = Diagnosis::default();
    stored.duration_ns = found.duration_ns as u64;
    stored.fine = found.is_fine;
    stored.verdict = found.verdict.clone();
    stored.saturated_unit = saturated.map(|unit| unit.name.into());
    stored.units = units.collect();
    stored.achieved_occupancy_percent = found.achieved_occupancy_percent;
    stored.dram = found.roofline.dram.as_ref().map(rate);
    stored.arithmetic = found.roofline.arithmetic.iter().map(rate).collect();
    stored.roofline_ns = found.roofline.duration_ns().map(|time| time as u64);
    stored.causes = causes.collect();
    stored
}

fn cause(found: &diagnosis::Cause) -> Cause {
    let mut stored = Cause::default();
    stored.kind = found.kind.name().into();
    stored.title = found.kind.to_string();
    stored.evidence = found.evidence.clone();
    stored.advice = found.advice.into();
    stored.stall_reason = found.stall_reason.map(Into::into);
    stored
}

/// Returns a symbol as the recording's table of names has it.
pub fn stored_symbol(symbol: &str) -> String {
    text_within(symbol.as_bytes(), MAX_NAME_BYTES)
}

/// Adds up the samples of `functions`, which are one kernel and what it calls.
pub fn pc_samples(
    functions: &[FunctionSamples],
    files: &mut SourceFiles,
    stores_source: bool,
) -> PcSamples {
    let (mut all, mut lines) = (Stalls::default(), BTreeMap::<&SourceLine, Stalls>::new());
    for function in functions {
        all += &function.stalls;
        for (line, stalls) in &function.lines {
            *lines.entry(line).or_default() += stalls;
        }
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|(_, stalls)| Reverse(stalls.weight()));

    let mut samples = PcSamples::default();
    samples.stalls = by_reason(&all);
    for (line, stalls) in lines.into_iter().take(MAX_LINES) {
        let mut frame = Frame::new(FrameKind::Kernel, "");
        frame.file = Some(line.path().to_string_lossy().into());
        frame.line = Some(line.number());
        files.note_text(&mut frame, stores_source);
        let stalls = by_reason(&stalls);
        samples.lines.push(HotLine { frame, stalls });
    }
    samples
}

fn by_reason(stalls: &Stalls) -> Vec<Stall> {
    let reasons = stalls.by_reason().into_iter();
    let stalls = reasons.map(|(reason, samples)| Stall {
        reason: reason.name().into(),
        meaning: reason.meaning().into(),
        samples,
    });
    stalls.collect()
}
