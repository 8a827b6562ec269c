//! How do you trace a program that knows nothing of CUPTI? This is a library, which the
//! CUDA driver loads into any program. As the program exits, the library prints the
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
use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, process};

use cupti_safe::activity::{Batch, Kind, Loss, Record, Trace};
use serde_json::{Value, json};

// ANCHOR: entry
/// 1. The driver calls the function of this name from the program's first CUDA call.
// SAFETY: nothing else in this library has the name.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    if let Err(error) = start() {
        say(&format!(
            "trace_injection: the program runs untraced: {error}"
        ));
    }
    1 // Whatever happened, let the program go on.
}
// ANCHOR_END: entry

// ANCHOR: start
fn start() -> cupti_safe::Result<()> {
    // 2. The program may run for days, so keep totals, and not records.
    let totals = Arc::new(Mutex::new(Totals::new()));
    let so_far = totals.clone();
    let trace = Trace::builder()
        .kinds([Kind::Kernel])
        .stream(move |batch| add(&mut so_far.lock().expect("nothing panicked"), batch))?;

    // 3. `main` belongs to the program, so finish the trace as the process exits.
    trace.finish_at_exit(move |summary| match summary {
        Ok(summary) => say(&report(
            &totals.lock().expect("nothing panicked"),
            summary.loss(),
        )),
        Err(error) => say(&format!("trace_injection: the trace failed: {error}")),
    });
    Ok(())
}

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
// ANCHOR_END: start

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

// ANCHOR: say
/// Prints to stderr, since stdout belongs to the program. `eprintln!` would panic if the
/// program had closed stderr.
fn say(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
// ANCHOR_END: say
