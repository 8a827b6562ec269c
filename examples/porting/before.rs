//! A small tool on the Event API, for Volta and older GPUs: it counts each launch's blocks
//! and warps. `after.rs` is the same tool for newer ones. It has not been verified on hardware.

mod program;

use std::collections::btree_map::{BTreeMap, Entry};
use std::io::{Write, stdout};
use std::sync::{Mutex, MutexGuard, mpsc};

use anyhow::{Context, Result, bail};
use cupti_safe::callback::{Arguments, Call, Callbacks};
use cupti_safe::legacy::Counters;
use cupti_safe::{ContextId, Functions};

// ANCHOR: tool
const NAMES: [&str; 2] = ["sm_cta_launched", "warps_launched"];

/// Event groups belong to a context, so each context has its own.
static GROUPS: Mutex<BTreeMap<ContextId, Counters>> = Mutex::new(BTreeMap::new());
/// This lock is held from a launch's entry to its exit, so other threads' launches wait.
type GroupsGuard = MutexGuard<'static, BTreeMap<ContextId, Counters>>;

fn on_entry(call: &Call) -> Result<GroupsGuard> {
    let (Some(Arguments::Launch(launch)), Some(id)) = (call.arguments(), call.context_id()) else {
        bail!("{} launches no kernel", call.name());
    };
    let mut groups = GROUPS.lock().expect("no handler runs after a panic");
    let counters = match groups.entry(id) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            // The program launches each kernel once, so there is only one pass.
            let builder = Counters::builder(launch.context()?)
                .events(NAMES)
                .max_passes(1);
            let counters = builder.open()?;
            for name in counters.skipped() {
                eprintln!("{name} cannot be counted together with the others");
            }
            new.insert(counters)
        }
    };
    if let Err(error) = counters.start() {
        groups.remove(&id); // The failure has closed the groups. The next launch tries afresh.
        return Err(error.into());
    }
    Ok(groups)
}

fn on_exit(call: &Call, mut groups: GroupsGuard) -> Result<String> {
    let id = call.context_id().context("the launch has no context")?;
    let counters = groups.get_mut(&id).context("the context has no groups")?;
    let counts = counters.stop()?.context("there are more passes")?;
    let mut line = format!("context {id}:");
    for name in NAMES {
        // Only some of the hardware's instances may have counted, so scale up to all of them.
        let value = counts.event(name).ok().and_then(|count| count.normalized());
        line += &format!(
            "  {name} {}",
            value.map_or("unknown".into(), |count| count.to_string())
        );
    }
    Ok(line)
}

fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let context = program::first_context("book/src/output/fake/port_before.txt")?;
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
    GROUPS.lock().expect("no handler panicked").clear();
    for line in lines {
        writeln!(stdout(), "{}", line?)?;
    }
    Ok(())
}
// ANCHOR_END: tool
