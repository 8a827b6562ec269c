//! A kernel's bytes and operations, beside what the GPU can do.

use super::counters::*;

/// The precision of each way into the tensor cores, and that way's part of a metric's name. No chip
/// counts an operation under two of these.
const TENSOR_PATHS: [(&str, &str); 18] = [
    ("FP64 tensor", "fp64"),
    ("TF32 tensor", "tf32_dst_fp32"),
    ("BF16 tensor", "bf16_dst_fp32"),
    ("FP16 tensor", "fp16"),
    ("FP16 tensor", "fp16_dst_fp16"),
    ("FP16 tensor", "fp16_dst_fp32"),
    ("FP16 tensor", "fp16_bf16_tf32_dst_fp32"),
    ("FP8 tensor", "fp8"),
    ("FP8 tensor", "fp8_dst_fp16"),
    ("FP8 tensor", "fp8_dst_fp32"),
    ("FP8 tensor", "fp4_fp6_fp8_dst_fp16"),
    ("FP8 tensor", "fp4_fp6_fp8_dst_fp32"),
    ("FP6 tensor", "fp4_fp6_dst_fp16"),
    ("FP6 tensor", "fp4_fp6_dst_fp32"),
    ("FP4 tensor", "fp4_dst_fp32"),
    ("INT8 tensor", "int8"),
    ("INT4 tensor", "int4"),
    ("INT1 tensor", "int1"),
];

/// The instructions that can have a path's dense peak, from the fastest.
const TENSOR_INSTRUCTIONS: [&str; 9] = [
    "",
    "op_utchmma_",
    "op_utcimma_",
    "op_utcqmma_",
    "op_utcomma_",
    "op_hgmma_",
    "op_igmma_",
    "op_hmma_",
    "op_imma_",
];

/// Each precision of the ordinary units, how many numbers one of its instructions takes, and its
/// metrics: additions, multiplications, multiply-adds, and the peak of those.
#[rustfmt::skip]
const SCALAR_PATHS: [(&str, f64, [&str; 4]); 3] = [
    ("FP64", 1.0, [FP64_ADDS, FP64_MULTIPLIES, FP64_FMAS, FP64_PEAK_FMAS]),
    ("FP32", 1.0, [FP32_ADDS, FP32_MULTIPLIES, FP32_FMAS, FP32_PEAK_FMAS]),
    ("FP16", 2.0, [FP16_ADDS, FP16_MULTIPLIES, FP16_FMAS, FP16_PEAK_FMAS]),
];

/// A kernel's place on the roofline. The peaks are those at the clocks that the kernel ran with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Roofline {
    /// The bytes that were read from DRAM or written to it.
    pub dram: Option<Rate>,
    /// The operations in each precision that has any. The one nearest to its peak comes first. A
    /// multiply-add counts as two operations, and the tensor cores' peaks are for dense matrices.
    pub arithmetic: Vec<Rate>,
}

/// How much of one thing a kernel did, and how fast.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rate {
    /// `DRAM`, or a precision such as `FP32` or `BF16 tensor`.
    pub name: &'static str,
    /// How many bytes or operations there were.
    pub count: f64,
    /// That count, divided by the kernel's time.
    pub per_second: f64,
    /// The most that the GPU can do.
    pub peak_per_second: f64,
}

impl Rate {
    /// Returns the rate as a share of the peak.
    pub fn percent(&self) -> f64 {
        100.0 * self.per_second / self.peak_per_second
    }

    fn new(counters: Counters, name: &'static str, count: f64, peak: f64) -> Option<Self> {
        let per_second = ratio(count, counters.get(DURATION)? / 1e9)?;
        (peak > 0.0).then_some(Self {
            name,
            count,
            per_second,
            peak_per_second: peak,
        })
    }
}

impl Roofline {
    /// Returns how long the same bytes and operations would take at the roofline, where either DRAM
    /// or the arithmetic runs at its peak.
    pub fn duration_ns(&self) -> Option<f64> {
        let rates = self.dram.iter().chain(&self.arithmetic);
        let times = rates.map(|rate| 1e9 * rate.count / rate.peak_per_second);
        times.reduce(f64::max)
    }

