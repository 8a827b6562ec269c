//! A profiler for any CUDA program.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use cupti_safe::activity::{Kind, Record, StreamingTrace, Trace};
use cupti_safe::injection::{Result, Tool, report};

cupti_safe::inject!(Profiler);

/// The launches and the GPU time of each kernel, by its name.
type Kernels = BTreeMap<String, (u64, Duration)>;
static KERNELS: Mutex<Kernels> = Mutex::new(BTreeMap::new());

struct Profiler {
    trace: StreamingTrace,
}

impl Tool for Profiler {
    fn start() -> Result<Self> {
        let trace = Trace::builder()
            .kinds([Kind::Kernel])
            .stream(|batch| batch.records().for_each(add))?;
        Ok(Self { trace })
    }

    fn finish(self) -> Result {
        let summary = self.trace.finish()?;
        print_top(&KERNELS.lock().unwrap());
        report(format!("lost: {}", summary.loss()));
        Ok(())
    }
}

fn add(record: Record) {
    if let Record::Kernel(kernel) = record {
        let mut kernels = KERNELS.lock().unwrap();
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
