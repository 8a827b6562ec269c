//! Work for the fake driver.

use std::ptr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use cudarc::driver::{CudaContext, LaunchConfig, sys};

use crate::fake::fake;

/// The metric whose value a test knows from its launches.
pub const BLOCKS: &str = "sm_cta_launched";

pub fn launch(context: &Arc<CudaContext>, blocks: u32) -> Result<()> {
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

/// Launches a kernel and, unlike `launch`, unloads no module.
pub fn launch_only(context: &Arc<CudaContext>) -> Result<()> {
    context.bind_to_thread()?;
    let (function, stream, none) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the fake reads only the sizes.
    Ok(
        unsafe { sys::cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, none, none) }
            .result()?,
    )
}

pub fn launch_graph(context: &Arc<CudaContext>) -> Result<()> {
    context.bind_to_thread()?;
    // SAFETY: the fake reads neither argument.
    Ok(unsafe { sys::cuGraphLaunch(ptr::null_mut(), ptr::null_mut()) }.result()?)
}

pub fn copy(context: &Arc<CudaContext>) -> Result<()> {
    context.bind_to_thread()?;
    // SAFETY: the fake reads only the size.
    Ok(unsafe { sys::cuMemcpyAsync(0, 0, 64, ptr::null_mut()) }.result()?)
}

/// Another thread, which stays inside its first call to CUDA until it is told to go on.
pub struct CallUnderWay {
    go_on: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl CallUnderWay {
    pub fn begin(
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
    pub fn finish(self) -> Result<()> {
        drop(self.go_on);
        self.thread.join().expect("the thread does not panic")
    }
}