    pub(super) fn of(counters: Counters) -> Self {
        let scalar = SCALAR_PATHS.map(|path| scalar_rate(counters, path));
        let tensor = TENSOR_PATHS.map(|path| tensor_rate(counters, path));
        let mut arithmetic: Vec<Rate> = scalar.into_iter().chain(tensor).flatten().collect();
        arithmetic.retain(|rate| rate.count > 0.0);
        if has_only_fp16_constants(counters) == Some(true) {
            arithmetic.retain(|rate| rate.name != "FP16");
        }
        arithmetic.sort_by(|a, b| b.percent().total_cmp(&a.percent()));
        let dram = dram_rate(counters);
        Self { dram, arithmetic }
    }

    pub(super) fn uses_tensor_cores(&self) -> bool {
        (self.arithmetic.iter()).any(|rate| rate.name.ends_with("tensor"))
    }
}

/// The compiler loads a constant with an FP16 multiply-add, so a few of those alone are no arithmetic.
fn has_only_fp16_constants(counters: Counters) -> Option<bool> {
    let are_few = counters.get(FP16_FMAS)? < 0.1 * counters.get(THREAD_INSTRUCTIONS)?;
    Some(are_few && counters.sum([FP16_ADDS, FP16_MULTIPLIES])? == 0.0)
}

fn dram_rate(counters: Counters) -> Option<Rate> {
    let peak = counters.get(DRAM_PEAK_BYTES)? * counters.get(DRAM_CLOCK)?;
    Rate::new(counters, "DRAM", counters.get(DRAM_BYTES)?, peak)
}

fn scalar_rate(counters: Counters, path: (&'static str, f64, [&str; 4])) -> Option<Rate> {
    let (precision, width, [adds, multiplies, fmas, peak_fmas]) = path;
    let count = width * counters.sum([adds, multiplies, fmas, fmas])?;
    let peak = width * 2.0 * counters.get(peak_fmas)? * sm_clock(counters)?;
    Rate::new(counters, precision, count, peak)
}

fn tensor_rate(counters: Counters, (precision, path): (&'static str, &str)) -> Option<Rate> {
    let count = counters.get(&operations_metric(path))?;
    let peak = peak_metrics(path).find_map(|metric| counters.get(&metric))?;
    Rate::new(counters, precision, count, peak * sm_clock(counters)?)
}

/// The SMs' own cycles can come from a pass that was quicker than the timed one, so they are the second choice.
fn sm_clock(counters: Counters) -> Option<f64> {
    let from_cycles = || ratio(counters.get(CYCLES)?, counters.get(DURATION)? / 1e9);
    counters.get(SM_CLOCK).or_else(from_cycles)
}

/// Returns whether the GPU has tensor cores. Some Turing chips have the metrics and no such cores.
pub fn has_tensor_cores(counters: Counters) -> bool {
    let mut peaks = TENSOR_PATHS.iter().flat_map(|(_, path)| peak_metrics(path));
    peaks.any(|metric| counters.get(&metric) > Some(0.0))
}

fn operations_metric(path: &str) -> String {
    format!("sm__ops_path_tensor_src_{path}.sum")
}

/// Returns the metrics that can give a path's dense peak, from the best. The path's own peak is the
/// last, since that is for sparse matrices wherever the path can take them.
fn peak_metrics(path: &str) -> impl Iterator<Item = String> {
    let dense = TENSOR_INSTRUCTIONS.iter().map(move |instruction| {
        format!("sm__ops_path_tensor_{instruction}src_{path}_sparsity_off.sum.peak_sustained")
    });
    dense.chain([format!("{}.peak_sustained", operations_metric(path))])
}

/// Returns the metrics of the tensor cores that a chip has.
pub fn tensor_metrics(has: impl Fn(&str) -> bool) -> Vec<String> {
    let mut metrics = Vec::new();
    for (_, path) in TENSOR_PATHS {
        if has(&operations_metric(path)) {
            metrics.push(operations_metric(path));
            metrics.extend(peak_metrics(path).find(|metric| has(metric)));
        }
    }
    metrics
}
