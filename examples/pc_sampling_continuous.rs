//! Which lines are hot in a program that knows nothing of CUPTI? This is a library, which
//! the CUDA driver loads into any program. It samples all of the program's kernels, and
//! saves the samples with the machine code. A second step maps them to lines, with no GPU.
//!
//! ```text
//! cargo build --example pc_sampling_continuous
//! CUDA_INJECTION64_PATH=$PWD/target/debug/examples/libpc_sampling_continuous.so PROGRAM
//! ```
//!
//! Each process writes `pc-samples-PID.json`, which `pc_sampling_lines` reads.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, process};

use cupti_safe::callback::{Call, Callbacks};
use cupti_safe::cubin::ModuleCapture;
use cupti_safe::injection::{self, Result, Tool};
use cupti_safe::pc_sampling::{PcSampler, Samples};
use cupti_safe::{ContextId, Functions, capture};

/// CUPTI's default suits one kernel. A whole program would get tens of millions of samples a second.
const PERIOD_CYCLES: u32 = 1 << 16;
/// How often the samples are taken out of CUPTI, which would otherwise keep them all.
const READ_PERIOD: Duration = Duration::from_millis(200);

// ANCHOR: entry
cupti_safe::inject!(Profiler);

struct Profiler {
    modules: ModuleCapture,
    callbacks: Callbacks,
    sampling: Arc<Mutex<Sampling>>,
}

impl Tool for Profiler {
    fn start() -> Result<Self> {
        // 1. Keep the machine code of each module that has lines.
        let modules = ModuleCapture::start_with_line_info()?;

        // 2. There is no context yet to sample in, so wait for calls that have one.
        let sampling = Arc::new(Mutex::new(Sampling::default()));
        let shared = sampling.clone();
        let on_entry = move |call: &Call| {
            let mut sampling = shared.lock().expect("nothing panicked");
            if let Err(error) = sampling.on_call(call) {
                Self::on_problem(&format!("a context is not sampled: {error}"));
            }
        };
        let calls =
            Functions::driver_launches() | Functions::named(["cuMemAlloc", "cuGraphLaunch"]);
        let callbacks = Callbacks::builder().on_entry(calls, on_entry).start()?;
        Ok(Self {
            modules,
            callbacks,
            sampling,
        })
    }

    // ANCHOR_END: entry
    // ANCHOR: finish
    /// 5. Takes the last samples, and saves them all beside the machine code.
    fn finish(self) -> Result {
        self.callbacks.finish()?;
        let Sampling {
            samplers,
            mut samples,
        } = mem::take(&mut *self.sampling.lock().expect("nothing panicked"));
        for (sampler, _) in samplers.into_values().flatten() {
            match sampler.finish() {
                Ok(last) => samples += &last,
                Err(error) => Self::on_problem(&format!("a context lacks samples: {error}")),
            }
        }
        let (path, count) = (
            format!("pc-samples-{}.json", process::id()),
            samples.total(),
        );
        capture::save(&path, &(samples, self.modules.finish()?))?;
        injection::report(format!(
            "\npc_sampling_continuous: {count} samples are in {path}"
        ));
        Ok(())
    }
    // ANCHOR_END: finish
}

#[derive(Default)]
struct Sampling {
    /// Each context's sampler, and when that was last drained. A context has `None` once its sampler
    /// has failed.
    samplers: HashMap<ContextId, Option<(PcSampler, Instant)>>,
    samples: Samples,
}

impl Sampling {
    // ANCHOR: launch
    fn on_call(&mut self, call: &Call) -> cupti_safe::Result<()> {
        let Some(id) = call.context_id() else {
            return Ok(());
        };
        // 3. A context's first call starts its sampler, which then runs to the end.
        let (mut sampler, mut last_read) = match self.samplers.insert(id, None) {
            Some(Some(running)) => running,
            Some(None) => return Ok(()),
            None => {
                let builder = PcSampler::builder(call.context()?).period_cycles(PERIOD_CYCLES);
                (builder.start()?, Instant::now())
            }
        };
        // 4. From time to time, add up what has been sampled. This does not wait for the GPU.
        if last_read.elapsed() > READ_PERIOD {
            self.samples += &sampler.read()?;
            last_read = Instant::now();
        }
        self.samplers.insert(id, Some((sampler, last_read)));
        Ok(())
    }
    // ANCHOR_END: launch
}
