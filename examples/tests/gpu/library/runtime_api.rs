//! Records and callbacks of the runtime API, which cudarc does not use.

use std::ffi::c_void;
use std::ptr;

use anyhow::Result;
use cupti_safe::activity::*;
use cupti_safe::callback::{Arguments, Call};
use cupti_safe::sys::dim3;
use cupti_safe::{Api, Functions};
use fixtures::{Case, NotRun};
use libloading::Library;

use super::Launcher;
use super::callbacks::exits;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["runtime_api": #[shared] calls_are_traced_and_their_arguments_decoded]
}

type Pointer = *mut c_void;
type Malloc = unsafe extern "C" fn(*mut Pointer, usize) -> u32;
type Memcpy = unsafe extern "C" fn(Pointer, *const u8, usize, u32) -> u32;
pub type Launch = unsafe extern "C" fn(Pointer, dim3, dim3, *mut Pointer, usize, Pointer) -> u32;
type Free = unsafe extern "C" fn(Pointer) -> u32;

pub fn load_runtime() -> Result<Library> {
    let names = [
        "libcudart.so.13",
        "libcudart.so.12",
        "/usr/local/cuda/lib64/libcudart.so",
    ];
    // SAFETY: a library of this name is NVIDIA's.
    let runtime = names
        .iter()
        .find_map(|name| unsafe { Library::new(*name) }.ok());
    runtime.ok_or_else(|| NotRun::because("needs libcudart"))
}

fn calls_are_traced_and_their_arguments_decoded() -> Result<()> {
    let (launcher, runtime) = (Launcher::new()?, load_runtime()?);
    let ptx = include_str!("../../../../kernels/activity_trace_async.ptx");
    let tick = launcher
        .context()
        .load_module(ptx.into())?
        .load_function("tick")?;
    let mut memory = ptr::null_mut();
    let work = || {
        let size = |x| dim3 { x, y: 2, z: 1 };
        let (kernel, stream) = (
            tick.cu_function().cast(),
            launcher.stream.cu_stream().cast(),
        );
        // SAFETY: the types are those of the runtime's header, the copy stays within
        // both buffers, and the kernel takes no arguments.
        let statuses = unsafe {
            [
                runtime.get::<Malloc>("cudaMalloc")?(&mut memory, 300),
                runtime.get::<Memcpy>("cudaMemcpy")?(memory, [0; 200].as_ptr(), 200, 1),
                runtime.get::<Launch>("cudaLaunchKernel")?(
                    kernel,
                    size(3),
                    size(4),
                    ptr::null_mut(),
                    64,
                    stream,
                ),
                runtime.get::<Free>("cudaFree")?(memory),
            ]
        };
        assert_eq!(statuses, [0; 4]);
        Ok(())
    };
    let see = |call: &Call| match call.arguments() {
        Some(Arguments::Allocate(a)) => format!("{:?} {}", a.address(), a.bytes()),
        Some(Arguments::Memcpy(t)) => {
            format!(
                "{} {} {}",
                t.destination_address(),
                t.bytes(),
                t.direction()
            )
        }
        Some(Arguments::Launch(l)) => format!(
            "{} {} {} {} {:?}",
            l.name(),
            l.grid(),
            l.block(),
            l.dynamic_shared_bytes(),
            l.stream_id()
        ),
        Some(Arguments::Free(f)) => format!("{}", f.address()),
        _ => panic!("{call:?}"),
    };

    let names = ["cudaMalloc", "cudaMemcpy", "cudaLaunchKernel", "cudaFree"];
    let mut seen = Vec::new();
    let log = launcher.trace(&[Kind::RuntimeApi, Kind::Kernel], || {
        seen = exits(Functions::named(names), see, work)?;
        Ok(())
    })?;
    let address = memory as u64;
    let expected = [
        format!("Some({address}) 300"),
        format!("{address} 200 host to device"),
        // CUPTI names the kernel only if the runtime itself loaded it.
        format!(" 3x2 4x2 64 {:?}", Some(launcher.stream_id()?)),
        format!("{address}"),
    ];
    assert_eq!(seen, expected);

    let calls = all!(ApiCall in log);
    assert!(
        calls
            .iter()
            .map(|call| (call.api(), call.name()))
            .eq(names.map(|name| (Api::Runtime, Some(name)))),
        "{calls:?}"
    );
    let_all!([kernel] = Kernel in log);
    assert_eq!(kernel.correlation_id(), calls[2].correlation_id());
    Ok(())
}
