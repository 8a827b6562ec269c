//! The tool of `before.rs` on the Range Profiler, for Turing and newer GPUs.

mod program;

use std::io::{Write, stdout};
use std::sync::{Mutex, MutexGuard, mpsc};

use anyhow::{Context, Result, bail};
use cupti_safe::Functions;
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::range_profiler::RangeProfiler;

// ANCHOR: tool
const NAMES: [&str; 2] = ["sm__ctas_launched.sum", "smsp__warps_launched.sum"];

/// A GPU's counters serve one context at a time: that of the latest launch.
static PROFILER: Mutex<Option<RangeProfiler>> = Mutex::new(None);
/// This lock is held from a launch's entry to its exit, so other threads' launches wait.
type ProfilerGuard = MutexGuard<'static, Option<RangeProfiler>>;

fn on_entry(call: &Call) -> Result<ProfilerGuard> {
    let (Some(Arguments::Launch(launch)), Some(id)) = (call.arguments(), call.context_id()) else {
        bail!("{} launches no kernel", call.name());
    };
    let mut guard = PROFILER.lock().expect("no handler runs after a panic");
    match &mut *guard {
        Some(profiler) if profiler.context_id() == id => profiler.resume()?,
        other => {
            *other = None;
            // CUPTI replays the kernel itself, if the metrics need more than one pass.
            *other = Some(
                RangeProfiler::builder(launch.context()?)
                    .metrics(NAMES)
                    .start()?,
            );
        }
    }
    Ok(guard)
}

fn on_exit(call: &Call, mut guard: ProfilerGuard) -> Result<String> {
    let id = call.context_id().context("the launch has no context")?;
    let profile = guard.as_mut().context("there is no profiler")?.pause()?;
    let mut line = format!("context {id}:");
    for name in NAMES {
        // `.sum` is over all of the hardware's instances already.
        line += &format!("  {name} {}", profile.ranges()[0].readings().value(name)?);
    }
    Ok(line)
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let context = program::first_context("book/src/output/cupti-13/port_after.txt")?;
    let (sender, lines) = mpsc::channel();
    let callbacks = Callbacks::builder()
        .on_call(
            Functions::named(["cuLaunchKernel"]),
            on_entry,
            move |call, guard| {
                let _ = sender.send(guard.and_then(|guard| on_exit(call, guard)));
            },
        )
        .start()?;
    program::run(&context)?;
    callbacks.finish()?;
    PROFILER.lock().expect("no handler panicked").take();
    for line in lines {
        writeln!(stdout(), "{}", line?)?;
    }
    Ok(())
}
// ANCHOR_END: tool
