//! What does the GPU spend its time on? This has the steps of `activity_trace`, with
//! a sum for each kind of work in place of a timeline.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use cupti_safe::activity::{Kind, Record, Trace};

use crate::plate::Plate;

pub fn look_at(mut plate: Plate) -> Result<()> {
    // ANCHOR: trace
    let kinds = [Kind::Kernel, Kind::Memcpy];
    let trace = Trace::builder().kinds(kinds).start()?;
    plate.run()?;
    let log = trace.finish()?;

    let mut work = BTreeMap::<String, Vec<Duration>>::new();
    for record in log.records() {
        let name = match record {
            Record::Kernel(kernel) => format!("kernel {}", kernel.name()),
            Record::Memcpy(copy) => format!("copy of {} bytes", copy.bytes()),
            _ => continue,
        };
        work.entry(name).or_default().extend(record.duration());
    }
    // ANCHOR_END: trace

    let total: Duration = work.values().flatten().sum();
    writeln!(
        stdout(),
        "work on the GPU          times   in all (ms)   share"
    )?;
    for (name, durations) in work {
        let (times, time) = (durations.len(), durations.iter().sum::<Duration>());
        let (ms, share) = (time.as_secs_f64() * 1e3, time.div_duration_f64(total) * 1e2);
        writeln!(stdout(), "{name:<24} {times:>5} {ms:>13.2} {share:>6.1}%")?;
    }
    writeln!(stdout(), "\nLost: {}.", log.loss())?;
    Ok(())
}
