//! How do you trace a program that knows nothing of CUPTI? This is a library, which the
//! CUDA driver loads into any program. As the program exits, it prints the kernels that ran.
//!
//! ```text
//! cargo build --example trace_injection
//! CUDA_INJECTION64_PATH=$PWD/target/debug/examples/libtrace_injection.so PROGRAM
//! ```
//!
//! The arguments are the program's, so set `TRACE_INJECTION_JSON=1` for JSON.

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

    // 3. `main` is not ours, so there is no line at which to finish.
    trace.finish_at_exit(move |summary| match summary {
        Ok(summary) => say(&report(
            &totals.lock().expect("nothing panicked"),
            summary.loss(),
        )),
        Err(error) => say(&format!("trace_injection: the trace failed: {error}")),
    });
    Ok(())
}

/// For each kernel's name: how often it ran, and for how long.
type Totals = BTreeMap<String, (u64, Duration)>;

fn add(totals: &mut Totals, batch: &Batch) {
    for record in batch.records() {
        if let Record::Kernel(kernel) = record {
            let (count, time) = totals.entry(kernel.name().to_string()).or_default();
            *count += 1;
            *time += kernel.duration().unwrap_or_default(); // The loss counts those with none.
        }
    }
}
// ANCHOR_END: start

fn report(totals: &Totals, loss: Loss) -> String {
    let mut kernels = Vec::from_iter(totals);
    kernels.sort_by_key(|(_, (_, time))| Reverse(*time));
    let launches: u64 = totals.values().map(|(count, _)| count).sum();
    let (pid, ms) = (process::id(), |time: &Duration| time.as_secs_f64() * 1e3);

    if env::var_os("TRACE_INJECTION_JSON").is_some_and(|value| value == "1") {
        let mut rows = Vec::new();
        for (name, (count, time)) in kernels {
            rows.push(json!({"name": name, "count": count, "gpu_ns": time.as_nanos()}));
        }
        let loss = Value::from_iter(loss.counts());
        return json!({"pid": pid, "launches": launches, "loss": loss, "kernels": rows})
            .to_string();
    }
    let mut text =
        format!("\ntrace_injection: process {pid} ran {launches} kernels. Lost: {loss}.");
    text += "\n  count   total (ms)   kernel";
    for (name, (count, time)) in kernels {
        text += &format!("\n{count:>7} {:>12.1}   {name}", ms(time));
    }
    text
}

// ANCHOR: say
/// Standard output is the program's. And `eprintln!` would panic if it had closed stderr.
fn say(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
// ANCHOR_END: say
