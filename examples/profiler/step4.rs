//! A profiler for any CUDA program.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::env;
use std::sync::Mutex;
use std::time::Duration;

use cupti_safe::Functions;
use cupti_safe::activity::{Kind, Record, StreamingTrace, Trace};
use cupti_safe::injection::{Result, Tool, report};
use cupti_safe::join::{Join, Work};
use cupti_safe::range_profiler::LaunchProfiler;

cupti_safe::inject!(Profiler);

/// The launches and the GPU time of each kernel, by its name.
type Kernels = BTreeMap<String, (u64, Duration)>;
static RANGES: Mutex<BTreeMap<String, Kernels>> = Mutex::new(BTreeMap::new());

struct Profiler {
    trace: StreamingTrace,
    counters: LaunchProfiler,
}

impl Tool for Profiler {
    fn start() -> Result<Self> {
        let mut join = Join::new(add);
        let trace = Trace::builder()
            .kinds([Kind::Kernel, Kind::Marker])
            .functions(Functions::launches())
            .stream(move |batch| join.add(batch.records()))?;
        let chosen = env::var("PROFILER_KERNEL").ok();
        let counters = LaunchProfiler::builder()
            .metrics(["smsp__inst_executed.sum"])
            .filter(move |launch| chosen.as_deref() == Some(&launch.name().short()))
            .limit(1)
            .start(|launch, readings| match readings {
                Ok(readings) => report(format!("{}: {readings:?}", launch.name())),
                Err(error) => report(format!("{} is not measured: {error}", launch.name())),
            })?;
        Ok(Self { trace, counters })
    }

    fn finish(self) -> Result {
        let summary = self.trace.finish()?;
        for (range, kernels) in RANGES.lock().unwrap().iter() {
            report(range);
            print_top(kernels);
        }
        report(format!("lost: {}", summary.loss()));
        Ok(self.counters.finish()?)
    }
}

fn add(work: Work) {
    if let Record::Kernel(kernel) = work.record() {
        let mut ranges = RANGES.lock().unwrap();
        let kernels = ranges.entry(work.range_path()).or_default();
        let (launches, time) = kernels.entry(kernel.name().to_string()).or_default();
        *launches += 1;
        *time += kernel.duration().unwrap_or_default();
    }
}

fn print_top(kernels: &Kernels) {
    let mut rows: Vec<_> = kernels.iter().collect();
    rows.sort_by_key(|(_, (_, time))| Reverse(*time));
    for (name, (launches, time)) in rows.iter().take(5) {
        report(format!("{time:>10.1?} {launches:>5} x {name}"));
    }
}
