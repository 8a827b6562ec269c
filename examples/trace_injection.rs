//! How do you trace a program that knows nothing of CUPTI? This is a library, which the
//! CUDA driver loads into any program. As the program ends, the library prints the
//! kernels that ran.
//!
//! ```text
//! cargo build --example trace_injection
//! CUDA_INJECTION64_PATH=$PWD/target/debug/examples/libtrace_injection.so PROGRAM
//! ```
//!
//! The command line belongs to the program, so set `TRACE_INJECTION_JSON=1` for JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, process};

use cupti_safe::activity::{Batch, Kind, Loss, Record, StreamingTrace, Trace};
use cupti_safe::injection::{self, Result, Tool};
use serde_json::{Value, json};

// ANCHOR: entry
// 1. This exports `InitializeInjection`, which the driver calls from the program's first CUDA call.
cupti_safe::inject!(Tracer);

struct Tracer {
    trace: StreamingTrace,
    totals: Arc<Mutex<Totals>>,
}

impl Tool for Tracer {
    fn start() -> Result<Self> {
        // 2. The program may run for days, so keep totals, and not records.
        let totals = Arc::new(Mutex::new(Totals::new()));
        let so_far = totals.clone();
        let trace = Trace::builder()
            .kinds([Kind::Kernel])
            .until_exit()
            .stream(move |batch| add(&mut so_far.lock().expect("nothing panicked"), batch))?;
        Ok(Self { trace, totals })
    }

    /// 3. `main` belongs to the program, so this method runs as the process ends.
    fn finish(self) -> Result {
        let loss = self.trace.finish()?.loss();
        let totals = self.totals.lock().expect("nothing panicked");
        injection::report(report(&totals, loss));
        Ok(())
    }
}
// ANCHOR_END: entry

// ANCHOR: totals
/// The total of each kernel, by its name.
type Totals = BTreeMap<String, Total>;

#[derive(Default)]
struct Total {
    count: u64,
    time: Duration,
}

fn add(totals: &mut Totals, batch: &Batch) {
    for record in batch.records() {
        if let Record::Kernel(kernel) = record {
            let total = totals.entry(kernel.name().to_string()).or_default();
            total.count += 1;
            // A kernel with no duration is counted in the trace's loss.
            total.time += kernel.duration().unwrap_or_default();
        }
    }
}
// ANCHOR_END: totals

fn report(totals: &Totals, loss: Loss) -> String {
    let mut kernels: Vec<_> = totals.iter().collect();
    kernels.sort_by_key(|(_, total)| Reverse(total.time));
    let launches: u64 = totals.values().map(|total| total.count).sum();
    let (pid, ms) = (process::id(), |time: &Duration| time.as_secs_f64() * 1e3);

    if env::var_os("TRACE_INJECTION_JSON").is_some_and(|value| value == "1") {
        let mut rows = Vec::new();
        for (name, Total { count, time }) in kernels {
            rows.push(json!({"name": name, "count": count, "gpu_ns": time.as_nanos()}));
        }
        let loss: Value = loss.counts().collect();
        return json!({"pid": pid, "launches": launches, "loss": loss, "kernels": rows})
            .to_string();
    }
    let mut text =
        format!("\ntrace_injection: process {pid} ran {launches} kernels. Lost: {loss}.");
    text += "\n  count   total (ms)   kernel";
    for (name, Total { count, time }) in kernels {
        text += &format!("\n{count:>7} {:>12.1}   {name}", ms(time));
    }
    text
}
