//! Profilers against the fake CUPTI and its driver: several GPUs, NVLink, and the
//! faults that hardware will not give on demand.

mod detaching;
mod examples;
mod failed_disables;
mod injection;
mod legacy;
mod openacc;
mod pc_sampling;
mod range_profiler;
mod replay_guards;
mod sampler;
mod timing;
mod trace_guards;

use std::process::ExitCode;
use std::ptr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use cudarc::driver::{CudaContext, LaunchConfig, sys};
use fixtures::{Case, Fake, Release};

const BLOCKS: &str = "sm_cta_launched";

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == injection::PROGRAM_FLAG) {
        injection::program().expect("it ends by exiting");
    }
    let groups = [
        examples::cases(),
        range_profiler::cases(),
        sampler::cases(),
        pc_sampling::cases(),
        openacc::cases(),
        timing::cases(),
        detaching::cases(),
        injection::cases(),
        legacy::cases(),
        trace_guards::cases(),
        replay_guards::cases(),
        failed_disables::cases(),
    ];
    fixtures::run_cases(groups.into_iter().flatten().collect())
}

/// Gives each case the fake of `release` with these variables, and runs it a
/// second time under valgrind.
fn on_fake(
    release: Release,
    variables: &'static [(&str, &str)],
    cases: fn() -> Vec<Case>,
) -> Vec<Case> {
    let prepare = |case: Case| {
        case.prepare(move |command| {
            Fake::select_with_gpus(release, command.envs(variables.iter().copied()))
        })
    };
    let checked = cases().into_iter().map(Case::under_valgrind);
    cases().into_iter().chain(checked).map(prepare).collect()
}

/// The fake's controls.
fn fake() -> Result<Fake> {
    cupti_safe::Library::load()?;
    Fake::controls()
}

fn launch(context: &Arc<CudaContext>, blocks: u32) -> Result<()> {
    let kernel = context.load_module("".into())?.load_function("kernel")?;
    let config = LaunchConfig::for_num_elems(1024 * blocks);
    // SAFETY: the fake runs nothing.
    unsafe {
        context
            .default_stream()
            .launch_builder(&kernel)
            .launch(config)
    }?;
    Ok(())
}

/// Unlike `launch`, this unloads no module.
fn launch_only(context: &Arc<CudaContext>) -> Result<()> {
    context.bind_to_thread()?;
    let (function, stream, none) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the fake reads only the sizes.
    Ok(
        unsafe { sys::cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, none, none) }
            .result()?,
    )
}

fn launch_graph(context: &Arc<CudaContext>) -> Result<()> {
    context.bind_to_thread()?;
    // SAFETY: the fake reads neither argument.
    Ok(unsafe { sys::cuGraphLaunch(ptr::null_mut(), ptr::null_mut()) }.result()?)
}

/// Another thread, which stays inside its first call to CUDA until it is told to go on.
struct CallUnderWay {
    go_on: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl CallUnderWay {
    fn begin(
        context: &Arc<CudaContext>,
        work: impl FnOnce(&Arc<CudaContext>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (go_on, may_go_on) = mpsc::channel();
        let (entered, has_entered) = mpsc::channel();
        let context = context.clone();
        let thread = thread::spawn(move || {
            fake()?.during_next_call(move || {
                entered.send(()).unwrap();
                let _ = may_go_on.recv();
            });
            work(&context)
        });
        has_entered.recv()?;
        Ok(Self { go_on, thread })
    }

    /// Lets the call return, and waits for the rest of the thread's work.
    fn finish(self) -> Result<()> {
        drop(self.go_on);
        self.thread.join().expect("the thread does not panic")
    }
}
