//! A process's peaks of memory, with the lines that held it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cuprof_format::{Place, Process, TensorPeak};

use crate::attribution::Attributions;
use crate::filter::Filter;
use crate::join::Peak;
use crate::model::{Memory, MemoryLine, MemoryUse, Source};
use crate::sums::add;

/// The kernels of PyTorch, XLA and CuPy have one of these parts in their symbols, and their Python
/// frames have one in their paths. Each of those frameworks keeps the memory that its program frees.
const CACHING_SYMBOLS: [&str; 4] = ["N2at6native", "_fusion", "stream_executor", "cupy_"];
const CACHING_PATHS: [&str; 4] = ["/torch/", "/jax/", "/cupy/", "/tensorflow/"];

/// Returns the rows as those of process 0. `shares` has the stacks that held the driver's memory.
pub fn rows(
    process: &Process,
    filter: &Filter,
    peaks: &[Peak],
    shares: &BTreeMap<Place, Vec<(u32, u64)>>,
) -> Vec<Memory> {
    let row = |peak: &Peak| {
        // The agent keeps only the peak of the whole run.
        let device = peak.place.device().filter(|_| filter.keeps_all());
        let tensors = device.and_then(|device| process.tensor_peaks.get(&device));
        Memory {
            process: 0,
            kind: peak.place.name(),
            device: peak.place.device(),
            allocations: peak.allocations,
            peak_bytes: peak.bytes,
            peak_tensor_bytes: tensors.map(|tensors| tensors.bytes),
            lines: match tensors {
                Some(tensors) => tensor_lines(process, tensors, peak.bytes),
                None => driver_lines(process, shares.get(&peak.place).map_or(&[], Vec::as_slice)),
            },
        }
    };
    peaks.iter().map(row).collect()
}

fn tensor_lines(process: &Process, tensors: &TensorPeak, driver_bytes: u64) -> Vec<MemoryLine> {
    let shares = tensors
        .shares
        .iter()
        .map(|share| (share.stack, share.bytes));
    let mut lines = by_line(process, MemoryUse::Tensors, shares);
    let bytes = driver_bytes.saturating_sub(tensors.bytes);
    lines.extend((bytes > 0).then(|| MemoryLine {
        kind: MemoryUse::Cache,
        source: Source::default(),
        bytes,
    }));
    lines
}

fn driver_lines(process: &Process, shares: &[(u32, u64)]) -> Vec<MemoryLine> {
    let has_any = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
    let mut files = shares
        .iter()
        .flat_map(|&(stack, _)| process.stacks.frames(stack))
        .filter_map(|frame| frame.file.as_deref());
    let is_cache = !shares.is_empty()
        && (files.any(|file| has_any(file, &CACHING_PATHS))
            || process
                .names()
                .any(|symbol| has_any(symbol, &CACHING_SYMBOLS)));
    let kind = if is_cache {
        MemoryUse::Cache
    } else {
        MemoryUse::Allocations
    };
    by_line(
        process,
        kind,
        shares.iter().map(|&(stack, bytes)| (Some(stack), bytes)),
    )
}

fn by_line(
    process: &Process,
    kind: MemoryUse,
    shares: impl Iterator<Item = (Option<u32>, u64)>,
) -> Vec<MemoryLine> {
    let (mut attributions, mut totals) = (Attributions::default(), BTreeMap::new());
    for (stack, bytes) in shares {
        let source = Source::of(attributions.of(process, stack).frame.as_ref());
        add(totals.entry(source).or_default(), bytes);
    }
    let lines = totals.into_iter().map(|(source, bytes)| MemoryLine {
        kind,
        source,
        bytes,
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_key(|line| Reverse(line.bytes));
    lines
}
